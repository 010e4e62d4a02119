"""Epsilon-greedy with decaying exploration."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import ArmStats, Floats
from models_app.core.policies.base import GreedyPolicy
from models_app.core.settings import EpsilonGreedySettings


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(GreedyPolicy, EpsilonGreedySettings):
    """Serves the best mean, except for a share ε / (1 + decay_rate × total pulls) of decisions.

    >>> stats = ArmStats(pulls=[100, 100, 100], total_reward=[30, 65, 18])
    >>> EpsilonGreedy().probabilities(stats).round(4).tolist()
    [0.0256, 0.9487, 0.0256]
    """

    def exploration(self, stats: ArmStats) -> Floats:
        decayed = self.epsilon / (1 + self.decay_rate * stats.total_pulls)
        return np.asarray(np.maximum(decayed, min(self.min_epsilon, self.epsilon)))

    def estimates(self, stats: ArmStats) -> Floats:
        weight = stats.pulls + (stats.prior_alpha + stats.prior_beta)
        unknown = np.full_like(weight, np.inf if self.initial_value is None else self.initial_value)
        return np.divide(stats.total_reward + stats.prior_alpha, weight, out=unknown, where=weight > 0)
