"""Finds the decisions that were made together, as a mailing. Times are in seconds.

A list is scored from top to bottom, but that order is not time's: its customers may be sorted by engagement.
So a silent end is not waiting to be reported, and a rate that changes down the list is no drift.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from models_app.core.arms import Floats, Indices, Mask

#: A longer pause ends a burst of decisions. The moments of two minutes' rollups can be this far apart.
_PAUSE = 120
#: A burst that goes on for longer is steady traffic.
LONGEST_MAILING = 600
#: This share of a burst's rewards may come while it is being scored, as from link scanners or a web visitor.
_EARLY_SHARE = 0.05


def find_mailings(time: Floats, received: Floats, rewards: Floats, lists: Sequence[float] = ()) -> Indices:
    """Numbers groups of decisions from 0, so that those of one mailing, or of one time, share a number.

    A mailing is a short burst that was over before its rewards came, so that none of its decisions could
    learn from another. Each group has a `time`, in order, and a count of `rewards` that were `received` at
    some time. `lists` has the times, in order, at which assigned lists began: each is a mailing of its own.
    """
    pause = np.diff(time, prepend=-np.inf)
    starts = pause > 0
    begins = (pause > _PAUSE) | (np.diff(np.searchsorted(lists, time, "right"), prepend=0) > 0)
    if (starts & ~begins).any():
        for first, stop in pairwise([*np.flatnonzero(begins), len(time)]):
            if 0 < time[stop - 1] - time[first] <= LONGEST_MAILING:
                burst = slice(first, stop)
                starts[burst] = _starts_in_burst(time[burst], received[burst], rewards[burst])
    return starts.cumsum() - 1


def _starts_in_burst(time: Floats, received: Floats, rewards: Floats) -> Mask:
    """Where mailings start in one burst. It is a single one, unless rewards came while it went on."""
    starts, paid = np.arange(len(time)) == 0, rewards > 0
    if not paid.any():
        return starts
    feedback, quickest = (
        np.quantile(values[paid], _EARLY_SHARE, weights=rewards[paid], method="inverted_cdf")
        for values in (received, received - time)
    )
    if feedback > time[-1]:
        return starts
    # A mailing then ends with the first reward of its own, or once the quickest could have come.
    due = np.minimum(np.where(paid, received, np.inf), time + quickest)
    ends, first = np.maximum(np.minimum.accumulate(due[::-1])[::-1], time), 0
    while first < len(time):
        starts[first] = True
        first = int(time.searchsorted(ends[first], "right"))
    return starts
