"""Totals of pruned decisions by arm and epoch, so that an arm can still be recounted after pruning."""

from collections.abc import Mapping
from math import fsum
from typing import NamedTuple, Self

from models_app.db import sql
from models_app.models import PrunedTotal


class Sums(NamedTuple):
    pulls: int
    reward: float
    squares: float
    volume: float

    @classmethod
    def of(cls, rewards: list[float]) -> Self:
        return cls(
            len(rewards), fsum(rewards), fsum(each * each for each in rewards), fsum(map(abs, rewards))
        )

    @classmethod
    def stored(cls, total: PrunedTotal) -> Self:
        return cls(total.pulls, total.reward, total.squares, total.volume)


_ADD = sql.add_on_conflict(("arm_id", "epoch"), Sums._fields)


def add_to_pruned(sums: Mapping[tuple[int, int], Sums]) -> None:
    """Adds sums, keyed by arm id and epoch, to the stored totals. The caller holds the model's lock."""
    rows = [(*key, *each) for key, each in sums.items()]
    sql.insert(PrunedTotal, ("arm_id", "epoch", *Sums._fields), rows, _ADD)
