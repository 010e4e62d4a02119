"""The policy of an A/B test."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import ArmStats, Floats, Mask
from models_app.core.policies.base import SharingPolicy


@dataclass(frozen=True, kw_only=True)
class FixedSplit(SharingPolicy):
    """Serves each arm by its weight, whatever it earns. If every eligible arm weighs 0, they share evenly.

    >>> FixedSplit().probabilities(ArmStats(pulls=[9, 9], total_reward=[9, 0], weight=[1, 3])).tolist()
    [0.25, 0.75]
    """

    seeks_reward = False
    keeps_customers = True

    def exploration(self, stats: ArmStats) -> Floats:
        return np.zeros(stats.total_pulls.shape)

    def estimates(self, stats: ArmStats) -> Floats:
        return stats.total_reward / np.maximum(stats.pulls, 1)

    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        weights = stats.weight * eligible
        weights = np.where(weights.any(axis=-1, keepdims=True), weights, eligible)
        return weights / weights.sum(axis=-1, keepdims=True)
