"""Small ledgers and arms, written out by hand."""

import numpy as np

from models_app.core import ArmStats, make_policy
from models_app.core.clock import SECOND
from models_app.core.inference.periods.decisions import PeriodDecisions, arm_keys
from models_app.core.inference.standing import Standing


def standing_of(pulls, rewards, *, squares=None, opening=True, policy="epsilon_greedy", **config):
    counts = np.array([pulls, rewards, rewards if squares is None else squares], dtype=float)
    arms = counts.shape[1]
    return Standing(
        policy=make_policy(policy, config),
        offers=list("abcdefghij"[:arms]) if arms <= 10 else [f"arm{index}" for index in range(arms)],
        keys=arm_keys(np.arange(arms), 0),
        active=np.ones(arms, dtype=bool),
        stats=ArmStats(*np.nan_to_num(counts)),
        opening=counts * opening,
    )


def shuffled(totals, seed=0):
    """The arms and rewards of decisions with exactly these pulls and successes, in a random order."""
    arm = np.concatenate([np.full(pulls, index) for index, (pulls, _) in enumerate(totals)])
    reward = np.concatenate([np.arange(pulls) < successes for pulls, successes in totals])
    return np.array([arm, reward], dtype=float)[:, np.random.default_rng(seed).permutation(len(arm))]


def decisions_of(arm, reward, *, arms=None, first=0, **columns):
    """An even split at one decision a second, all counted, of which only the successes were reported."""
    arm, reward, size = np.asarray(arm, dtype=int), np.asarray(reward, dtype=float), len(arm)
    eligible = np.array(columns.pop("eligible", np.ones((1, arms or arm.max() + 1), dtype=bool)))
    offered = columns.pop("offered", np.zeros(size, dtype=int))
    choices, never = eligible.sum(axis=1, dtype=float)[offered], np.zeros(size, dtype=bool)
    usual = {
        "time": (first + np.arange(size)) * float(SECOND),
        "propensity": 1 / choices,
        "epsilon": np.ones(size),
        "counted": ~never,
        "due": never,
        "awaiting": never,
        "responded": reward != 0,
        "retracted": never,
    }
    keys = arm_keys(np.arange(eligible.shape[1]), 0)
    return PeriodDecisions(
        keys, eligible, arm=arm, offered=offered, choices=choices, reward=reward, **usual | columns
    )
