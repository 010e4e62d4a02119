"""Lays a model's cells out by moment for `breaks.py`, with the newest decisions that have no outcome yet."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.breaks import Break, Timeline, find_break
from models_app.core.evidence.sums import sum_by

_MOST_WATCHED = 10
#: A moment is a mailing if it has more decisions than this, and this many times those of a busy moment.
_LARGE, _TIMES_BUSY = 500, 4


class Watched(NamedTuple):
    """By cell, in time order. `trials` are like for like, and only those whose rewards are due."""

    arm: Indices
    time: Floats
    decisions: Floats
    trials: Floats
    successes: Floats


def find_breaks(
    cells: Watched, active: Mask, lists: Sequence[float], *, is_quick: bool
) -> tuple[tuple[Break, ...], Mask]:
    """The breaks of the `active` arms, and the cells that were served during one.

    A suspect is tested with traffic, so there is none unless the answer `is_quick`, nor after a mailing.
    """
    starts = np.diff(cells.time, prepend=-np.inf) > 0
    moment, times = starts.cumsum() - 1, cells.time[starts]
    decisions, successes = sum_by(moment, cells.decisions), sum_by(moment, cells.successes)
    is_down = np.zeros(len(moment), dtype=bool)
    if not successes.any():
        return (), is_down
    is_mailing = _is_mailing(times, decisions, successes > 0, lists)
    counts = ~is_mailing | (successes > 0)  # a mailing without any reward has not been reported
    trials, breaks = sum_by(moment, cells.trials), []
    earned = sum_by(cells.arm, cells.successes, len(active))[: len(active)] * active
    for arm in np.argsort(-earned)[: min(np.count_nonzero(earned), _MOST_WATCHED)].tolist():
        own = np.flatnonzero(cells.arm == arm)
        ours, won = (sum_by(moment[own], each[own], len(times)) for each in (cells.trials, cells.successes))
        line = Timeline(
            times, ours * counts, won, (trials - ours).clip(0) * counts, (successes - won).clip(0)
        )
        found, moments = find_break(arm, line, may_suspect=is_quick and not is_mailing[counts][-1])
        is_down[own] = moments[moment[own]]
        breaks += [found] if found else []
    return tuple(breaks), is_down


def _is_mailing(times: Floats, decisions: Floats, is_rewarded: Mask, lists: Sequence[float]) -> Mask:
    """An assigned list, or a burst far larger than the moments that have had rewards."""
    busy = np.sort(decisions[is_rewarded])[is_rewarded.sum() * 9 // 10]
    is_listed = np.diff(np.searchsorted(lists, times, "right"), prepend=0) > 0
    return is_listed | (decisions > max(_LARGE, _TIMES_BUSY * busy))
