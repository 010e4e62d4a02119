"""Arms' rows as a policy sees them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from django.db.models import F, Sum

from models_app.catalog.spellings import spelling
from models_app.core import ArmStats, Policy
from models_app.core.arms import Mask
from models_app.core.posteriors import Beta
from models_app.errors import NotFound
from models_app.models import AlgorithmModel, Arm


class ArmRow(NamedTuple):
    """The columns of an arm that scoring needs, without the cost of a model instance."""

    id: int
    model_id: int
    offer_id: str
    status: str  # its availability when it was read: active, scheduled, ended or retired
    epoch: int = 0
    pulls: int = 0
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
    peak_reward: float = 0.0
    last_learned_at: int | None = None


def total_pulls(arms: Iterable[Arm | ArmRow], excess_pulls: int) -> int:
    """A model's total: its arms' pulls, and those given on create that belong to no arm."""
    return sum(arm.pulls for arm in arms) + excess_pulls


#: The same, for a query that sorts models by it.
TOTAL_PULLS = Sum("arms__pulls", default=0) + F("excess_pulls")


def own_pulls(model: AlgorithmModel) -> int:
    """Those that its decisions made, without any opening balance."""
    return int(model.arms.aggregate(own=Sum(F("pulls") - F("opening_pulls"), default=0))["own"])


def beta_posteriors(arms: Sequence[Arm]) -> list[dict[str, float]]:
    belief = Beta.of(arm_stats(arms))
    return [{"alpha": a, "beta": b} for a, b in zip(belief.alpha.tolist(), belief.beta.tolist(), strict=True)]


def arm_stats(arms: Sequence[Arm | ArmRow], excess_pulls: int = 0) -> ArmStats:
    return ArmStats(
        pulls=[arm.pulls for arm in arms],
        total_reward=[arm.total_reward for arm in arms],
        total_squares=_squares(arms),
        prior_alpha=[arm.prior_alpha or 0.0 for arm in arms],
        prior_beta=[arm.prior_beta or 0.0 for arm in arms],
        total_pulls=total_pulls(arms, excess_pulls),
    )


def _squares(arms: Sequence[Arm | ArmRow]) -> list[float]:
    """Sums of squared rewards. An opening balance that came without one must not look certain.

    It gets the variance that the model's own decisions show, and at least its mean squared.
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


def leader(policy: Policy, stats: ArmStats, eligible: Mask) -> int | None:
    """The index of the eligible arm with the best estimate, among those with pulls or a prior."""
    known = eligible & (stats.pulls + stats.prior_alpha > 0)
    return int(np.where(known, policy.estimates(stats), -np.inf).argmax()) if known.any() else None


def unknown_offer(model_key: str, offer_id: str) -> NotFound:
    return NotFound("unknown_offer", f"Model {model_key} has no offer {offer_id!r}. Add it as an arm first.")


def get_arm(model: AlgorithmModel, offer_id: str) -> Arm:
    arm = model.arms.filter(offer_id=spelling(model.pk, offer_id)).first() if "\x00" not in offer_id else None
    if arm is None:
        raise unknown_offer(model.key, offer_id)
    return arm
