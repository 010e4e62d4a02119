"""Thompson sampling."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.policies.base import Policy, Shape, best
from models_app.core.posteriors import posterior

ROUGH_SAMPLES = 20


@dataclass(frozen=True, kw_only=True)
class Thompson(Policy):
    """Serves each arm as often as it is likely to be the best.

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
        self, stats: ArmStats, rng: Generator, eligible: Mask, shape: Shape, chances: Floats | None = None
    ) -> tuple[Indices, Floats]:
        scores, keys = posterior(stats, self.reward_type).sample(rng, shape)
        return best(keys, eligible), scores

    # For many runs at once, sampling the posterior is far cheaper than integrating it.

    def choose(self, stats: ArmStats, rng: Generator) -> Indices:
        return self.draw(stats, rng).arm

    def allocate(self, stats: ArmStats, rng: Generator, decisions: int, rough: bool = False) -> Indices:
        shape = stats.pulls.shape
        samples = min(decisions, ROUGH_SAMPLES) if rough else decisions
        belief = posterior(stats, self.reward_type)
        wins = np.zeros(shape, dtype=np.intp)
        for _ in range(samples):
            wins += belief.sample(rng, shape)[1].argmax(axis=-1)[..., None] == np.arange(shape[-1])
        if samples < decisions:
            shares = (1 - self.min_epsilon) * wins / samples + self.min_epsilon / shape[-1]
            return rng.multinomial(decisions, np.minimum(shares, 1))
        explored = rng.binomial(wins, self.min_epsilon)
        return wins - explored + rng.multinomial(explored.sum(axis=-1), np.full(shape[-1], 1 / shape[-1]))
