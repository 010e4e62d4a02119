"""The policy that needs no tuning."""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.policies.base import Policy, best
from models_app.core.posteriors import Normal


@dataclass(frozen=True, kw_only=True)
class Auto(Policy):
    """A sharpened Maillard sampler with a pooled prior."""

    def estimates(self, stats: ArmStats) -> Floats:
        return self._belief(stats)[0]

    def _belief(self, stats: ArmStats) -> tuple[Floats, Floats, Floats]:
        if self.reward_type != "binary":
            belief = Normal.of(stats)
            return belief.mean, belief.weight, belief.noise
        successes = stats.total_reward.sum(axis=-1, keepdims=True)
        pooled = (successes + 1) / (stats.pulls.sum(axis=-1, keepdims=True) + 2)
        prior = stats.prior_alpha + stats.prior_beta
        lent = (prior == 0) * 5 * (1 - pooled) / pooled
        weight = stats.pulls + prior + lent
        mean = np.clip((stats.total_reward + stats.prior_alpha + lent * pooled) / weight, 1e-18, 1 - 1e-15)
        return mean, weight, 4 + 1200 / (200 + (1 - pooled) * successes)

    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        mean, weight, scale = self._belief(stats)
        top = np.where(eligible, mean, -np.inf).max(axis=-1, keepdims=True)
        if self.reward_type == "binary":
            divergence = scale * (rel_entr(mean, top) + rel_entr(1 - mean, 1 - top))
        else:
            divergence = (top - mean) ** 2 / scale
        shares = eligible * np.exp(-weight * np.maximum(divergence, 0)) / weight
        return shares / shares.sum(axis=-1, keepdims=True)

    def exploit(
        self, stats: ArmStats, rng: np.random.Generator, eligible: Mask, shape: tuple[int, ...]
    ) -> tuple[Indices, Floats]:
        race = self.exploit_probabilities(stats, eligible) / rng.standard_exponential(shape)
        return best(race, eligible), race / race.sum(axis=-1, keepdims=True)
