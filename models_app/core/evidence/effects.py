"""How a visitor's attributes, eligible offers and slot, and an offer's features, change the arms' rates."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.attributes import Factor
from models_app.core.evidence.features import FeatureEffects, Pair, columns_of


@dataclass(frozen=True)
class Effects:
    """Fitted log-odds offsets from the average decision. Each level of each factor and pair has a column.

    A stratum is a set of eligible arms. A group is an arm, or all the small ones: see `Regression`.
    """

    factors: tuple[Factor, ...]
    matters: Floats  # by factor and pair: the probability that it affects arms differently
    group: Indices  # each arm's row in `offsets`, `covariance` and `centres`
    offsets: Floats
    covariance: Floats
    centres: Floats  # each group's mean visitor; the variance grows with a visitor's distance from it
    strata: Floats  # the common eligible sets, sorted
    stratum_offsets: Floats  # by stratum, with a last entry for all uncommon ones
    stratum_shares: Floats
    doubt: Floats  # by stratum and group: extra variance from using data of other strata (a stored name)
    slot_offsets: Floats  # by slot
    pairs: tuple[Pair, ...]
    features: FeatureEffects | None

    def levels(self, codes: Floats) -> Indices:
        """Each visitor's level, from encoded attributes. Both arrays are factors × visitors."""
        levels = [factor.levels(row) for factor, row in zip(self.factors, codes, strict=True)]
        return np.array(levels, dtype=np.intp).reshape(codes.shape)

    def columns(self, codes: Floats) -> Indices:
        """Each visitor's columns, with a row for each factor and pair."""
        return columns_of(self.factors, self.pairs, self.levels(codes))

    def columns_at(self, factor: int) -> slice:
        first = sum(each.size for each in self.factors[:factor])
        return slice(first, first + self.factors[factor].size)

    def changes_the_best(self, factor: int) -> float:
        """The probability that an attribute affects arms differently, by themselves or by their features."""
        tastes = self.features.tastes if self.features else None
        return float(
            max(self.matters[factor], tastes.matters[:, self.columns_at(factor)].max() if tastes else 0)
        )

    def only(self, names: Collection[str]) -> "Effects":
        """The effects for visitors who are taken as average in every attribute but these."""
        size = {factor.name: factor.size for factor in self.factors}
        kept = [name in names for name in size] + [
            each.first in names and each.second in names for each in self.pairs
        ]
        sizes = [*size.values(), *(size[each.first] * size[each.second] for each in self.pairs)]
        columns, features = np.repeat(np.array(kept, dtype=bool), sizes), self.features
        if features and features.tastes:
            features = replace(features, tastes=features.tastes.only(columns))
        return replace(
            self,
            factors=tuple(compress(self.factors, kept)),
            pairs=tuple(compress(self.pairs, kept[len(size) :])),
            matters=self.matters[kept],
            offsets=self.offsets[:, columns],
            covariance=self.covariance[:, columns][:, :, columns],
            centres=self.centres[:, columns],
            features=features,
        )

    def marks(self, columns: Indices) -> Floats:
        """The result of `columns` as a row for each visitor, with a 1 in each of their columns."""
        chosen = np.zeros((columns.shape[1], self.offsets.shape[1]))
        chosen[np.arange(len(chosen)), columns] = 1
        return chosen

    def of_visitors(
        self, chosen: Floats, arms: Indices, offers: Indices | None = None
    ) -> tuple[Floats, Floats]:
        """Log-odds offsets and their variances, by visitor and arm, for the result of `marks`.

        `offers` has the levels of the arms' features, if some are not the fit's own.
        """
        apart, group = chosen - self.centres[:, None], self.group[arms]
        offsets = (chosen @ self.offsets.T)[:, group]
        variances = ((apart @ self.covariance) * apart).sum(axis=2).T[:, group]
        if self.features is None or self.features.tastes is None:
            return offsets, variances
        tastes = self.features.of_visitors(
            chosen, self.features.levels[:, arms] if offers is None else offers
        )
        return offsets + tastes[0], variances + tastes[1]

    def stratum_variance(self, stratum: float) -> Floats | None:
        """Each group's extra variance in this eligible set, or None if the set is not a common one."""
        index = self.strata.searchsorted(stratum)
        return self.doubt[index] if index < len(self.strata) and self.strata[index] == stratum else None
