"""What the counts say about each arm's true mean: Beta for binary rewards, normal for continuous ones."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln

from models_app.core.arms import ArmStats, Floats, Indices, Mask, eligibility
from models_app.core.quadrature import TAIL, chance_of_largest

_LEAST_SHAPE = 1e-9
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class Posterior(ABC):
    """Independent posteriors of the arms' mean rewards, in arrays shaped like their counts."""

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """Each arm's expected reward."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Samples of the arms' means, and sort keys that still rank them where the means round to a tie."""

    @abstractmethod
    def _chances(self, run: tuple[int, ...], eligible: Mask) -> Floats:
        """The chance of being best, for the eligible arms of one run."""

    def probability_best(self, eligible: Mask) -> Floats:
        if eligible.ndim > self.mean.ndim:  # a mask per visitor: integrate each distinct one once
            sets = {each.tobytes(): each for each in eligible}
            integrals = {name: self.probability_best(each) for name, each in sets.items()}
            return np.array([integrals[each.tobytes()] for each in eligible])
        chances = np.zeros(eligible.shape)
        # Each run needs a grid of its own.
        for run in np.ndindex(eligible.shape[:-1]) if eligible.ndim > 1 else [()]:
            chances[run][eligible[run]] = self._chances(run, eligible[run])
        return chances


@dataclass(frozen=True)
class Beta(Posterior):
    """A Beta posterior. It is sampled and integrated in log-odds, where its density is smooth and bounded."""

    alpha: Floats
    beta: Floats

    @classmethod
    def of(cls, stats: ArmStats) -> "Beta":
        """The arm's prior, or Beta(1, 1) if it has none, updated with its counts."""
        return cls.around(stats, 1.0, 1.0)

    @classmethod
    def around(cls, stats: ArmStats, alpha: Floats | float, beta: Floats | float) -> "Beta":
        """Like `of`, but arms without a prior of their own get Beta(`alpha`, `beta`)."""
        bare = stats.prior_alpha + stats.prior_beta == 0
        successes = stats.total_reward + (stats.prior_alpha + bare * alpha)
        failures = np.maximum(stats.pulls - stats.total_reward, 0) + (stats.prior_beta + bare * beta)
        return cls(np.maximum(successes, _LEAST_SHAPE), np.maximum(failures, _LEAST_SHAPE))

    @property
    def mean(self) -> Floats:
        return self.alpha / (self.alpha + self.beta)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        log_odds = _log_gamma(rng, self.alpha, shape) - _log_gamma(rng, self.beta, shape)
        return expit(log_odds), log_odds

    def _chances(self, run: tuple[int, ...], eligible: Mask) -> Floats:
        alpha, beta = self.alpha[run][eligible], self.beta[run][eligible]
        total = alpha + beta
        mode = np.log(alpha / beta)
        deviation = np.sqrt(total / (alpha * beta))
        error = _stirling_error(np.array([total, alpha, beta]))
        log_peak = error[0] - error[1] - error[2] - np.log(_ROOT_TWO_PI * deviation)
        # Measure from the mode, on the side of the rarer outcome, to avoid cancellation at 1e15 pulls.
        rarer = np.minimum(alpha, beta)
        table = np.array([mode, np.copysign(1, beta - alpha), rarer, rarer / total, total, log_peak])

        def density(which: Indices, x: Floats) -> Floats:
            centre, side, count, rate, weight, peak = table[:, which, None]
            distance = (x - centre) * side
            near = np.minimum(distance, 600)  # exp would overflow, and the logarithm is linear by then
            growth = np.log1p(rate * np.expm1(near)) + (distance - near)
            return np.exp(np.maximum(count * distance - weight * growth + peak, -100))

        reach = math.sqrt(2 * TAIL) * deviation
        return chance_of_largest(
            density,
            lower=mode - reach - TAIL / alpha,
            upper=mode + reach + TAIL / beta,
            scale=np.where(deviation < 1, deviation, np.inf),
            # A wide density bends over about one unit, somewhere within ±40. Beyond, it is exponential.
            widest=lambda x: max(1.5, (abs(x) - 40) / 3),
        )


@dataclass(frozen=True)
class Normal(Posterior):
    """A normal posterior for amounts. Its scale comes from the model's pooled rewards, not from a setting."""

    centre: Floats
    weight: Floats
    noise: Floats

    @classmethod
    def of(cls, stats: ArmStats) -> "Normal":
        """A prior counts as alpha + beta pulls that paid alpha, and none as one pull at the pooled mean."""
        pooled, noise = _pooled_mean_and_noise(stats)
        prior = stats.prior_alpha + stats.prior_beta
        lent = prior == 0
        weight = stats.pulls + prior + lent
        return cls((stats.total_reward + stats.prior_alpha + lent * pooled) / weight, weight, noise)

    @property
    def mean(self) -> Floats:
        return self.centre

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.noise / self.weight)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        error = self.deviation * rng.standard_normal(shape)
        return self.centre + error, self.centre - self.centre.max(axis=-1, keepdims=True) + error

    def _chances(self, run: tuple[int, ...], eligible: Mask) -> Floats:
        centre = self.centre[run][eligible]
        deviation = np.sqrt(self.noise[run][eligible] / self.weight[run][eligible])
        reach = math.sqrt(2 * TAIL) * deviation
        # Shift the means so that the arm with the highest lower bound is at 0, where floats are finest.
        centre = centre - centre[(centre - reach).argmax()]

        def density(which: Indices, x: Floats) -> Floats:
            spread = deviation[which, None]
            distance = (x - centre[which, None]) / spread
            return np.exp(np.maximum(-0.5 * distance * distance, -100)) / (_ROOT_TWO_PI * spread)

        return chance_of_largest(density, centre - reach, centre + reach, deviation)


def posterior(stats: ArmStats, reward_type: str) -> Posterior:
    return Beta.of(stats) if reward_type == "binary" else Normal.of(stats)


def probability_best(
    stats: ArmStats, reward_type: str = "binary", eligible: ArrayLike | None = None
) -> Floats:
    """Each arm's posterior chance of having the highest mean among the eligible arms.

    >>> probability_best(ArmStats(pulls=[1, 0], total_reward=[1, 0])).round(6).tolist()
    [0.666667, 0.333333]
    """
    return posterior(stats, reward_type).probability_best(eligibility(stats, eligible))


def pooled_outcomes(stats: ArmStats) -> tuple[Floats, Floats]:
    """The successes and failures of all arms together, and one more of each."""
    successes = stats.total_reward.sum(axis=-1, keepdims=True)
    return successes + 1, np.maximum(stats.pulls.sum(axis=-1, keepdims=True) - successes, 0) + 1


def _pooled_mean_and_noise(stats: ArmStats) -> tuple[Floats, Floats]:
    """The mean of all rewards, and the variance of one reward of each arm.

    No arm's variance is taken as lower than the whole model's: revenue is mostly zeros, and an arm that has
    yet to make a sale would otherwise look certain to pay nothing.
    """
    pulls = np.maximum(stats.pulls, 1)
    means = stats.total_reward / pulls
    within = np.maximum(stats.squares - stats.total_reward * means, 0)
    count = np.maximum(stats.pulls.sum(axis=-1, keepdims=True), 1)
    pooled = stats.total_reward.sum(axis=-1, keepdims=True) / count
    variance = (within + stats.pulls * (means - pooled) ** 2).sum(axis=-1, keepdims=True) / count
    # While every reward has been the same, only its size hints at the scale.
    size = pooled * pooled
    variance = np.where(variance > 1e-15 * size + 1e-200, variance, np.where(size > 1e-200, size, 1.0))
    return pooled, np.maximum(within / pulls, variance)


def _log_gamma(rng: np.random.Generator, alpha: Floats, shape: tuple[int, ...]) -> Floats:
    if alpha.min() >= 1:
        return np.log(rng.standard_gamma(alpha, shape))
    # Gamma(α) is Gamma(α + 1) × U^(1/α), which would underflow outside the logarithm.
    return np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha


def _stirling_error(x: Floats) -> Floats:
    x = np.minimum(x, 1e6)  # it is below 1e-7 from there on, and rounding would soon exceed it
    return gammaln(x) - (x - 0.5) * np.log(x) + x - math.log(_ROOT_TWO_PI)
