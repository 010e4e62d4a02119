"""Derives a ranked list's id and its slots' ids from one another, so a list needs no row of its own.

An id is a timestamp and random bits. A list's slots have consecutive microseconds and the same random bits.
The list's id is the top slot's, with a 9 in place of the 8 that marks a decision.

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
    """The ids of a list's first `count` slots. `list_id` may also be the top slot's id."""
    return [slot_id(list_id, rank) for rank in range(1, count + 1)]


def decision_ids(recommendation_id: str) -> list[str]:
    """The decision ids that a recommendationId may stand for: itself or, for a list, every possible slot."""
    return slot_ids(recommendation_id, MAX_SLOTS) if is_list_id(recommendation_id) else [recommendation_id]


def random_bits(id_: str) -> str:
    """What the ids of one list's slots have in common, and no other decision's has."""
    return id_[17:]


def _moved(id_: str, micros: int, mark: str) -> str:
    return f"{clock.id_prefix(clock.instant_of(id_) + micros)}{mark}{random_bits(id_)}"
