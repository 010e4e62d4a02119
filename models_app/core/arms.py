"""`ArmStats`, the per-arm counts that policies read, and the array types that `core` shares."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


class ArmStats:
    """Counts with arms on the last axis. Any leading axes are independent runs.

    `total_squares` is the sum of squared rewards, which only continuous rewards need.
    An arm whose `prior_alpha` and `prior_beta` are both 0 has no prior.
    `total_pulls` drives the decay of exploration, and defaults to the sum over the arms.
    `weight` is each arm's part of a fixed split.
    """

    def __init__(
        self,
        pulls: ArrayLike,
        total_reward: ArrayLike,
        total_squares: ArrayLike | None = None,
        prior_alpha: ArrayLike = 0.0,
        prior_beta: ArrayLike = 0.0,
        total_pulls: ArrayLike | None = None,
        weight: ArrayLike = 1.0,
    ) -> None:
        self.pulls: Floats = np.asarray(pulls, dtype=float)
        self.total_reward: Floats = np.asarray(total_reward, dtype=float)
        if self.pulls.shape != self.total_reward.shape or not self.pulls.ndim:
            raise ValueError(
                "pulls and total_reward need the same shape, with arms on the last axis: "
                f"got {self.pulls.shape} and {self.total_reward.shape}."
            )
        self.total_squares = None if total_squares is None else np.asarray(total_squares, dtype=float)
        self.prior_alpha: Floats = np.asarray(prior_alpha, dtype=float)
        self.prior_beta: Floats = np.asarray(prior_beta, dtype=float)
        self.weight: Floats = np.asarray(weight, dtype=float)
        self.total_pulls: Floats = np.asarray(
            self.pulls.sum(axis=-1) if total_pulls is None else total_pulls, dtype=float
        )

    @property
    def squares(self) -> Floats:
        """Each arm's sum of squared rewards. If missing or impossibly small, assume deviation = mean."""
        least = self.total_reward**2 / np.maximum(self.pulls, 1)
        if self.total_squares is None:
            return 2 * least
        return np.where(self.total_squares < least * (1 - 1e-9), 2 * least, self.total_squares)


def eligibility(stats: ArmStats, eligible: ArrayLike | None) -> Mask:
    """`eligible` as a boolean mask shaped like the counts, or a stack of such masks. None means every arm."""
    if eligible is None:
        mask = np.ones_like(stats.pulls, dtype=bool)
    else:
        mask = np.asarray(eligible, dtype=bool)
        if mask.shape[-stats.pulls.ndim :] != stats.pulls.shape:
            mask = np.broadcast_to(mask, stats.pulls.shape)
    if not mask.shape[-1] or (eligible is not None and not mask.any(axis=-1).all()):
        raise ValueError("Every run needs at least one eligible arm.")
    return mask
