"""Policies that the simulator offers for comparison, and the service does not."""

import math
from dataclasses import dataclass

import numpy as np

from models_app.core.arms import ArmStats, Floats
from models_app.core.policies.auto import Auto
from models_app.core.policies.base import GreedyPolicy
from models_app.core.policies.epsilon_greedy import EpsilonGreedy
from models_app.core.settings import setting


@dataclass(frozen=True, kw_only=True)
class Uniform(GreedyPolicy):
    """An even split, which unlike `fixed_split` ignores a model's weights: every arm always ties."""

    def estimates(self, stats: ArmStats) -> Floats:
        return np.zeros_like(stats.pulls)


@dataclass(frozen=True, kw_only=True)
class Unpersonalized(Auto):
    """`auto` without `personalizeBy`. In a scenario, plain `auto` is personalised by every attribute."""


@dataclass(frozen=True, kw_only=True)
class UpperConfidenceBound(GreedyPolicy):
    """Tries every arm, then serves the highest mean + c·√(ln total pulls / pulls). The default is UCB1."""

    c: float = setting(math.sqrt(2), low=0, high=1e12)
    min_epsilon: float = setting(0.0, low=0, high=1)

    def estimates(self, stats: ArmStats) -> Floats:
        pulls = np.maximum(stats.pulls, 1)
        bonus = self.c * np.sqrt(np.log(np.maximum(stats.total_pulls, 1))[..., None] / pulls)
        return np.where(stats.pulls > 0, stats.total_reward / pulls + bonus, np.inf)


@dataclass(frozen=True, kw_only=True)
class Staged(EpsilonGreedy):
    """Explores at `epsilon` for the first `pulls`, and at `then` afterwards."""

    epsilon: float = setting(0.5, low=0, high=1)
    pulls: float = setting(50, low=0)
    then: float = setting(0.01, low=0, high=1)

    def exploration(self, stats: ArmStats) -> Floats:
        return np.where(stats.total_pulls < self.pulls, super().exploration(stats), self.then)
