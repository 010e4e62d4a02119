"""Finds the decisions that wait for their silence to be counted.

An index on a decision's due time would do that too. But then nearly every outcome would change an indexed
column, for which PostgreSQL adds the row to all of its indexes again. So each commit that starts waits notes
in which milliseconds those decisions were made. The notes only say where to look: an outcome leaves them.
"""

from collections import Counter
from collections.abc import Iterable

from models_app.core import clock
from models_app.core.accounting import DecisionState
from models_app.db import sql
from models_app.db.batches import SIZE
from models_app.ledger.queries import ScoredDecision
from models_app.models import Wait

# Every model with traffic is asked these each second, and the ORM would cost more than the database does.
_FIRST_DUE = "SELECT due_at FROM models_app_wait WHERE model_id = $bigint ORDER BY due_at LIMIT 1"
_DUE = """SELECT id, millisecond, decisions FROM models_app_wait
    WHERE model_id = $bigint AND due_at <= $bigint ORDER BY due_at LIMIT $bigint"""
_STILL_DUE = """SELECT HEX(d.id) FROM models_app_decision d
    WHERE model_id = $bigint AND d.id >= $uuid AND d.id < $uuid AND due_at <= $bigint ORDER BY d.id"""


def add_waits(writes: sql.Writes, decisions: Iterable[DecisionState | ScoredDecision]) -> None:
    """For decisions that are new, or whose due time has changed."""
    notes = Counter(
        [(each.model_id, each.decided_at // 1000, each.due_at) for each in decisions if each.due_at]
    )
    rows = [(*note, decisions) for note, decisions in notes.items()]
    writes.insert(Wait, ("model_id", "millisecond", "due_at", "decisions"), rows)


def first_due(model_id: int) -> int | None:
    return next((due_at for (due_at,) in sql.select(_FIRST_DUE, model_id)), None)


def due_waits(model_id: int, now: int, most: int) -> dict[int, int]:
    """The millisecond of each, by its id: the first, and as many more as make up `most` decisions."""
    waits = {}
    for id_, millisecond, decisions in sql.select(_DUE, model_id, now, SIZE):
        waits[id_] = millisecond
        if (most := most - decisions) <= 0:
            break
    return waits


def due_decisions(model_id: int, milliseconds: Iterable[int], now: int) -> list[str]:
    """The ids of those that were made in these milliseconds."""
    spans = [(clock.lowest_id(at * 1000), clock.lowest_id((at + 1) * 1000)) for at in sorted(milliseconds)]
    return [id_ for (id_,) in sql.select_each(_STILL_DUE, [(model_id, *span, now) for span in spans])]
