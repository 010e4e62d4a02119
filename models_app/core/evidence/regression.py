"""A hierarchical logistic regression that separates an arm's own rate from the effects of its visitors.

    log-odds = Σ over factors of (shared[level] + own[arm, level])

The first factor has one level, so it holds the overall rate and each arm's own. For the others, the data
decide how far arms differ by level, and a factor that does not matter shrinks away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.scale import log_odds
from models_app.core.evidence.sums import sum_by
from models_app.core.evidence.tracking import arm_variance

# A grid of standard deviations for a factor's per-arm effects, and its prior. The first means "no effect".
SPREADS = np.array([0.005, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
SPREAD_PRIOR = np.array([0.7, 0.06, 0.07, 0.08, 0.06, 0.02, 0.007, 0.003])
SPREAD_PRIOR_WEIGHT = 2.0  # the weight of SPREAD_PRIOR, in factors, against the model's other factors
_MOST_ROUNDS, _LONGEST_MOVE = 14, 3.0
_MOST_ENTRIES, _MOST_ARMS, _MOST_JUDGED = 400_000, 64, 160


class Term(NamedTuple):
    """A categorical predictor: each cell's level, the prior on its effect, and whether that varies by arm."""

    levels: Indices
    size: int
    shared_spread: float
    interacts: bool


@dataclass(frozen=True)
class Regression:
    """The fitted regression. Column 0 is the intercept, and then each level of each term has a column.

    To bound the cost, only the arms with the most trials get per-arm effects, as a group each. The last group
    holds all other arms.
    """

    columns: list[slice]  # of each term
    group: Indices  # of each arm
    odds: Floats  # of each cell
    effects: Floats  # by group and column: shared and own together
    covariance: Floats  # of each group's own effects, given the shared ones
    shared_precision: Floats
    centres: Floats  # by group and column: the share of the group's information at that level
    matters: Floats  # by term: the probability that it affects arms differently


def regress(arm: Indices, arms: int, trials: Floats, successes: Floats, terms: Sequence[Term]) -> Regression:
    terms = [Term(np.zeros_like(arm), 1, 5.0, False), *terms]
    sizes = [term.size for term in terms]
    columns = [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]
    width, start = sum(sizes), log_odds(np.array(successes.sum() + 0.5), np.array(trials.sum() + 1))
    group, groups = _groups(sum_by(arm, trials, arms), width)
    of_cell, arm_prior = group[arm], float(arm_variance(expit(start)))
    flat_indices = [of_cell * width + at.start + term.levels for term, at in zip(terms, columns, strict=True)]
    learned = [index for index, term in enumerate(terms) if term.interacts]
    spreads = np.array([SPREADS @ SPREAD_PRIOR * term.interacts for term in terms])
    spreads[0], matters = np.sqrt(arm_prior), np.zeros(len(terms))
    shared_prior = np.repeat([term.shared_spread**-2 for term in terms], sizes)
    effects, lone, moved = np.zeros((groups, width)), np.zeros(arms), np.zeros(len(arm))
    for _ in range(_MOST_ROUNDS):
        rate = expit(start + moved)
        weight, surprise = trials * rate * (1 - rate), successes - trials * rate
        gram = _gram(of_cell, groups, weight, terms, columns)
        target = weight * (moved - lone[arm]) + surprise
        score = np.sum([sum_by(flat, target, groups * width) for flat in flat_indices], axis=0)
        score = score.reshape(groups, width)
        before = spreads.copy()
        posterior = _Posterior(gram, score, shared_prior, np.repeat(spreads, sizes))
        if learned:
            fits = np.array([posterior.likelihoods(columns[index], spreads[index]) for index in learned])
            chances = _weigh_spreads(fits)
            # Damp the update on a log scale, or correlated factors would oscillate.
            spreads[learned] = np.sqrt(spreads[learned] * (chances @ SPREADS))
            matters[learned] = 1 - chances[:, 0]
            posterior = _Posterior(gram, score, shared_prior, np.repeat(spreads, sizes))
        change = sum((posterior.effects - effects).ravel()[flat] for flat in flat_indices)
        # Arms in the last group have no per-arm effects, but each still gets its own intercept.
        pull = sum_by(arm, surprise - weight * change, arms) - lone / arm_prior
        lone_change = (group == groups - 1) * pull / (sum_by(arm, weight, arms) + 1 / arm_prior)
        change += lone_change[arm]
        step = _LONGEST_MOVE / max(np.abs(change).max(), _LONGEST_MOVE)
        effects, lone = effects + step * (posterior.effects - effects), lone + step * lone_change
        moved += step * change
        if weight @ change**2 < 0.5 and np.allclose(spreads, before, rtol=0.1, atol=0.01):
            break
    covariance = posterior.covariance
    covariance[-1] = np.diag(np.repeat(spreads, sizes) ** 2)
    gram[-1] = gram.sum(axis=0)
    centres = gram[:, 0] / np.maximum(gram[:, 0, :1], 1e-200)
    return Regression(
        columns[1:], group, start + moved, effects, covariance, posterior.precision, centres, matters[1:]
    )


def _groups(trials: Floats, width: int) -> tuple[Indices, int]:
    """Each arm's group, and how many there are. The wider the regression, the fewer arms get their own."""
    last = int(min(np.clip(_MOST_ENTRIES // width**2, 2, _MOST_ARMS), np.count_nonzero(trials)))
    return np.minimum(np.argsort(np.argsort(-trials, kind="stable")), last), last + 1


def _gram(group: Indices, groups: int, weight: Floats, terms: Sequence[Term], columns: list[slice]) -> Floats:
    """Each group's weighted Gram matrix, XᵀWX, for the one-hot design matrix X."""
    gram = np.zeros((groups, columns[-1].stop, columns[-1].stop))
    rows = [group * term.size + term.levels for term in terms]
    for first, second in combinations_with_replacement(range(len(terms)), 2):
        shape = (groups, terms[first].size, terms[second].size)
        table = sum_by(rows[first] * shape[2] + terms[second].levels, weight, groups * shape[1] * shape[2])
        gram[:, columns[first], columns[second]] = table.reshape(shape)
        gram[:, columns[second], columns[first]] = table.reshape(shape).mT
    return gram


class _Posterior:
    """The normal posterior of one Newton step. Groups are independent given the shared effects."""

    def __init__(self, gram: Floats, score: Floats, shared_prior: Floats, spread: Floats) -> None:
        scales = np.outer(spread, spread)
        self.covariance = scales * np.linalg.inv(np.eye(len(spread)) + scales * gram)
        self.covariance[-1] = 0
        self.follows = self.covariance @ gram  # how much per-arm effects fall as shared ones rise
        alone = (self.covariance @ score[..., None])[..., 0]
        self.precision = (gram - gram @ self.follows).sum(axis=0) + np.diag(shared_prior)
        self.shared_covariance = np.linalg.inv(self.precision)
        shared = self.shared_covariance @ (score - (gram @ alone[..., None])[..., 0]).sum(axis=0)
        self.own = alone - self.follows @ shared
        self.effects = shared + self.own

    def likelihoods(self, columns: slice, spread: float) -> Floats:
        """The log-likelihood of each of `SPREADS` for one factor, judged on the arms with the most data."""
        size = columns.stop - columns.start
        groups = min(max(_MOST_JUDGED // size, 2), len(self.own) - 1)
        follows = self.follows[:groups, columns].reshape(groups * size, -1)
        covariance = follows @ self.shared_covariance @ follows.T
        for at in range(groups):
            block = slice(at * size, (at + 1) * size)
            covariance[block, block] += self.covariance[at, columns, columns]
        # In the eigenbasis the effects are independent, so the current prior can be divided out.
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 1e-14)
        score = axes.T @ self.own[:groups, columns].ravel() / variances
        tried = SPREADS[:, None] ** 2
        widening = 1 + np.maximum(1 / variances - spread**-2, 0) * tried
        return (score**2 * tried / widening - np.log(widening)).sum(axis=1) / 2


def _weigh_spreads(likelihoods: Floats) -> Floats:
    """Each factor's posterior over `SPREADS`. Where the other factors matter, this one is likelier to."""
    alone = softmax(likelihoods + np.log(SPREAD_PRIOR), axis=1)
    others = np.maximum(alone.sum(axis=0) - alone, 0)
    return softmax(likelihoods + np.log(SPREAD_PRIOR_WEIGHT * SPREAD_PRIOR + others), axis=1)
