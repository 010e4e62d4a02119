"""Ranked lists from any policy: each slot is drawn among the arms that the slots above have left."""

from typing import NamedTuple

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.policies.base import Policy, pick


class LowerSlots(NamedTuple):
    """A row for each list, and a column for each slot below the top one."""

    arm: Indices
    explored: Mask
    propensity: Floats  # given the slots above


def fill_below(
    policy: Policy,
    stats: ArmStats,
    rng: np.random.Generator,
    eligible: Mask,
    top: Indices,
    count: int,
    noise: Floats | None = None,
) -> LowerSlots:
    """Draws `count` more slots under each of the `top` arms. `stats` may have a row for each list.

    With each list's customer's `noise` (see `splitting.py`), the slots follow from that instead of `rng`.

    >>> from models_app.core.policies.epsilon_greedy import EpsilonGreedy
    >>> stats = ArmStats(pulls=[10, 10, 10], total_reward=[1, 5, 3])
    >>> rng, everyone = np.random.default_rng(0), np.ones(3, dtype=bool)
    >>> fill_below(EpsilonGreedy(epsilon=0), stats, rng, everyone, np.array([1]), 2).arm.tolist()
    [[2, 0]]
    """
    lists, left, arm = np.arange(len(top)), np.tile(eligible, (len(top), 1)), top
    arms, propensities = np.empty((count, len(top)), np.intp), np.empty((count, len(top)))
    for slot, uniform in enumerate(rng.random(arms.shape)):
        left[lists, arm] = False
        chances = policy.probabilities(stats, left)
        arms[slot] = arm = pick(chances, uniform) if noise is None else (chances / noise).argmax(axis=1)
        propensities[slot] = chances[lists, arm]
    # Flag a slot as explored with P(explored | arm): uniform exploration's share of the arm's propensity.
    choices = np.count_nonzero(eligible) - np.arange(1, count + 1)[:, None]
    explored = rng.random(arms.shape) * propensities < policy.exploration(stats) / choices
    return LowerSlots(arms.T, explored.T, np.minimum(propensities, 1.0).T)
