"""Arms as plain rows, and their counts as the arrays that a policy takes."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from models_app.core import limit_wording
from models_app.core.arms import ArmStats
from models_app.core.limits import NEVER


class ArmRow(Struct, frozen=True, gc=False):
    """The columns of an arm that scoring needs, without the cost of a model instance."""

    id: int
    model_id: int
    offer_id: str
    status: str  # its availability when it was read: see `eligibility.py`
    epoch: int = 0
    pulls: int = 0  # includes unanswered decisions whose wait is over
    total_reward: float = 0.0
    total_squares: float = 0.0
    opening_pulls: int = 0
    opening_reward: float = 0.0
    opening_squares: float | None = 0.0
    prior_alpha: float | None = None
    prior_beta: float | None = None
    label: str = ""
    payload_digest: str = ""
    starts_at: int | None = None
    ends_at: int | None = None
    weight: float = 1.0
    withheld_by: str = ""
    released_at: int | None = None
    features: str = ""  # a JSON object, or blank
    audience: str = ""  # likewise
    limits: str = ""  # a JSON list, or blank
    exhausted_until: int | None = None
    peak_reward: float = 0.0
    last_learned_at: int | None = None
    waiting: int = 0  # decisions that will be pulls when their wait is over
    first_due: int | None = None  # the due time of its oldest wait count above 0

    @property
    def comes_back(self) -> bool:
        """Whether it is used up only until a window moves on, and that is before its end."""
        return self.status == "exhausted" and frees_in_time(self.exhausted_until, self.ends_at)

    @property
    def state(self) -> str:
        return limit_wording.state(self.status, self.comes_back)

    @property
    def competes(self) -> bool:
        """Whether it is compared with the others. A limit with a window must not move it in and out."""
        return self.status == "active" or (self.comes_back and not self.withheld_by)


def frees_in_time(exhausted_until: int | None, ends_at: int | None) -> bool:
    return (exhausted_until or 0) < (ends_at or NEVER)


def decisions_served(arms: Iterable[ArmRow]) -> int:
    """Counts the arms' pulls and waiting decisions, leaving out opening balances."""
    return sum(arm.pulls + arm.waiting - arm.opening_pulls for arm in arms)


def arm_stats(arms: Sequence[ArmRow], excess_pulls: int = 0) -> ArmStats:
    return ArmStats(
        pulls=[arm.pulls for arm in arms],
        total_reward=[arm.total_reward for arm in arms],
        total_squares=_squares(arms),
        prior_alpha=[arm.prior_alpha or 0.0 for arm in arms],
        prior_beta=[arm.prior_beta or 0.0 for arm in arms],
        total_pulls=sum(arm.pulls for arm in arms) + excess_pulls,
        weight=[arm.weight for arm in arms],
    )


def stats_since_opening(arms: Sequence[ArmRow]) -> ArmStats:
    """The counts of the arms' own decisions, waiting ones included, without priors or opening balances."""
    return ArmStats(
        pulls=[decisions_served([arm]) for arm in arms],
        total_reward=[arm.total_reward - arm.opening_reward for arm in arms],
        total_squares=[max(arm.total_squares - (arm.opening_squares or 0), 0) for arm in arms],
    )


def _squares(arms: Sequence[ArmRow]) -> list[float]:
    """Each arm's sum of squared rewards, estimated for an opening balance that came without one.

    Zero would make such an arm look certain. So the balance is given the variance of the model's own
    decisions, or its own mean squared if that is larger.
    """
    squares = [arm.total_squares for arm in arms]
    unknown = [index for index, arm in enumerate(arms) if arm.opening_squares is None and arm.opening_pulls]
    if unknown:
        pulls = max(sum(arm.pulls - arm.opening_pulls for arm in arms), 1)
        mean = sum(arm.total_reward - arm.opening_reward for arm in arms) / pulls
        variance = sum(arm.total_squares - (arm.opening_squares or 0) for arm in arms) / pulls - mean**2
        for index in unknown:
            opening_mean = arms[index].opening_reward / arms[index].opening_pulls
            squares[index] += arms[index].opening_pulls * (opening_mean**2 + max(variance, opening_mean**2))
    return squares
