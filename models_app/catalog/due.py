"""Tells the worker which models need a refresh.

Every transaction that changes a model or its ledger also inserts a mark, and the worker deletes exactly the
marks that it has read. So no change is missed, in whatever order transactions commit or clocks move.
"""

import math
from collections.abc import Iterable
from typing import Protocol

from models_app.core import clock
from models_app.db import sql
from models_app.models.due import Due

_COLUMNS = ("model_id", "at", "made_at", "second")


class _Dated(Protocol):
    model_id: int
    id: str


def mark_dirty(writes: sql.Writes, decisions: Iterable[_Dated], model_ids: Iterable[int] = ()) -> None:
    """Queues a refresh for each model and second in which these new or changed decisions were made.

    Each of `model_ids` that has none of the decisions gets a mark with no second.
    """
    # An id starts with its millisecond, which most decisions of a batch share.
    milliseconds = {(each.model_id, each.id[:12]) for each in decisions}
    seconds = {(model_id, int(digits, 16) // 1000) for model_id, digits in milliseconds}
    others = set(model_ids).difference(model_id for model_id, _ in seconds)
    marks = [*seconds, *((model_id, None) for model_id in others)]
    now = clock.now()
    writes.insert(Due, _COLUMNS, [(model_id, Due.AT_ONCE, now, second) for model_id, second in marks])


def note_change(*model_ids: int) -> None:
    """Queues a refresh of models in which something other than a decision has changed."""
    sql.insert(Due, _COLUMNS, [(model_id, Due.AT_ONCE, clock.now(), None) for model_id in model_ids])


def set_timer(model_id: int, at: int) -> None:
    """Schedules a refresh for this time even if nothing changes. It replaces the model's previous timer."""
    Due.objects.filter(model=model_id, at__gt=Due.AT_ONCE).delete()
    sql.insert(Due, _COLUMNS, [(model_id, at, clock.now(), None)])


def earliest(times: Iterable[float | None], *, after: int = 0) -> int | None:
    """The first of these times that is later than `after`."""
    return min((math.ceil(at) for at in times if at is not None and at > after), default=None)
