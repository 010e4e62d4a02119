"""Reads what the features are worth out of a fitted regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.attributes import Factor
from models_app.core.evidence.crosses import Crossed, Crossing
from models_app.core.evidence.features import FeatureEffects, Pair, Tastes, Worth, columns_of
from models_app.core.evidence.regression import Regression
from models_app.core.evidence.scale import Scale
from models_app.core.inference.intervals import Z95

#: Choosing gains from shrinking a doubtful feature away, but its intervals would then be too narrow. So they
#: are worked out as if its spread were at least this.
_LEAST_SPREAD = 0.5
_MOST_AVERAGED = 1000


@dataclass(frozen=True)
class FeatureFit:
    """A regression with a term for each of these `factors`, and their `crossed` terms.

    `visitors` has the shares of the levels of each of the visitors' terms that make up the average visitor.
    """

    fit: Regression
    crossing: Crossing
    factors: tuple[Factor, ...]
    crossed: Sequence[Crossed]
    visitors: Sequence[Floats]

    @cached_property
    def levels(self) -> Indices:
        return np.array([term.levels for term in self.crossing.features])

    @cached_property
    def main(self) -> list[slice]:
        return [self.fit.columns[term] for term in self.crossing.features]

    def _rows(self, factor: int) -> slice:
        first = sum(each.size for each in self.factors[:factor])
        return slice(first, first + self.factors[factor].size)

    def _tables(self, crossed: Crossed) -> tuple[Floats, Floats]:
        """A cross's offsets and their variances, by the levels of its two sides."""
        (first, second), at = self.crossing.sides(crossed.cross), self.fit.columns[crossed.term]
        offsets, variances = np.zeros((2, first.size * second.size))
        offsets[crossed.combinations] = self.fit.effects[-1, at]
        variances[:] = self._variances[at].max()  # a combination that never occurred is known least
        variances[crossed.combinations] = self._variances[at]
        return offsets.reshape(first.size, -1), variances.reshape(first.size, -1)

    @cached_property
    def _variances(self) -> Floats:
        """Each column's variance given the others. Much of its marginal one cancels within an offer."""
        return 1 / np.diag(self.fit.shared_precision)

    def cell_offsets(self) -> Floats:
        """Two rows: what tastes add to each cell beyond the average visitor's, and what its time adds."""
        offsets, arm = np.zeros((2, len(self.fit.odds))), self.crossing.counts.arm
        for crossed in self.crossed:
            if crossed.cross.kind == "taste":
                feature, visitor = self.crossing.sides(crossed.cross)
                table, _ = self._tables(crossed)
                table -= (table @ self.visitors[crossed.cross.second])[:, None]
                is_time = crossed.cross.second not in self.crossing.attributes
                offsets[int(is_time)] += table[feature.levels[arm], visitor.levels]
        return offsets

    def effects(self, personal: int, arms: int, scale: Scale) -> FeatureEffects:
        """For the first `arms`. A visitor has `personal` columns, which follow the intercept."""
        offsets = [np.concatenate([self.fit.effects[-1, at] for at in self.main])]
        variances = [np.concatenate([self._variances[at] for at in self.main])]
        pairs, tastes = [], np.zeros((3, len(offsets[0]), personal))
        for crossed in self.crossed:
            (kind, first, second), (table, variance) = crossed.cross, self._tables(crossed)
            if kind == "features":
                pairs.append(Pair(self.factors[first].name, self.factors[second].name))
                offsets.append(table.ravel())
                variances.append(variance.ravel())
                continue
            average = table @ self.visitors[second]
            offsets[0][self._rows(first)] += average
            if second in self.crossing.attributes:
                block = (
                    table - average[:, None],
                    variance,
                    np.full(table.shape, self.fit.matters[crossed.term]),
                )
                at = self.fit.columns[self.crossing.visitors[second]]
                tastes[:, self._rows(first), at.start - 1 : at.stop - 1] = block
        by_column = np.concatenate(offsets)
        # Offsets count from the average decision's, as the tracker's level does.
        by_arm = by_column[columns_of(self.factors, pairs, self.levels)].sum(axis=0)
        counts = self.crossing.counts
        usual = np.average(by_arm[counts.arm], weights=counts.trials)
        by_column[self._rows(0)] -= usual
        odds = np.average(self.fit.odds, weights=counts.trials) - usual + by_arm
        return FeatureEffects(
            factors=self.factors,
            pairs=tuple(pairs),
            levels=self.levels[:, :arms],
            offsets=by_column,
            variances=np.concatenate(variances),
            tastes=Tastes(*tastes) if tastes.any() else None,
            worth=self._worth(odds, scale),
        )

    def _worth(self, odds: Floats, scale: Scale) -> Worth:
        """Each value against the others of its feature, with all else as it is among offers and visitors.

        `odds` has each arm's log-odds by its features. Values are averaged over the offers that have any.
        """
        described = np.flatnonzero(self.levels.any(axis=0))
        levels = self.levels[:, described]
        shares = [
            np.bincount(row, minlength=each.size) / len(row)
            for row, each in zip(levels, self.factors, strict=True)
        ]
        weights, sample = self._weights(shares), slice(None, None, 1 + len(described) // _MOST_AVERAGED)
        odds, effects = odds[described], np.zeros((3, len(weights)))
        for factor, share in enumerate(shares):
            own = weights[self._rows(factor)]
            without = (odds - (own @ self.fit.effects[-1])[levels[factor]])[sample, None]
            mean, covariance = self.fit.loosened(self.crossing.features[factor], _LEAST_SPREAD)
            values = (own - share @ own) @ mean + share @ own @ self.fit.effects[-1]
            rates = expit(without + values).mean(axis=0)
            # The mean that values are compared with is uncertain too, and moves most with the best of them.
            slope = share * rates * (1 - rates) + 1e-200
            apart = own - slope / slope.sum() @ own
            margin = Z95 * np.sqrt(np.maximum(((apart @ covariance) * apart).sum(axis=1), 0))
            bounds = [expit(without + values + side * margin).mean(axis=0) for side in (0, -1, 1)]
            effects[:, self._rows(factor)] = np.array(bounds) - share @ rates
        return Worth((scale.low + scale.span * expit(odds).mean()).item(), *(scale.span * effects))

    def _weights(self, shares: Sequence[Floats]) -> Floats:
        """By value and column: how the value's effect adds up from its own and its crosses' averages."""
        weights = np.zeros((sum(each.size for each in self.factors), len(self._variances)))
        for factor, at in enumerate(self.main):
            weights[self._rows(factor), at] = np.eye(at.stop - at.start)
        for crossed in self.crossed:
            (kind, first, second), at = crossed.cross, self.fit.columns[crossed.term]
            one, other = np.divmod(crossed.combinations, self.crossing.sides(crossed.cross)[1].size)
            columns, theirs = np.arange(at.start, at.stop), shares if kind == "features" else self.visitors
            weights[self._rows(first).start + one, columns] = theirs[second][other]
            if kind == "features":
                weights[self._rows(second).start + other, columns] = shares[first][one]
        return weights
