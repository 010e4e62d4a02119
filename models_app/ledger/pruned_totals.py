"""The pulls whose decisions were pruned, by arm and epoch. They are no part of an opening balance."""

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


_ADD = "ON CONFLICT (arm_id, epoch) DO UPDATE SET " + ", ".join(
    f"{name} = t.{name} + excluded.{name}" for name in Sums._fields
)


def add_to_pruned(sums: Mapping[tuple[int, int], Sums]) -> None:
    """Call it with the arms' model locked."""
    rows = [(*place, *each) for place, each in sums.items()]
    sql.insert(PrunedTotal, ("arm_id", "epoch", *Sums._fields), rows, _ADD)
