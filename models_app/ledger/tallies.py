"""Counts of a model's receipts, by the minute."""

from collections.abc import Mapping

from models_app.db import sql
from models_app.models import Tally

_ADD = "ON CONFLICT (model_id, start) DO UPDATE SET " + ", ".join(
    f"{name} = t.{name} + excluded.{name}" for name in Tally.COUNTS
)


def add_to_tallies(writes: sql.Writes, tallies: Mapping[tuple[int, int], Mapping[str, int]]) -> None:
    """Adds counts to the tally of each model and start time."""
    rows = [(*slot, *(counts[name] for name in Tally.COUNTS)) for slot, counts in tallies.items()]
    writes.insert(Tally, ("model_id", "start", *Tally.COUNTS), rows, _ADD)
