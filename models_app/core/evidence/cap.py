"""The reward cap: the largest amount that one decision of a continuous model counts for."""

import math
from typing import Literal

import numpy as np

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.cells import Cells

_CAPPED_SHARE = 0.02
_TIMES_USUAL = 6


def find_cap(cells: Cells, setting: float | Literal["auto"] | None) -> float:
    """The cap for a `rewardCap` setting, or infinity for none. It limits negative amounts too.

    `auto` is the 98th percentile of the amounts, and never the largest. The share that it cuts falls as
    amounts accumulate, so its bias fades. It is at least six times any arm's median, which spares
    well-behaved amounts, and an arm with rare but large sales.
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
    """The lower median of `size` for each arm that has at least two amounts."""
    order, counts = np.lexsort([size, arm]), np.bincount(arm, pulls)
    middles = pulls[order].cumsum().searchsorted(counts.cumsum() - counts / 2)
    return size[order[middles]][counts >= 2]
