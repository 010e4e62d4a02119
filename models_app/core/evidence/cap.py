"""The most that one decision of a continuous model teaches."""

import math
from typing import Literal

import numpy as np

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.cells import Cells

_CAPPED_SHARE = 0.02
_TIMES_USUAL = 6


def find_cap(cells: Cells, setting: float | Literal["auto"] | None) -> float:
    """Infinite if there is none. Amounts below zero are held to the same size.

    `auto` is the 98th percentile of the amounts, and never the largest. The share that it cuts falls as they
    grow in number, so its bias fades. It is at least six times any arm's median, so it leaves well-behaved
    amounts alone, and an arm that sells seldom but dear.
    """
    if setting != "auto":
        return math.inf if setting is None else float(setting)
    paid = cells[cells.reward != 0]
    count, size = paid.pulls.sum(), np.abs(paid.amount)
    if count < 2:
        return math.inf
    order = np.argsort(-size)
    cut = max(1, min(_CAPPED_SHARE * count, math.sqrt(count)))
    percentile = size[order[paid.pulls[order].cumsum().searchsorted(cut, "right")]]
    arm = np.unique(paid.arm, return_inverse=True)[1]
    return float(max(percentile, _TIMES_USUAL * _medians(arm, size, paid.pulls).max(initial=0)))


def _medians(arm: Indices, size: Floats, pulls: Floats) -> Floats:
    """The lower median of each arm with two amounts or more."""
    order, counts = np.lexsort([size, arm]), np.bincount(arm, pulls)
    middles = pulls[order].cumsum().searchsorted(counts.cumsum() - counts / 2)
    return size[order[middles]][counts >= 2]
