"""A hierarchical logistic regression that separates an arm's own rate from what it shares with others.

    log-odds = Σ over terms of (shared[level] + own[arm, level])

The first term has one level, so it holds the overall rate and each arm's own. A term's levels can be the
visitor's, the offer's (a feature), or both crossed. Only a visitor's terms have effects by arm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.scale import log_odds
from models_app.core.evidence.spreads import Prior, Spreads
from models_app.core.evidence.sums import sum_by, table
from models_app.core.evidence.tracking import arm_variance

_MOST_ROUNDS, _LONGEST_MOVE = 14, 3.0
#: The curvature is the costly part of a Newton step. It is kept until some cell's log-odds move this far.
_STALE_CURVATURE = 0.5
_MOST_ENTRIES, _MOST_GROUPS, _MOST_JUDGED = 400_000, 64, 160


class Counts(NamedTuple):
    """What a regression explains, by cell. `arm` is below `arms`."""

    arm: Indices
    arms: int
    trials: Floats
    successes: Floats


@dataclass(frozen=True, eq=False)
class Term:
    """A categorical predictor. `shared` and `own` are the spreads of its effects: see `spreads.py`."""

    levels: Indices  # by cell or, if `of_arms`, by arm
    size: int
    shared: float | Prior
    own: float | Prior = 0.0
    of_arms: bool = False


@dataclass(frozen=True)
class Regression:
    """The fitted regression. Column 0 is the intercept, and then each level of each term has a column.

    Every arm has its own intercept. To bound the cost, only the arms with the most trials have other effects
    of their own, as a group each. The last group holds all other arms.
    """

    columns: dict[Term, slice]
    group: Indices  # of each arm
    odds: Floats  # of each cell
    effects: Floats  # by group and column: shared and own together. The last row is the shared ones.
    shared_covariance: Floats
    shared_precision: Floats
    covariance: Floats  # of each group's own effects, given the shared ones. Those columns come first.
    centres: Floats  # by group and column: the share of the group's information at that level
    arm_spread: float
    own_spreads: dict[Term, float]
    shared_spreads: dict[Term, float]
    matters: dict[Term, float]  # the probability that its learned effects, own or else shared, are real

    def loosened(self, term: Term, spread: float) -> tuple[Floats, Floats]:
        """The shared effects and their covariance, had the term's spread been at least this (Woodbury)."""
        mean, covariance, at = self.effects[-1], self.shared_covariance, self.columns[term]
        removed = max(self.shared_spreads[term] ** -2 - spread**-2, 0)
        gain = removed * np.linalg.solve(np.eye(term.size) - removed * covariance[at, at], covariance[at]).T
        return mean + gain @ mean[at], covariance + gain @ covariance[at]


def regress(
    counts: Counts,
    terms: Sequence[Term],
    *,
    arm_prior: Prior | None = None,
    start: Floats | None = None,
    rounds: int = _MOST_ROUNDS,
) -> Regression:
    """Fits by Newton's method, from the log-odds `start`. With `arm_prior`, it learns how far arms differ."""
    trials, successes = counts.trials, counts.successes
    usual = log_odds(np.array(successes.sum() + 0.5), np.array(trials.sum() + 1))
    arm_spread = arm_prior or float(np.sqrt(arm_variance(expit(usual))))
    terms = [Term(np.zeros_like(counts.arm), 1, 5.0, arm_spread), *terms]
    design = _Design(counts, terms)
    shared, own = Spreads([term.shared for term in terms]), Spreads([term.own for term in terms])
    moved = np.zeros(len(trials)) if start is None else start - usual
    measured_at = np.full(len(trials), np.inf)
    for _ in range(rounds):
        rate = expit(usual + moved)
        if np.abs(moved - measured_at).max() > _STALE_CURVATURE:
            weight, measured_at = trials * rate * (1 - rate), moved
            gram = design.gram(weight)
        score = design.sums(weight * moved + successes - trials * rate)
        posterior = _Posterior(design, gram, score, shared.values, own.values)
        change = design.predict(posterior) - moved
        moved = moved + change * _LONGEST_MOVE / max(np.abs(change).max(), _LONGEST_MOVE)
        settled = shared.update(posterior.of_shared), own.update(posterior.of_own)
        if all(settled) and weight @ change**2 < 0.5:
            break
    effects = np.tile(posterior.shared, (design.groups + 1, 1))
    effects[:-1, : design.own_width] += posterior.own
    by_group = np.vstack([gram.by_arm[: design.groups], gram.whole[0]])
    return Regression(
        columns=dict(zip(terms, design.columns, strict=True)),
        group=np.minimum(design.rank, design.groups),
        odds=usual + moved,
        effects=effects,
        shared_covariance=posterior.shared_covariance,
        shared_precision=posterior.precision,
        covariance=np.concatenate([posterior.covariance, [np.diag(design.by_own_column(own.values) ** 2)]]),
        centres=by_group / np.maximum(by_group[:, :1], 1e-200),
        arm_spread=float(own.values[0]),
        own_spreads=dict(zip(terms, own.values.tolist(), strict=True)),
        shared_spreads=dict(zip(terms, posterior.shared_spreads.tolist(), strict=True)),
        matters=dict(zip(terms, np.maximum(own.matters, shared.matters).tolist(), strict=True)),
    )


class _Sums(NamedTuple):
    """Sums over cells, for the shared columns, each group's own columns, and each arm's intercept."""

    whole: Floats
    by_group: Floats
    by_arm: Floats


class _Design:
    """The one-hot design matrix X, which is never built. Arms are numbered by `rank`, most trials first.

    The columns of terms with own effects come first, and those of arms' terms last.
    """

    def __init__(self, counts: Counts, terms: Sequence[Term]) -> None:
        self.terms, self.arms = terms, counts.arms
        self.order = sorted(range(len(terms)), key=lambda at: (terms[at].of_arms, not terms[at].own))
        self.sizes = [terms[at].size for at in self.order]
        stops = dict(zip(self.order, np.cumsum(self.sizes).tolist(), strict=True))
        self.columns = [slice(stops[at] - term.size, stops[at]) for at, term in enumerate(terms)]
        placed = [(terms[at], self.columns[at]) for at in self.order]
        self.of_cells = [(term, at) for term, at in placed if not term.of_arms]
        self.width, self.cell_width = sum(self.sizes), self.of_cells[-1][1].stop
        self.own_width = sum(term.size for term in terms if term.own)
        trials = sum_by(counts.arm, counts.trials, self.arms)
        self.rank = np.argsort(np.argsort(-trials, kind="stable"))
        self.served = int(np.count_nonzero(trials))
        room = np.clip(_MOST_ENTRIES // (self.own_width * self.width), 2, _MOST_GROUPS)
        self.groups = int(min(room, self.served))
        self.arm = self.rank[counts.arm]
        self.group = np.minimum(self.arm, self.groups)
        # Each cell's index in a table by group and level. Without own effects, all groups share one row.
        self.indices = [
            self.group * term.size + term.levels if term.own else term.levels for term, _ in self.of_cells
        ]
        self.features = np.zeros((self.arms, self.width - self.cell_width))
        for term, at in placed[len(self.of_cells) :]:
            self.features[self.rank, at.start - self.cell_width + term.levels] = 1

    def by_column(self, by_term: Floats) -> Floats:
        return np.repeat(by_term[self.order], self.sizes)

    def by_own_column(self, by_term: Floats) -> Floats:
        return self.by_column(by_term)[: self.own_width]

    def sums(self, values: Floats) -> _Sums:
        """Xᵀ·values."""
        by_group, by_arm = np.zeros((self.groups + 1, self.cell_width)), sum_by(self.arm, values, self.arms)
        for (term, at), index in zip(self.of_cells, self.indices, strict=True):
            by_group[:, at] = sum_by(index, values, len(by_group) * term.size).reshape(-1, term.size)
        whole = np.append(by_group.sum(axis=0), by_arm @ self.features)
        return _Sums(whole, by_group[:-1, : self.own_width], by_arm)

    def gram(self, weight: Floats) -> _Sums:
        """XᵀWX: like `sums`, with one more axis for the shared columns."""
        cells, own = self.cell_width, self.own_width
        whole, by_group = np.zeros((self.width, self.width)), np.zeros((self.groups + 1, own, self.width))
        for one, other in combinations_with_replacement(range(len(self.of_cells)), 2):
            (first, rows), (second, columns) = self.of_cells[one], self.of_cells[other]
            shape = (first.size * (len(by_group) if first.own else 1), second.size)
            block = table(self.indices[one], second.levels, weight, shape).reshape(
                -1, first.size, second.size
            )
            whole[rows, columns] = block.sum(axis=0)
            whole[columns, rows] = whole[rows, columns].T
            if first.own:
                by_group[:, rows, columns] = block
            if second.own:
                by_group[:, columns, rows] = block.mT
        by_arm = np.zeros((self.arms, self.width))
        for term, at in self.of_cells:
            by_arm[:, at] = table(self.arm, term.levels, weight, (self.arms, term.size))
        by_arm[:, cells:] = by_arm[:, :1] * self.features
        whole[cells:] = self.features.T @ by_arm
        whole[:, cells:] = whole[cells:].T
        by_group[:-1, :, cells:] = by_group[:-1, :, :1] * self.features[: self.groups, None]
        return _Sums(whole, by_group[:-1], by_arm[: self.served])

    def predict(self, posterior: "_Posterior") -> Floats:
        """X·effects: each cell's log-odds."""
        by_arm = self.features @ posterior.shared[self.cell_width :]
        by_arm[self.groups : self.served] += posterior.lone
        effects = np.tile(posterior.shared[: self.cell_width], (self.groups + 1, 1))
        effects[:-1, : self.own_width] += posterior.own
        odds = by_arm[self.arm]
        for (_, at), index in zip(self.of_cells, self.indices, strict=True):
            odds += effects[:, at].ravel()[index]
        return odds


class _Posterior:
    """The normal posterior of one Newton step. Given the shared effects, arms are independent.

    So their own effects are eliminated first (a Schur complement). A lone arm has only an intercept.
    """

    def __init__(self, design: _Design, gram: _Sums, score: _Sums, shared: Floats, own: Floats) -> None:
        self.design, self.shared_spreads, spread = design, shared.copy(), design.by_own_column(own)
        scales, lone = np.outer(spread, spread), gram.by_arm[design.groups :]
        self.covariance = scales * np.linalg.inv(
            np.eye(len(spread)) + scales * gram.by_group[..., : len(spread)]
        )
        self.follows = self.covariance @ gram.by_group  # how much own effects fall as shared ones rise
        self.lone_variance = 1 / (lone[:, 0] + own[0] ** -2)
        self.lone_root = lone * np.sqrt(self.lone_variance)[:, None]
        alone = (self.covariance @ score.by_group[..., None])[..., 0]
        lone_alone = self.lone_variance * score.by_arm[design.groups : design.served]
        stacked = gram.by_group.reshape(-1, design.width)
        self.precision = gram.whole + np.diag(design.by_column(shared) ** -2)
        self.precision -= stacked.T @ self.follows.reshape(stacked.shape) + self.lone_root.T @ self.lone_root
        self.shared_covariance: Floats = np.asarray(np.linalg.inv(self.precision), dtype=float)
        self.shared = self.shared_covariance @ (score.whole - alone.ravel() @ stacked - lone_alone @ lone)
        self.own = alone - self.follows @ self.shared
        self.lone = lone_alone - self.lone_variance * (lone @ self.shared)

    def of_shared(self, term: int) -> tuple[Floats, Floats]:
        """The mean and covariance of a term's shared effects."""
        at = self.design.columns[term]
        return self.shared[at], self.shared_covariance[at, at]

    def of_own(self, term: int) -> tuple[Floats, Floats]:
        """The mean and covariance of a term's own effects, for the arms with the most data."""
        at, size = self.design.columns[term], self.design.terms[term].size
        groups = min(max(_MOST_JUDGED // size, 2), len(self.own))
        lone = slice(_MOST_JUDGED - groups if term == 0 else 0)
        variance = self.lone_variance[lone]
        follows = np.vstack(
            [
                self.follows[:groups, at].reshape(groups * size, -1),
                self.lone_root[lone] * np.sqrt(variance)[:, None],
            ]
        )
        covariance = follows @ self.shared_covariance @ follows.T
        covariance += np.diag(np.append(np.zeros(groups * size), variance))
        for group in range(groups):
            block = slice(group * size, (group + 1) * size)
            covariance[block, block] += self.covariance[group, at, at]
        return np.append(self.own[:groups, at], self.lone[lone]), covariance
