"""Change-point detection: whether an arm's rate moved relative to the others', and when."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats

_LEAST_INFORMATION = 5


@dataclass(frozen=True)
class Shifts:
    """Each arm's clearest change: its standard score, its size in log-odds, and its time in seconds."""

    score: Floats
    size: Floats
    time: Floats


def find_shifts(trials: Floats, successes: Floats, times: Floats) -> Shifts:
    """Each arm's clearest change point, from counts by time and arm.

    The null model is rate = arm's factor × time's factor. Every time is tried as the split, by a score test.
    """
    arms = np.arange(trials.shape[1])
    if len(trials) < 2:
        return Shifts(*np.zeros((3, len(arms))))
    successes = np.clip(successes, 0, trials)
    if successes.sum() > trials.sum() / 2:
        # Near a rate of 1, it is the failures that change by factors.
        mirrored = find_shifts(trials, trials - successes, times)
        return Shifts(-mirrored.score, -mirrored.size, mirrored.time)
    rates, by_moment = np.ones(len(arms)), successes.sum(axis=1)
    for _ in range(60):
        levels = by_moment / (trials @ rates + 1e-12)
        rates = successes.sum(axis=0) / (levels @ trials + 1e-12)
    share = trials * rates / (trials @ rates + 1e-12)[:, None]
    surprise = successes - by_moment[:, None] * share
    failing = 1 - by_moment / (trials.sum(axis=1) + 1e-12)
    so_far = ((by_moment * failing)[:, None] * share * (1 - share)).cumsum(axis=0)
    before = so_far[:-1] / (so_far[-1] + 1e-12)
    information = so_far[-1] * before * (1 - before)
    rise = before * surprise.sum(axis=0) - surprise.cumsum(axis=0)[:-1]
    score = np.where(information > _LEAST_INFORMATION, rise / np.sqrt(information + 1), 0)
    split = np.abs(score).argmax(axis=0)
    return Shifts(score[split, arms], (rise / (information + 1))[split, arms], times[split + 1])
