"""What the bandit has earned over a control group, with an interval that may be looked at constantly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats
from models_app.core.inference.difference import Difference
from models_app.core.inference.periods.sides import Sides

#: Customers are hashed into buckets. An interval needs this many buckets with decisions in each group (bandit
#: and control), and this many with a reward in the two groups together.
_FEWEST_BUCKETS, _FEWEST_REWARDED = 20, 10
#: The interval is tightest, for its data, at about eight times this many held-out decisions.
_MIXTURE_DECISIONS = 300


@dataclass(frozen=True)
class ControlLift:
    """Reward per decision above the control's. `relative` is None unless the control earned something."""

    value: float
    low: float
    high: float
    relative: float | None


@dataclass(frozen=True)
class Comparison:
    """Decisions and mean reward of the control group and of the bandit. A mean is None with no decisions."""

    decisions: int
    mean: float | None
    bandit_decisions: int
    bandit_mean: float | None
    lift: ControlLift | None


def compare_weighted(parts: Sequence[tuple[float, Sides]]) -> Comparison:
    """Compares the two sides on a weighted sum of metrics' means. The decisions are the fullest metric's."""
    weights = np.array([weight for weight, _ in parts])
    sizes, totals = np.array([sides.sums.sum(axis=2) for _, sides in parts]).transpose(2, 0, 1)
    means = (weights @ (totals / np.maximum(sizes, 1))).tolist()
    bandit_mean, mean = (
        each if has_all else None for each, has_all in zip(means, sizes.all(axis=0), strict=True)
    )
    found, lift = [(weight, each) for weight, sides in parts if (each := _difference(sides.sums))], None
    if mean is not None and bandit_mean is not None and len(found) == len(parts):
        value, reach = bandit_mean - mean, float(Difference.weighted(found).reach)
        lift = ControlLift(value, value - reach, value + reach, value / mean if mean > 0 else None)
    bandit_size, size = sizes.max(axis=0).tolist()
    return Comparison(round(size), mean, round(bandit_size), bandit_mean, lift)


def _difference(sums: Floats) -> Difference | None:
    """The bandit's mean minus the control's, or None while there is too little data."""
    decisions, rewards = sums[:, 0], sums[:, 1]
    buckets = np.count_nonzero(decisions, axis=1).min()
    if buckets < _FEWEST_BUCKETS or np.count_nonzero(rewards) < _FEWEST_REWARDED:
        return None
    sizes, totals = decisions.sum(axis=1), rewards.sum(axis=1)
    means, shares = totals / sizes, sizes / sizes.sum()
    # Jackknife: how far each group's mean moves with one bucket left out. This allows for repeat customers.
    moves = (rewards - means[:, None] * decisions) / (sizes[:, None] - decisions)
    noise = (moves**2).sum(axis=1) * sizes  # as the variance of one decision
    # A small group with no large order yet understates its variance, so use at least the pooled one.
    pooled = shares @ noise + shares.prod() * (means[0] - means[1]) ** 2
    variance, weight = (np.maximum(noise, pooled) / sizes).sum(), sizes.prod() / sizes.sum()
    if not variance:
        return None
    lead = (means[0] - means[1]) * weight
    return Difference.of(
        lead,
        variance * weight**2,
        weight,
        continuous=True,
        freedom=buckets - 1,
        mixture_weight=_MIXTURE_DECISIONS,
    )
