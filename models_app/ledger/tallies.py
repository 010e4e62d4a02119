"""Per-minute counts of what a model was sent, such as its outcomes by status."""

from collections import Counter, defaultdict

from models_app.db import sql
from models_app.models import Level, Tally

_KEY = ("model_id", "start", "shard")
_ADD = sql.add_on_conflict(_KEY, Tally.COUNTS)
_MINUTE = Level.MINUTE.span


class Tallies:
    """One transaction's changes to the tallies."""

    def __init__(self) -> None:
        self._changes: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)

    def of(self, model_id: int, at: int) -> Counter[str]:
        """The changes to a model's tally for the minute that holds this time."""
        return self._changes[model_id, at - at % _MINUTE]

    def save(self, writes: sql.Writes, shard: int = 0) -> None:
        # Sorted, so that two writers that share rows cannot deadlock.
        rows = [
            (*key, shard, *(counts[name] for name in Tally.COUNTS))
            for key, counts in sorted(self._changes.items())
        ]
        writes.insert(Tally, (*_KEY, *Tally.COUNTS), rows, _ADD)


def tallied_as(reason: str | None, worth: float | None) -> tuple[str, ...]:
    """The counts that a stored outcome is part of."""
    if reason is None:
        return ("recorded", "rewarded") if worth and worth > 0 else ("recorded",)
    return ("ignored", "late") if reason == "late" else ("ignored",)
