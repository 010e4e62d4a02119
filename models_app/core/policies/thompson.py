"""Thompson sampling."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.policies.base import Policy, best
from models_app.core.posteriors import posterior


@dataclass(frozen=True, kw_only=True)
class Thompson(Policy):
    """Serves each arm as often as it is likely to be the best (Thompson, 1933).

    An arm's score is one draw from its posterior.

    >>> stats = ArmStats(pulls=[1, 0], total_reward=[1, 0])
    >>> Thompson(min_epsilon=0).probabilities(stats).round(4).tolist()
    [0.6667, 0.3333]
    """

    def estimates(self, stats: ArmStats) -> Floats:
        return posterior(stats, self.reward_type).mean

    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        return posterior(stats, self.reward_type).probability_best(eligible)

    def exploit(
        self, stats: ArmStats, rng: np.random.Generator, eligible: Mask, shape: tuple[int, ...]
    ) -> tuple[Indices, Floats]:
        scores, keys = posterior(stats, self.reward_type).sample(rng, shape)
        return best(keys, eligible), scores

    def choose(
        self, stats: ArmStats, rng: np.random.Generator, eligible: ArrayLike | None = None, size: int = 1
    ) -> Indices:
        """Sampling the posterior is far cheaper than integrating it."""
        return self.draw(stats, rng, eligible, size).arm
