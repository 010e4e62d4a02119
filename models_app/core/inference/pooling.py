"""Joining periods, so that the mean reward that a chart shows is not mostly noise."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

#: A point gathers periods until it holds about this many successes, or amounts.
_STEADY_SUCCESSES, _STEADY_AMOUNTS = 30, 150
#: A point closes early, with at least `_FEWEST_PULLS`, once it spans 1 / `FEWEST_POINTS` of the chart.
FEWEST_POINTS, _FEWEST_PULLS = 8, 20


class PooledMean(NamedTuple):
    at: datetime  # the mean time of its pulls
    pulls: int
    mean: float


def pool_periods(
    times: Sequence[datetime], pulls: Sequence[int], rewards: Sequence[float], *, continuous: bool
) -> Iterator[PooledMean]:
    """One arm's periods, joined with their neighbours where they hold few pulls."""
    left = sum(pulls)
    steady = _STEADY_AMOUNTS if continuous else _STEADY_SUCCESSES * left / max(sum(rewards), 1)
    enough = max(min(steady, left / FEWEST_POINTS), 1)
    longest = (times[-1] - times[0]) / FEWEST_POINTS
    held, reward, seconds, began = 0, 0.0, 0.0, times[0]
    for when, more, earned in zip(times, pulls, rewards, strict=True):
        began = began if held else when
        held, reward, left = held + more, reward + earned, left - more
        seconds += more * (when - times[0]).total_seconds()
        needed = min(enough, _FEWEST_PULLS) if when - began >= longest else enough
        if held and (not left or (held >= needed and left >= needed / 2)):
            yield PooledMean(times[0] + timedelta(seconds=seconds / held), held, reward / held)
            held, reward, seconds = 0, 0.0, 0.0


def hourly_means(pulls: list[int], rewards: list[float]) -> dict[int, float]:
    """The mean reward of each hour that has pulls, keyed by its index. The last hour is incomplete."""
    # A new hour is mostly successes, as misses are counted later, so merge it into the hour before.
    if pulls[-1] < pulls[-2] / 2:
        pulls, rewards = [*pulls[:-2], sum(pulls[-2:])], [*rewards[:-2], sum(rewards[-2:])]
    return {hour: rewards[hour] / count for hour, count in enumerate(pulls) if count}
