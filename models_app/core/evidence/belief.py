"""What `auto` acts on: a Beta distribution for each arm, on the scale of a success rate."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models_app.core.arms import ArmStats, Floats, Mask
from models_app.core.evidence.scale import Scale, between, odds_shift, rebase_counts
from models_app.core.posteriors import Beta

_LEAST, _MOST_PULLS = 1e-6, 1e14
_CLEARLY_LAST = 5  # standard errors
_CHANCE_DEVIATIONS, _SHIFT_PRIOR_SUCCESSES = 2.5, 0.5


class OnTrial(NamedTuple):
    """The arms that may have broken, and those that have. `auto` bounds their shares, to find out more."""

    suspect: Mask
    broken: Mask


class Belief(ArmStats):
    """Each arm's Beta posterior, with priors included and counts adjusted for time and visitor mix.

    `signal` is about how many successes the model has for each arm, which tells a young test from an old one.
    """

    on_trial: OnTrial | None = None

    def __init__(self, alpha: Floats, beta: Floats, signal: Floats, scale: Scale) -> None:
        self.alpha, self.beta = np.maximum(alpha, _LEAST), np.maximum(beta, _LEAST)
        self.signal, self.scale = signal, scale
        super().__init__(self.alpha + self.beta, self.alpha)

    @classmethod
    def around(cls, odds: Floats, information: Floats, signal: Floats, scale: Scale) -> "Belief":
        """Builds a belief from each arm's log-odds and their precision (`information`, 1 / variance)."""
        ratio = np.exp(between(odds, -25, 25))
        return cls(information * (1 + ratio), information * (1 + 1 / ratio), signal, scale)

    @classmethod
    def stacked(cls, runs: Sequence["Belief"]) -> "Belief":
        """One belief with a row for each of these."""
        fields = ((each.alpha, each.beta, each.signal, *astuple(each.scale)) for each in runs)
        alpha, beta, signal, *scale = map(np.array, zip(*fields, strict=True))
        return cls(alpha, beta, signal, Scale(*scale))

    @classmethod
    def weighted(cls, parts: Sequence[tuple[float, "Belief"]], arms: int) -> "Belief":
        """The belief about a weighted sum of several metrics' means. With no parts, all arms are alike.

        Its scale is far wider than the sum, so that its rates are near a half, where a Beta is a normal.
        """
        if not parts:
            return cls(
                np.ones(arms), np.ones(arms), np.zeros(1), Scale(-np.ones(1), np.full(1, 2.0), np.ones(arms))
            )
        mean, variance = np.zeros(arms), np.zeros(arms)
        for weight, part in parts:
            mean = mean + weight * part.estimates
            variance = variance + (weight * part.scale.span / part.pulls) ** 2 * part.information
        span = np.full(1, 20 * (np.abs(mean).max() + np.sqrt(variance.max())) + 1e-100)
        rate = 0.5 + mean / span
        pulls = np.minimum(rate * (1 - rate) * span**2 / (variance + 1e-300), _MOST_PULLS)
        signal = np.min([part.signal for _, part in parts], axis=0)
        return cls(rate * pulls, (1 - rate) * pulls, signal, Scale(-span / 2, span, np.ones(arms)))

    @property
    def odds(self) -> Floats:
        return np.log(self.alpha / self.beta)

    @property
    def information(self) -> Floats:
        return self.alpha * self.beta / self.pulls

    @property
    def estimates(self) -> Floats:
        """Each arm's expected reward, converted from a rate back to the reward's unit."""
        return self.scale.low + self.scale.span * self.alpha / self.pulls

    def shifted(self, odds: Floats | float, variance: Floats | float = 0.0) -> "Belief":
        """This belief with `odds` added to its log-odds and `variance` to their variance."""
        belief = Belief.around(
            self.odds + odds, 1 / (1 / self.information + variance), self.signal, self.scale
        )
        belief.on_trial = self.on_trial
        return belief

    def with_last(self, arms: Mask) -> "Belief":
        """This belief, but sure that these arms are clearly worse than all others."""
        odds, information = self.odds, self.information
        surest = information.max(axis=-1, keepdims=True)
        lowest = (odds - _CLEARLY_LAST / np.sqrt(information)).min(axis=-1, keepdims=True)
        return Belief.around(
            np.where(arms, lowest, odds), np.where(arms, surest, information), self.signal, self.scale
        )

    def plus(self, trials: Floats, successes: Floats, *, own_level: bool = True) -> "Belief":
        """This belief updated with the trials and successes counted since the fit.

        With `own_level`, a rise or fall that all arms share, beyond what chance explains, is taken out first.
        Otherwise a sale, or a mailing whose clicks are still to come, would distort the arms served then.
        """
        if own_level:
            odds = self.odds
            sums = (
                counts.sum(axis=-1, keepdims=True) for counts in (trials, successes, trials * expit(odds))
            )
            all_trials, all_successes, expected = sums
            seen = between(all_successes, 0, all_trials)
            noise = _CHANCE_DEVIATIONS * np.sqrt(seen * (1 - seen / (all_trials + 1)) + 1)
            plausible = between(expected, seen - noise, seen + noise)
            shift = odds_shift(all_trials, plausible, expected, _SHIFT_PRIOR_SUCCESSES)
            # Rewards without trials are late ones, whose decisions the fit has already allowed for.
            successes = successes * (trials > 0)
            trials, successes = rebase_counts(trials, successes, odds, shift)
        # Refunds can take an arm's successes down, but never to nothing.
        alpha = np.maximum(self.alpha + successes, self.alpha / 10)
        beta = np.maximum(self.beta + trials - successes, self.beta / 10)
        signal = self.signal + np.maximum(successes.sum(axis=-1, keepdims=True) / successes.shape[-1], 0)
        return Belief(alpha, beta, signal, self.scale)

    def probability_best(self, eligible: Mask) -> Floats:
        return Beta(self.alpha, self.beta).probability_best(eligible)
