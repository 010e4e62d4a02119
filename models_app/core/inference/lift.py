"""How much more a model has earned than an even split would have, from its logged propensities."""

import math
from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats, Mask
from models_app.core.inference.intervals import Z95
from models_app.core.inference.periods.decisions import PeriodDecisions

LIFT_SUMS = 7
_FEWEST = 30
_START_WEIGHT = 50


@dataclass(frozen=True)
class Lift:
    """Reward per decision above an even split's `baseline`, with a 95% interval."""

    value: float
    low: float
    high: float
    baseline: float
    decisions: int

    @property
    def relative(self) -> float | None:
        """None until the baseline, which is as uncertain as the lift, is known to within a quarter."""
        return self.value / self.baseline if self.baseline > 2 * (self.high - self.low) else None


def lift_sums(decisions: PeriodDecisions, included: Mask, typical_reward: float) -> Floats:
    """One period's sums for `estimate_lift`. The sums of several periods can be added together.

    Among k arms, a decision with propensity π contributes (1 − 1/kπ)(reward − b). Any b that is fixed
    beforehand leaves that unbiased, and the mean of the rewards so far makes it least noisy.
    """
    d = decisions
    # Overdue decisions count as failures already, or the latest decisions would all be successes. A choice
    # with propensity 1 says nothing about the arms that were passed over, so it is left out.
    usable = included & d.teaching & (d.propensity > 0) & ((d.propensity < 1) | (d.choices == 1))
    reward, chance, k = d.reward[usable], d.propensity[usable], d.choices[usable]
    if not len(reward):
        return np.zeros(LIFT_SUMS)
    centred = reward - typical_reward
    surprise = centred - (centred.cumsum() - centred) / (np.arange(len(reward)) + _START_WEIGHT)
    tilt = np.round(1 - 1 / (k * chance), 12)  # rounded, so that an even split gains exactly nothing
    gain, noise = tilt * surprise, np.mean(surprise**2)
    # Most of the variance lies in rare events that may not have happened yet. So keep three estimates, of
    # which the largest is used: the observed one; one where seldom served arms vary as the others do; and a
    # lower bound from π, for explorations coming as often as expected.
    least = np.round((1 / chance + (k - 1) ** 2 / np.maximum(1 - chance, 1e-12)) / k**2 - 1, 12)
    variances = (gain**2).sum(), (tilt**2).sum() * noise, least.sum() * noise
    return np.array([len(reward), reward.sum(), gain.sum(), (gain**3).sum(), *variances])


def estimate_lift(sums: Floats, *, binary: bool = False) -> Lift | None:
    count, reward, gain, cubes, *variances = sums.tolist()
    if count < _FEWEST:
        return None
    value = gain / count
    reach = Z95 * math.sqrt(max(variances)) / count
    # A sum of a few large terms is skewed, as a small count is. Stretch that side, as Wilson's interval does.
    lean = Z95**2 / 2 * cubes / variances[0] / count if variances[0] else 0.0
    far = abs(lean) + math.hypot(reach, lean)
    below, above = (reach, far) if lean > 0 else (far, reach)
    baseline = reward / count - value
    if binary:  # noise can carry the estimate beyond what a rate can be
        baseline = min(max(baseline, 0.0), 1.0)
    return Lift(value, value - below, value + above, baseline, int(count))
