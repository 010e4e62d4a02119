"""What every policy shares: a uniform exploring branch, beside a branch of its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models_app.core.arms import ArmStats, Floats, Mask


class Draw(NamedTuple):
    """Decisions: the arm served, whether the uniform branch chose it, and every arm's score."""

    arm: NDArray[np.intp]
    explored: Mask
    scores: Floats


@dataclass(frozen=True, kw_only=True)
class Policy(ABC):
    """A pure function of the counts. It keeps no state and owns no random generator."""

    min_epsilon: float = 0.01
    reward_type: str = "binary"

    def exploration(self, stats: ArmStats) -> Floats:
        """The share of decisions that are uniform, one value a run."""
        return np.full(stats.total_pulls.shape, self.min_epsilon)

    @abstractmethod
    def estimates(self, stats: ArmStats) -> Floats:
        """What the policy believes each arm pays. Infinity ranks an unknown arm first."""

    @abstractmethod
    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        """Each arm's chance outside the uniform branch."""

    @abstractmethod
    def exploit_scores(self, stats: ArmStats, rng: np.random.Generator, eligible: Mask) -> Floats:
        """Scores in the shape of `eligible`, whose winners follow `exploit_probabilities`."""

    def probabilities(self, stats: ArmStats, eligible: ArrayLike | None = None) -> Floats:
        """Each arm's true chance of being served, over both branches and all ties."""
        mask = _mask(stats.pulls.shape, eligible)
        share = self.exploration(stats)[..., None]
        uniform = mask / mask.sum(axis=-1, keepdims=True)
        return share * uniform + (1 - share) * self.exploit_probabilities(stats, mask)

    def draw(
        self,
        stats: ArmStats,
        rng: np.random.Generator,
        eligible: ArrayLike | None = None,
        size: int | None = None,
    ) -> Draw:
        """One decision a run or, with `size`, that many on a new first axis."""
        shape = stats.pulls.shape if size is None else (size, *stats.pulls.shape)
        mask = _mask(shape, eligible)
        explored = rng.random(shape[:-1]) < self.exploration(stats)
        noise = rng.random(shape)
        scores = np.where(explored[..., None], noise, self.exploit_scores(stats, rng, mask))
        return Draw(np.where(leaders(scores, mask), noise, -1).argmax(axis=-1), explored, scores)


def leaders(scores: Floats, eligible: Mask) -> Mask:
    """The eligible arms that share the top score."""
    top = np.where(eligible, scores, -np.inf).max(axis=-1, keepdims=True)
    return eligible & (scores == top)


def _mask(shape: tuple[int, ...], eligible: ArrayLike | None) -> Mask:
    if eligible is None:
        return np.ones(shape, dtype=bool)
    mask = np.broadcast_to(np.asarray(eligible, dtype=bool), shape)
    if not mask.any(axis=-1).all():
        raise ValueError("Every run needs at least one eligible arm.")
    return mask
