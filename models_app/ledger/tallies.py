"""Per-minute counts of a model's outcomes: recorded, duplicate, ignored and rejected."""

from collections.abc import Mapping

from models_app.db import sql
from models_app.models import Tally

_ADD = sql.add_on_conflict(("model_id", "start"), Tally.COUNTS)


def add_to_tallies(writes: sql.Writes, tallies: Mapping[tuple[int, int], Mapping[str, int]]) -> None:
    """Adds counts to the tally of each model and start time."""
    rows = [(*key, *(counts[name] for name in Tally.COUNTS)) for key, counts in tallies.items()]
    writes.insert(Tally, ("model_id", "start", *Tally.COUNTS), rows, _ADD)
