"""Sums by group, always as floats. `np.bincount` returns integers for empty input, and is typed as such."""

import numpy as np

from models_app.core.arms import Floats, Indices


def sum_by(group: Indices, values: Floats, groups: int = 0) -> Floats:
    return np.asarray(np.bincount(group, values, groups), dtype=float)


def table(row: Indices, column: Indices, values: Floats, shape: tuple[int, int]) -> Floats:
    return sum_by(row * shape[1] + column, values, shape[0] * shape[1]).reshape(shape)
