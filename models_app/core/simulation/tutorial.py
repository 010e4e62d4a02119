"""Textbook ε-greedy one pull at a time, exposing each random number, for the lab's tutorial."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models_app.core.arms import ArmStats
from models_app.core.policies.base import pick
from models_app.core.policies.epsilon_greedy import EpsilonGreedy


class Chance(NamedTuple):
    """A pull's three random numbers in [0, 1): whether to explore, which arm, and whether it pays."""

    coin: float
    choice: float
    luck: float


WORKED_EXAMPLE_RATES = [0.3, 0.5, 0.7]
WORKED_EXAMPLE = (
    Chance(0.83, 0.50, 0.21),
    Chance(0.42, 0.50, 0.88),
    Chance(0.07, 0.90, 0.35),
    Chance(0.91, 0.50, 0.94),
    Chance(0.55, 0.25, 0.12),
)


@dataclass(frozen=True)
class Pull:
    """One step of the tutorial. `pulls`, `rewards` and `estimates` are for every arm, after the update."""

    number: int
    epsilon: float
    coin: float
    explored: bool
    candidates: list[int]
    arm: int
    reward: int
    before: float
    pulls: list[int]
    rewards: list[int]
    estimates: list[float]
    optimal_share: float
    regret: float


def walk(
    rates: Sequence[float],
    epsilon: float,
    seed: int,
    stats: ArmStats | None = None,
    script: Sequence[Chance] = (),
) -> Iterator[Pull]:
    """Yields pulls endlessly, starting from `stats`. The first ones take their random numbers from `script`.

    A pull's numbers depend only on the seed and its position, so a run can be resumed from its counts,
    with another ε if need be.
    """
    policy = EpsilonGreedy(epsilon=epsilon, decay_rate=0, initial_value=0)
    shortfall = max(rates) - np.array(rates)
    everyone = np.ones(len(rates), dtype=bool)
    stats = stats or ArmStats(np.zeros(len(rates)), np.zeros(len(rates)))
    while True:
        done = int(stats.total_pulls)
        chance = script[done] if done < len(script) else _chance(seed, done)
        explored = bool(chance.coin < policy.exploration(stats))
        candidates = everyone if explored else policy.exploit_probabilities(stats, everyone) > 0
        arm = int(pick(candidates, chance.choice))
        reward = int(chance.luck < rates[arm])
        before = float(policy.estimates(stats)[arm])
        pulled = np.arange(len(rates)) == arm
        stats = ArmStats(stats.pulls + pulled, stats.total_reward + reward * pulled)
        yield Pull(
            number=done + 1,
            epsilon=epsilon,
            coin=chance.coin,
            explored=explored,
            candidates=np.flatnonzero(candidates).tolist(),
            arm=arm,
            reward=reward,
            before=before,
            pulls=stats.pulls.astype(int).tolist(),
            rewards=stats.total_reward.astype(int).tolist(),
            estimates=policy.estimates(stats).tolist(),
            optimal_share=float(stats.pulls[shortfall == 0].sum() / (done + 1)),
            regret=float(stats.pulls @ shortfall),
        )


def _chance(seed: int, position: int) -> Chance:
    return Chance(*np.random.default_rng([seed, position]).random(3).tolist())
