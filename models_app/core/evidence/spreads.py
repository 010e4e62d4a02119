"""Learns how large each term's effects are, so that a term which tells nothing shrinks away.

A term's spread is the standard deviation of its effects, in log-odds. The data weigh a grid of them.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from models_app.core.arms import Floats

#: The first means "no effect".
SPREADS = np.array([0.005, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
#: The chance of each of `SPREADS` beforehand.
Prior = tuple[float, ...]
#: For effects that differ by arm. Most attributes have none.
SELDOM: Prior = (0.7, 0.06, 0.07, 0.08, 0.06, 0.02, 0.007, 0.003)
_PRIOR_WEIGHT = 2.0  # of a prior, in terms, against the other terms that have it


def around(typical: float, *, none: float) -> Prior:
    """A prior under which there is no effect with the chance `none`, and otherwise about a `typical` one.

    >>> np.round(around(0.2, none=0.5), 2).tolist()
    [0.5, 0.04, 0.12, 0.17, 0.12, 0.04, 0.01, 0.0]
    """
    bell = np.exp(-0.5 * (np.log(SPREADS[1:] / typical) / 0.8) ** 2) + 0.002
    return (max(none, 1e-9), *((1 - none) * bell / bell.sum()).tolist())


def log_likelihoods(score: Floats, information: Floats) -> Floats:
    """For each of `SPREADS`, of independent effects with these scores and this much information."""
    tried = SPREADS[:, None] ** 2
    widening = 1 + information * tried
    return (score**2 * tried / widening - np.log(widening)).sum(axis=1) / 2


def log_bayes_factor(score: Floats, information: Floats) -> float:
    """The evidence that a term which is not in the regression has any effect."""
    seen, chances = information > 0, np.array(SELDOM[1:])
    likelihoods = log_likelihoods(score[seen], information[seen])[1:]
    return float(np.logaddexp.reduce(likelihoods + np.log(chances / chances.sum())))


class Spreads:
    """Each term's spread, which is either given or learned from a prior."""

    def __init__(self, wanted: Sequence[float | Prior]) -> None:
        self.priors = {at: each for at, each in enumerate(wanted) if isinstance(each, tuple)}
        self.values = np.array([SPREADS @ each if isinstance(each, tuple) else each for each in wanted])
        self.matters = np.zeros(len(wanted))  # by term: the probability that it has any effect

    def update(self, posterior: Callable[[int], tuple[Floats, Floats]]) -> bool:
        """Takes a step, from each term's posterior mean and covariance. Returns whether all have settled."""
        before = self.values.copy()
        for prior in dict.fromkeys(self.priors.values()):
            terms = [at for at, own in self.priors.items() if own == prior]
            likelihoods = np.array([_without_prior(*posterior(at), before[at]) for at in terms])
            # Where other terms of its kind matter, a term is likelier to.
            alone = softmax(likelihoods + np.log(prior), axis=1)
            others = np.maximum(alone.sum(axis=0) - alone, 0)
            chances = softmax(likelihoods + np.log(_PRIOR_WEIGHT * np.array(prior) + others), axis=1)
            # Damp the update on a log scale, or correlated terms would oscillate.
            self.values[terms] = np.sqrt(before[terms] * (chances @ SPREADS))
            self.matters[terms] = 1 - chances[:, 0]
        return np.allclose(self.values, before, rtol=0.1, atol=0.01)


def _without_prior(mean: Floats, covariance: Floats, spread: float) -> Floats:
    """`log_likelihoods` from a posterior. In its eigenbasis, the prior `spread` can be divided out."""
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-14)
    return log_likelihoods(axes.T @ mean / variances, np.maximum(1 / variances - spread**-2, 0))
