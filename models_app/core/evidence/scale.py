"""Puts any reward on the scale of a success rate, so that one method serves clicks and amounts alike."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from models_app.core.arms import ArmStats, Floats


@dataclass(frozen=True)
class Scale:
    """Maps rewards to rates: mean reward = `low + span × rate`, and a pull is `worth` Bernoulli trials.

    Arms are on the last axis, as in `ArmStats`.
    """

    low: Floats
    span: Floats
    worth: Floats

    @classmethod
    def binary(cls, totals: ArmStats) -> "Scale":
        ones = np.ones_like(totals.pulls)
        return cls(0 * ones[..., :1], ones[..., :1], ones)

    @classmethod
    def continuous(cls, totals: ArmStats, signed: bool) -> "Scale":
        """The scale for amounts. Positive ones map to low rates, and `signed` ones to rates near a half.

        No arm's variance is taken as lower than the model's, or an arm with no sales would look certain.
        """
        pulls, reward, squares = totals.pulls, totals.total_reward, totals.squares
        count, total, all_squares = (sums.sum(axis=-1, keepdims=True) for sums in (pulls, reward, squares))
        count, all_squares = np.maximum(count, 1e-9), np.where(all_squares > 1e-200, all_squares, 1)
        each = count / pulls.shape[-1]
        largest = np.abs(reward / (pulls + each / 10)).max(axis=-1, keepdims=True)
        if signed:
            low = -4 * largest - 4 * np.sqrt(all_squares / count / each)
            span = -2 * low
        else:
            span = 10 * np.maximum(largest, all_squares / np.where(total > 1e-100, total, 1))
            low = 0 * span

        def noise(pulls: Floats, reward: Floats, squares: Floats) -> Floats:
            """The rewards' variance, as a multiple of a Bernoulli variable's at the same rate."""
            mean = reward / np.maximum(pulls, 1e-9)
            rate = np.clip((mean - low) / span, 1e-12, 0.9)
            variance = (squares - reward * mean + mean * mean) / (pulls + 1)
            return variance / (span * span * rate * (1 - rate))

        own = np.where(signed | (reward > 0), noise(pulls, reward, squares), 0)
        return cls(low, span, 1 / np.maximum(own, noise(count, total, all_squares)))

    def as_trials(self, pulls: Floats, reward: Floats) -> tuple[Floats, Floats]:
        """Arms' pulls and rewards, as trials and successes."""
        return pulls * self.worth, (reward - self.low * pulls) / self.span * self.worth


def between(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """`np.clip`, which takes several times as long on the small arrays of one score."""
    return np.minimum(np.maximum(values, low), high)


def rebase_counts(trials: Floats, successes: Floats, odds: Floats, offset: Floats) -> tuple[Floats, Floats]:
    """Converts counts observed at log-odds `odds + offset` to equally informative counts at `odds`.

    Where successes are rare, a trial at twice the rate simply counts as two.

    >>> [round(float(n)) for n in rebase_counts(1000, 3, np.log(0.001), np.log(2))]
    [1996, 3]
    """
    here, there = expit(between(odds + offset, -25, 25)), expit(between(odds, -25, 25))
    moved = trials * (here * (1 - here)) / (there * (1 - there))
    return moved, successes - trials * here + moved * there


def log_odds(successes: Floats, trials: Floats) -> Floats:
    rate = between(successes / np.maximum(trials, 1e-200), 1e-10, 1 - 1e-10)
    return np.log(rate / (1 - rate))


def odds_shift(trials: Floats, successes: Floats, expected: Floats, prior_strength: float) -> Floats:
    """Observed minus expected log-odds, shrunk towards 0 by a prior worth `prior_strength` successes."""
    odds = log_odds(expected, trials)
    rate = expit(odds)
    prior = prior_strength / (rate * (1 - rate))
    return log_odds(between(successes, 0, trials) + prior * rate, trials + prior) - odds


def usual_rate(trials: Floats, successes: Floats) -> Floats:
    """The success rate, smoothed so that it is never exactly 0 or 1."""
    return (np.clip(successes, 0, trials) + 0.5) / (trials + 1)
