"""95% intervals for each arm's mean."""

import numpy as np
from scipy.special import stdtrit

from models_app.core.arms import Floats

Z95 = 1.959963984540054


def wilson(pulls: Floats, rewards: Floats) -> tuple[Floats, Floats]:
    """Wilson's score interval for rewards from 0 to 1. With no pulls it is all of that range.

    >>> [round(float(end), 4) for end in wilson(np.float64(100), np.float64(65))]
    [0.5525, 0.7364]
    """
    failures = np.maximum(pulls - rewards, 0)
    centre = rewards + Z95**2 / 2
    reach = Z95 * np.sqrt(rewards * failures / np.maximum(pulls, 1) + Z95**2 / 4)
    weight = pulls + Z95**2
    low = np.where(rewards > 0, (centre - reach) / weight, 0)
    return np.clip(low, 0, 1), np.where(failures > 0, np.minimum((centre + reach) / weight, 1), 1)


def student(pulls: Floats, rewards: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Student's t interval for amounts. NaN for an arm with under two pulls, or whose `squares` is NaN.

    Revenue is mostly zeros, so an arm that has yet to make a sale would look certain to pay nothing.
    Each arm therefore borrows four pulls' worth of spread from the average squared deviation.
    """
    count = np.where(pulls > 1, pulls, np.nan)
    mean = rewards / count
    deviations = np.maximum(squares - rewards * mean, 0)
    pooled = np.nansum(deviations) / max(count[np.isfinite(deviations)].sum(), 1)
    reach = stdtrit(count - 1, 0.975) * np.sqrt((deviations + 4 * pooled) / (count + 3) / count)
    return mean - reach, mean + reach


def mean_intervals(
    pulls: Floats, rewards: Floats, squares: Floats, awaiting: Floats, *, continuous: bool
) -> tuple[Floats, Floats]:
    """Intervals that also hold if every awaiting decision turns out to be worth nothing."""
    if continuous:
        now, later = student(pulls, rewards, squares), student(pulls + awaiting, rewards, squares)
        return np.minimum(now[0], later[0]), np.maximum(now[1], later[1])
    return wilson(pulls + awaiting, rewards)[0], wilson(pulls, rewards)[1]
