"""Opening balances, and how a copy of an arm's counts becomes one.

A balance is trusted as it stands, so it must hold what the arm had learned from, which its counts are not
quite. They lack the misses that are still waiting, and they include heavy visitors' decisions.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, NotRequired, Self, cast

from typing_extensions import TypedDict


class Balance(NamedTuple):
    """Counts that no decision in the ledger accounts for. `squares` is None if it is not known."""

    pulls: int = 0
    reward: float = 0.0
    squares: float | None = None


class CorrectionsDocument(TypedDict):
    """`Corrections` as they stand beside an arm's counts, in a model's JSON, a snapshot or an export."""

    waiting: NotRequired[int]
    setAsidePulls: NotRequired[int]
    setAsideReward: NotRequired[float]
    setAsideSquaredReward: NotRequired[float]


CORRECTION_NAMES = tuple(CorrectionsDocument.__annotations__)


class Corrections(NamedTuple):
    """What travels with a copy of an arm's counts. The set-aside pulls include those that are waiting."""

    waiting: int = 0
    set_aside_pulls: int = 0
    set_aside_reward: float = 0.0
    set_aside_squares: float = 0.0

    @classmethod
    def from_json(cls, arm: Mapping[str, Any]) -> Self:
        waiting, pulls, reward, squares = (arm.get(name, 0) for name in CORRECTION_NAMES)
        return cls(int(waiting), int(pulls), float(reward), float(squares))

    def as_json(self) -> CorrectionsDocument:
        """Leaves out each that is 0."""
        named = zip(CORRECTION_NAMES, self, strict=True)
        return cast(CorrectionsDocument, {name: value for name, value in named if value})

    def applied_to(self, counts: Balance, continuous: bool) -> Balance:
        """The opening balance that these counts make.

        >>> Corrections(90, 50, 8.0, 8.0).applied_to(Balance(10, 10.0, 10.0), continuous=False)
        Balance(pulls=50, reward=2.0, squares=2.0)
        """
        if not self.set_aside_pulls:
            return counts._replace(pulls=counts.pulls + self.waiting)
        # What is set aside was summed a moment apart from the counts, so the rest is kept possible.
        pulls = counts.pulls + self.waiting - self.set_aside_pulls
        if pulls <= 0:
            return Balance(squares=0.0)
        reward = counts.reward - self.set_aside_reward
        squares = None if counts.squares is None else counts.squares - self.set_aside_squares
        if squares is not None and squares < reward**2 / pulls * (1 - 1e-9):
            squares = None
        if not continuous and 0 <= counts.reward <= counts.pulls:
            reward = min(max(reward, 0.0), pulls)
        return Balance(pulls, reward, squares)
