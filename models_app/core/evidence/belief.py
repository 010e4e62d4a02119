"""What `auto` acts on: a Beta distribution for each arm, on the scale of a success rate."""

import numpy as np
from scipy.special import expit

from models_app.core.arms import ArmStats, Floats, Mask
from models_app.core.evidence.scale import Scale, between, level, transplant
from models_app.core.posteriors import Beta

_LEAST = 1e-6
_LUCK, _LEVEL_DOUBT = 2.5, 0.5  # standard deviations, and successes
_SAMPLED_CELLS = 400_000


class Belief(ArmStats):
    """Like-for-like counts, with every prior already in them.

    `signal` is about how many successes the model has for each arm, which tells a young test from an old one.
    """

    def __init__(self, alpha: Floats, beta: Floats, signal: Floats, scale: Scale) -> None:
        self.alpha, self.beta = np.maximum(alpha, _LEAST), np.maximum(beta, _LEAST)
        self.signal, self.scale = signal, scale
        super().__init__(self.alpha + self.beta, self.alpha)

    @classmethod
    def around(cls, odds: Floats, information: Floats, signal: Floats, scale: Scale) -> "Belief":
        """From log-odds, and the inverse of their variance."""
        ratio = np.exp(between(odds, -25, 25))
        return cls(information * (1 + ratio), information * (1 + 1 / ratio), signal, scale)

    @property
    def odds(self) -> Floats:
        return np.log(self.alpha / self.beta)

    @property
    def information(self) -> Floats:
        return self.alpha * self.beta / self.pulls

    @property
    def estimates(self) -> Floats:
        """In the unit of the reward."""
        return self.scale.low + self.scale.span * self.alpha / self.pulls

    def shifted(self, odds: Floats | float, variance: Floats | float = 0.0) -> "Belief":
        """For other visitors, whose log-odds differ by so much, give or take."""
        return Belief.around(self.odds + odds, 1 / (1 / self.information + variance), self.signal, self.scale)

    def plus(self, trials: Floats, successes: Floats, *, own_level: bool = True) -> "Belief":
        """With newer counts. With `own_level`, a change beyond luck that all arms share teaches nothing.

        That way a sale, or a wave whose clicks have yet to come, does not favour the arms that it missed.
        """
        if own_level:
            odds = self.odds
            sums = (
                counts.sum(axis=-1, keepdims=True) for counts in (trials, successes, trials * expit(odds))
            )
            all_trials, all_successes, expected = sums
            seen = between(all_successes, 0, all_trials)
            luck = _LUCK * np.sqrt(seen * (1 - seen / (all_trials + 1)) + 1)
            shift = level(all_trials, between(expected, seen - luck, seen + luck), expected, _LEVEL_DOUBT)
            # Rewards without trials are late ones, whose decisions the fit has already allowed for.
            successes = successes * (trials > 0)
            trials, successes = transplant(trials, successes, odds, shift)
        # Refunds can take an arm's successes down, but never to nothing.
        alpha = np.maximum(self.alpha + successes, self.alpha / 10)
        beta = np.maximum(self.beta + trials - successes, self.beta / 10)
        signal = self.signal + np.maximum(successes.sum(axis=-1, keepdims=True) / successes.shape[-1], 0)
        return Belief(alpha, beta, signal, self.scale)

    def probability_best(self, eligible: Mask) -> Floats:
        return Beta(self.alpha, self.beta).probability_best(eligible)

    def draws(self, eligible: Mask) -> Floats:
        """Plausible mean rewards of one model's eligible arms, a row each. They are the same every time."""
        shape = (min(_SAMPLED_CELLS // eligible.sum() + 1, 4000), int(eligible.sum()))
        rates = Beta(self.alpha[eligible], self.beta[eligible]).sample(np.random.default_rng(0), shape)[0]
        return self.scale.low + self.scale.span * rates
