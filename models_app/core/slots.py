"""The ids of a ranked list and its slots, which follow from one another. So a list needs no row of its own.

The slots have consecutive instants and the same secret bits. The list's id is the top slot's, with a 9 in
place of the 8 that marks a decision.

>>> ids = slot_ids("019b76daa80070008123456789abcdef", 2)
>>> ids
['019b76daa80070008123456789abcdef', '019b76daa80070048123456789abcdef']
>>> list_id(ids[1], rank=2)
'019b76daa80070009123456789abcdef'
"""

import re

from models_app.core import clock

MAX_SLOTS = 50
_LIST_ID = re.compile("[0-9a-e][0-9a-f]{11}7[0-9a-f]{3}9[0-9a-f]{15}")


def is_list_id(text: str) -> bool:
    return text[16:17] == "9" and _LIST_ID.fullmatch(text) is not None


def list_id(slot_id: str, rank: int) -> str:
    return _moved(slot_id, 1 - rank, "9")


def slot_id(list_id: str, rank: int) -> str:
    return _moved(list_id, rank - 1, "8")


def slot_ids(list_id: str, count: int) -> list[str]:
    """The first `count` slots' ids. The top slot's id does as well as the list's."""
    return [slot_id(list_id, rank) for rank in range(1, count + 1)]


def decision_ids(recommendation_id: str) -> list[str]:
    """Every id that a decision named by this can have: a list's id stands for all of its slots."""
    return slot_ids(recommendation_id, MAX_SLOTS) if is_list_id(recommendation_id) else [recommendation_id]


def _moved(id_: str, micros: int, mark: str) -> str:
    return f"{clock.id_prefix(clock.instant_of(id_) + micros)}{mark}{id_[17:]}"
