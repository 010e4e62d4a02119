"""What the bandit has earned over a control group, with an interval that may be looked at constantly."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from models_app.core.arms import Floats
from models_app.core.inference.difference import ERROR_RATE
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


def compare(sides: Sides) -> Comparison:
    (bandit_size, bandit_reward), (size, reward) = sides.sums.sum(axis=2).tolist()
    mean, bandit_mean = reward / size if size else None, bandit_reward / bandit_size if bandit_size else None
    lift = None
    if mean is not None and bandit_mean is not None and (reach := _half_width(sides.sums)):
        value = bandit_mean - mean
        lift = ControlLift(value, value - reach, value + reach, value / mean if mean > 0 else None)
    return Comparison(round(size), mean, round(bandit_size), bandit_mean, lift)


def _half_width(sums: Floats) -> float | None:
    """Half the width of the lift's interval, or None while there is too little data."""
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
    variance = (np.maximum(noise, pooled) / sizes).sum()
    # Robbins's normal mixture, as in the verdict, and Student's allowance for a variance that is estimated.
    progress = sizes.prod() / sizes.sum() / _MIXTURE_DECISIONS
    errors = math.sqrt((1 + 1 / progress) * math.log((1 + progress) / ERROR_RATE**2))
    return -float(stdtrit(buckets - 1, ndtr(-errors))) * math.sqrt(variance)
