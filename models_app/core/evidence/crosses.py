"""Chooses which interactions enter the regression.

Two features can interact, a feature and a visitor's attribute or the time, and two attributes. All of them
would be far too many columns. So a kind enters at once only if it is small, and the others when the residuals
of a first fit show them (a score test).
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.regression import Counts, Regression, Term
from models_app.core.evidence.spreads import SELDOM, around, log_bayes_factor
from models_app.core.evidence.sums import sum_by, table

_OF_TWO_FEATURES, _OF_A_TASTE = around(0.1, none=0.5), around(0.25, none=0.5)
_ATTRIBUTE_PAIR_SPREAD = 0.2
#: Columns: of a kind that enters without evidence, of all crosses with features, and of pairs of attributes.
_SMALL, _ROOM, _ROOM_FOR_ATTRIBUTES = 200, 400, 256
#: Crosses: of a kind that enters without evidence, and found by it. The cost grows with their square.
_FEW, _MOST_FOUND = 10, 6
#: The Bayes factor that lets a cross in, for each one that was tried.
_ENOUGH = 5
_JUDGED_ARMS = 12

Kind = Literal["features", "taste", "attributes"]


class Cross(NamedTuple):
    """Two features; a feature and a visitor's term (a taste); or two attributes. Each is given by index."""

    kind: Kind
    first: int
    second: int


class Crossed(NamedTuple):
    """A cross as a term. Its levels stand for these `combinations` of the two terms' levels, row-major."""

    cross: Cross
    term: Term
    combinations: Indices


class Crossing:
    """The main terms, from which crosses are made. `visitors` are the attributes and, last, the time."""

    def __init__(self, counts: Counts, features: Sequence[Term], visitors: Sequence[Term]) -> None:
        self.counts, self.features, self.visitors = counts, features, visitors
        self.attributes = range(len(visitors) - 1)

    def small(self) -> list[Crossed]:
        features = range(len(self.features))
        kinds = (
            [Cross("features", *pair) for pair in combinations(features, 2)],
            [Cross("taste", *pair) for pair in product(features, self.attributes)],
        )
        return [self.term(cross) for kind in kinds if self._is_small(kind) for cross in kind]

    def found(self, fit: Regression, present: Sequence[Crossed]) -> list[Crossed]:
        """The further crosses that `fit` leaves clear signs of."""
        rate = expit(fit.odds)
        score = self.counts.successes - self.counts.trials * rate
        information = self.counts.trials * rate * (1 - rate)
        evidence = dict(self._of_features(fit, score, information) if self.features else ())
        evidence.update(self._of_attributes(fit, score, information))
        for each in present:
            del evidence[each.cross]
        room = {False: _ROOM - sum(each.term.size for each in present), True: _ROOM_FOR_ATTRIBUTES}
        found: list[Crossed] = []
        for cross in sorted(evidence, key=lambda cross: -evidence[cross]):
            if evidence[cross] < np.log(_ENOUGH * len(evidence)) or len(found) == _MOST_FOUND:
                break
            crossed, of_attributes = self.term(cross), cross.kind == "attributes"
            if crossed.term.size <= room[of_attributes]:
                room[of_attributes] -= crossed.term.size
                found.append(crossed)
        return found

    def sides(self, cross: Cross) -> tuple[Term, Term]:
        first = self.visitors if cross.kind == "attributes" else self.features
        second = self.features if cross.kind == "features" else self.visitors
        return first[cross.first], second[cross.second]

    def term(self, cross: Cross) -> Crossed:
        first, second = self.sides(cross)
        levels = (first.levels[self.counts.arm] if cross.kind == "taste" else first.levels) * second.size
        levels, size = levels + second.levels, first.size * second.size
        if cross.kind == "attributes":
            return Crossed(cross, Term(levels, size, _ATTRIBUTE_PAIR_SPREAD, SELDOM), np.arange(size))
        occurs = np.bincount(levels, minlength=size) > 0
        prior = _OF_A_TASTE if cross.kind == "taste" else _OF_TWO_FEATURES
        term = Term((occurs.cumsum() - 1)[levels], int(occurs.sum()), prior, of_arms=second.of_arms)
        return Crossed(cross, term, np.flatnonzero(occurs))

    def _is_small(self, crosses: Sequence[Cross]) -> bool:
        # A factor's first two levels seldom occur.
        columns = sum(
            max(one.size - 2, 1) * max(other.size - 2, 1) for one, other in map(self.sides, crosses)
        )
        return columns <= _SMALL and len(crosses) <= _FEW

    def _of_features(
        self, fit: Regression, score: Floats, information: Floats
    ) -> Iterator[tuple[Cross, float]]:
        """An arm's own effects have taken up part of any cross, so the arm tells less than its data would."""
        arm, arms = self.counts.arm, self.counts.arms
        by_arm, weight = sum_by(arm, score, arms), sum_by(arm, information, arms)
        weight /= 1 + weight * fit.arm_spread**2
        for (first, one), (second, other) in combinations(enumerate(self.features), 2):
            levels = one.levels * other.size + other.levels
            yield (
                Cross("features", first, second),
                log_bayes_factor(sum_by(levels, by_arm), sum_by(levels, weight)),
            )
        has_own = (fit.group < fit.group.max())[:, None]
        marks = [np.eye(feature.size)[:, feature.levels] for feature in self.features]
        for second, term in enumerate(self.visitors):
            scores, weights = (
                table(arm, term.levels, each, (arms, term.size)) for each in (score, information)
            )
            weights /= 1 + weights * has_own * fit.own_spreads[term] ** 2
            for first, has in enumerate(marks):
                yield Cross("taste", first, second), log_bayes_factor(has @ scores, has @ weights)

    def _of_attributes(
        self, fit: Regression, score: Floats, information: Floats
    ) -> Iterator[tuple[Cross, float]]:
        group = np.minimum(fit.group, _JUDGED_ARMS)[self.counts.arm]
        for first, second in combinations(self.attributes, 2):
            one, other = self.visitors[first], self.visitors[second]
            if one.size * other.size <= _ROOM_FOR_ATTRIBUTES:
                levels = (group * one.size + one.levels) * other.size + other.levels
                evidence = log_bayes_factor(sum_by(levels, score), sum_by(levels, information))
                yield Cross("attributes", first, second), evidence
