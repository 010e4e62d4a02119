"""The base class of policies. Each explores uniformly with some probability, and otherwise exploits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import NoneType
from typing import ClassVar, Literal, NamedTuple, get_args, get_origin

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from models_app.core.arms import ArmStats, Floats, Indices, Mask, eligibility
from models_app.core.settings import PolicySettings, about, settings_of

Shape = tuple[int, ...]


class Draw(NamedTuple):
    """Decisions: the arm served, whether the uniform branch chose it, and every arm's score.

    No eligible arm scores higher than the one served.
    """

    arm: Indices
    explored: Mask
    scores: Floats


class Sampler(NamedTuple):
    """A policy's choice among some arms, which can be drawn again and again."""

    draw: Callable[[Generator, int | None], Draw]
    probabilities: Floats


@dataclass(frozen=True, kw_only=True)
class Policy(PolicySettings, ABC):
    """A pure function of the counts. It keeps no state and owns no random generator."""

    #: Whether it acts on the fit's like-for-like belief and on waiting decisions, or only on plain pulls.
    reads_belief: ClassVar[bool] = False
    #: False for an experiment, which gives up reward on purpose and needs no advice to explore less.
    seeks_reward: ClassVar[bool] = True
    #: Whether a customer's draw comes from their id, so that they keep their arm while the chances stay.
    keeps_customers: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for key, each in settings_of(type(self)).items():
            value, allowed = getattr(self, each.name), get_args(each.type)
            if get_origin(each.type) is Literal:
                if value not in allowed:
                    raise ValueError(f"{key} must be {' or '.join(allowed)}, not {value!r}.")
            elif value is not None or NoneType not in allowed:
                check_number(key, value, about(each).low, about(each).high)

    def exploration(self, stats: ArmStats) -> Floats:
        """The probability that a decision explores uniformly, for each run."""
        return np.full(stats.total_pulls.shape, self.min_epsilon, dtype=float)

    @abstractmethod
    def estimates(self, stats: ArmStats) -> Floats:
        """What the policy believes each arm pays. Infinity ranks an unknown arm first."""

    @abstractmethod
    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        """Each arm's chance of being served when the decision does not explore."""

    @abstractmethod
    def exploit(
        self, stats: ArmStats, rng: Generator, eligible: Mask, shape: Shape, chances: Floats | None = None
    ) -> tuple[Indices, Floats]:
        """Draws arms according to `exploit_probabilities`. Returns them and a new array of scores in `shape`.

        `chances` are those probabilities, if the caller has them.
        """

    def probabilities(self, stats: ArmStats, eligible: ArrayLike | None = None) -> Floats:
        """Each arm's true chance of being served, over both branches and all ties."""
        mask = eligibility(stats, eligible)
        return _mixed(self.exploration(stats), self.exploit_probabilities(stats, mask), mask)

    def draw(
        self,
        stats: ArmStats,
        rng: Generator,
        eligible: ArrayLike | None = None,
        size: int | None = None,
    ) -> Draw:
        """Draws one decision for each run or, with `size`, that many along a new first axis."""
        mask = eligibility(stats, eligible)
        return _drawn(self.exploration(stats), partial(self.exploit, stats, rng, mask), rng, mask, size)

    def sampler(self, stats: ArmStats, eligible: ArrayLike) -> Sampler:
        """`draw` and `probabilities`, with what they have in common worked out once."""
        mask, share = eligibility(stats, eligible), self.exploration(stats)
        chances = self.exploit_probabilities(stats, mask)

        def draw(rng: Generator, size: int | None) -> Draw:
            return _drawn(share, partial(self.exploit, stats, rng, mask, chances=chances), rng, mask, size)

        return Sampler(draw, np.minimum(_mixed(share, chances, mask), 1.0))

    def choose(self, stats: ArmStats, rng: Generator) -> Indices:
        """Draws one arm for each run, with the same distribution as `draw` but without computing scores."""
        return pick(self.probabilities(stats), rng.random(stats.pulls.shape[:-1]))

    def allocate(self, stats: ArmStats, rng: Generator, decisions: int, rough: bool = False) -> Indices:
        """How many of that many decisions go to each arm, if nothing is learned between them.

        `rough` lets a policy add scatter, but no bias, to keep the cost of a huge batch down.
        """
        return rng.multinomial(decisions, np.minimum(self.probabilities(stats), 1))


@dataclass(frozen=True, kw_only=True)
class GreedyPolicy(Policy):
    """Exploits by serving the highest estimate, and shares ties evenly."""

    def exploit_probabilities(self, stats: ArmStats, eligible: Mask) -> Floats:
        top = leaders(self.estimates(stats), eligible)
        return top / top.sum(axis=-1, keepdims=True)

    def exploit(
        self, stats: ArmStats, rng: Generator, eligible: Mask, shape: Shape, chances: Floats | None = None
    ) -> tuple[Indices, Floats]:
        scores = np.empty(shape)
        scores[...] = estimates = self.estimates(stats)
        return pick(leaders(estimates, eligible), rng.random(shape[:-1])), scores


@dataclass(frozen=True, kw_only=True)
class SharingPolicy(Policy):
    """Exploits by giving each arm a share that it works out exactly."""

    def exploit(
        self, stats: ArmStats, rng: Generator, eligible: Mask, shape: Shape, chances: Floats | None = None
    ) -> tuple[Indices, Floats]:
        """Samples by an exponential race: chance / noise is largest for each arm with exactly that chance."""
        chances = self.exploit_probabilities(stats, eligible) if chances is None else chances
        race = chances / rng.standard_exponential(shape)
        return best(race, eligible), race / race.sum(axis=-1, keepdims=True)


def _mixed(share: Floats, exploiting: Floats, mask: Mask) -> Floats:
    share = share[..., None]
    return mask * (share / mask.sum(axis=-1, keepdims=True)) + (1 - share) * exploiting


def _drawn(
    share: Floats,
    exploit: Callable[[Shape], tuple[Indices, Floats]],
    rng: Generator,
    mask: Mask,
    size: int | None,
) -> Draw:
    shape = mask.shape if size is None else (size, *mask.shape)
    explored = np.asarray(rng.random(shape[:-1]) < share)
    arm, scores = exploit(shape)
    if count := np.count_nonzero(explored):
        scores[explored] = rng.random((count, shape[-1]))
        arm = np.where(explored, best(scores, mask), arm)
    return Draw(arm, explored, scores)


def leaders(scores: Floats, eligible: Mask) -> Mask:
    """The eligible arms that share the top score."""
    top = np.where(eligible, scores, -np.inf).max(axis=-1, keepdims=True)
    return eligible & (scores == top)


def best(scores: Floats, eligible: Mask) -> Indices:
    """The eligible arm with the top score. Ties are not shared, so use it only for random scores."""
    return np.where(eligible, scores, -np.inf).argmax(axis=-1)


def pick(weights: Floats | Mask, uniform: Floats | float) -> Indices:
    """Turns numbers in [0, 1) into arms, in proportion to their weights. Weight 0 is never picked."""
    running = weights.cumsum(axis=-1)
    point = uniform * running[..., -1]
    if running.ndim == 1:
        return running.searchsorted(point, side="right")
    return (running > point[..., None]).argmax(axis=-1)


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not -math.inf < value < math.inf
    ):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    if not low <= value <= high:
        limits = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be {limits}, not {value}.")
