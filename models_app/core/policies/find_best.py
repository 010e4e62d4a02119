"""The policy that names a winner soonest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from models_app.core.arms import ArmStats, Floats, Mask
from models_app.core.evidence.belief import Belief
from models_app.core.policies.auto import pooled_prior
from models_app.core.policies.base import SharingPolicy, leaders
from models_app.core.posteriors import Beta, Normal

#: The share of traffic that is spread evenly, so that an unlucky arm is still compared with the leader.
EVEN_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class FindBest(SharingPolicy):
    """Top-two sampling (Russo, 2016): serves the leader, and the rivals that may yet beat it.

    A rival's weight is the root of its chance of beating the leader. The chance itself would have the rivals
    take turns, and the verdict learns more from the leader's decisions when they are all served beside it.
    The leader is in every comparison, and the root of the rivals' summed squared weights is the allocation
    that makes those comparisons most precise.

    >>> stats = ArmStats(pulls=[1000, 1000, 1000], total_reward=[60, 50, 20])
    >>> FindBest().probabilities(stats).round(2).tolist()
    [0.49, 0.49, 0.02]
    """

    reads_belief = True
    seeks_reward = False

    def exploration(self, stats: ArmStats) -> Floats:
        return np.maximum(super().exploration(stats), EVEN_SHARE)

    def estimates(self, stats: ArmStats) -> Floats:
        return stats.estimates if isinstance(stats, Belief) else self._normal(stats)[0]

    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        mean, variance = self._normal(stats)
        top = leaders(mean, eligible)
        ties = top.sum(axis=-1, keepdims=True)
        best, its_variance = ((each * top).sum(axis=-1, keepdims=True) / ties for each in (mean, variance))
        # An arm that ties for the lead is a rival too, so that equal arms get equal shares.
        rivals = eligible & ~(top & (ties == 1))
        chance = np.where(rivals, log_ndtr((mean - best) / np.sqrt(variance + its_variance)), -1e300)
        weights = np.exp((chance - chance.max(axis=-1, keepdims=True)) / 2) * eligible
        leading = np.sqrt((weights**2 * rivals).sum(axis=-1, keepdims=True)) + 1e-300
        weights = np.where(rivals, weights, leading * eligible)
        return weights / weights.sum(axis=-1, keepdims=True)

    def _normal(self, stats: ArmStats) -> tuple[Floats, Floats]:
        """Each arm's mean and its variance, in a unit that keeps the arms' order."""
        if isinstance(stats, Belief):
            rates = Beta(stats.alpha, stats.beta)
        elif self.reward_type == "binary":
            rates = Beta.around(stats, *pooled_prior(stats))
        else:
            amounts = Normal.of(stats)
            return amounts.mean, amounts.noise / amounts.weight
        pulls = rates.alpha + rates.beta
        return rates.mean, rates.alpha * rates.beta / (pulls * pulls * (pulls + 1))
