"""How a visitor's attributes, eligible offers and slot change the arms' rates."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.attributes import Factor
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.regression import Regression, Term, regress

# Prior standard deviations, in log-odds, of a level's effect on all arms alike.
ATTRIBUTE_SPREAD, _STRATUM_SPREAD, _ERA_SPREAD = 0.4, 1.5, 1.0
_MOST_LEVELS, _MOST_STRATA, _ERAS = 256, 64, 5
_SAMPLE = 2000


@dataclass(frozen=True)
class Effects:
    """Fitted log-odds offsets from the average decision. Each level of each factor has a column.

    A stratum is a set of eligible arms. A group is an arm, or all the small ones: see `Regression`.
    """

    factors: tuple[Factor, ...]
    matters: Floats  # by factor: the probability that it affects arms differently
    group: Indices  # each arm's row in `offsets`, `covariance` and `centres`
    offsets: Floats
    covariance: Floats
    centres: Floats  # each group's mean visitor; the variance grows with a visitor's distance from it
    strata: Floats  # the common eligible sets, sorted
    stratum_offsets: Floats  # by stratum, with a last entry for all uncommon ones
    stratum_shares: Floats
    doubt: Floats  # by stratum and group: extra variance from using data of other strata (a stored name)
    slot_offsets: Floats  # by slot

    def columns(self, codes: Floats) -> Indices:
        """The column of each visitor's level, from encoded attributes. Both arrays are factors × visitors."""
        columns, first = np.empty(codes.shape, dtype=np.intp), 0
        for row, factor in enumerate(self.factors):
            columns[row] = first + factor.levels(codes[row])
            first += factor.size
        return columns

    def only(self, names: Collection[str]) -> "Effects":
        """The effects for visitors who are taken as average in every attribute but these."""
        kept = np.array([factor.name in names for factor in self.factors], dtype=bool)
        columns = np.repeat(kept, [factor.size for factor in self.factors])
        return replace(
            self,
            factors=tuple(compress(self.factors, kept)),
            matters=self.matters[kept],
            offsets=self.offsets[:, columns],
            covariance=self.covariance[:, columns][:, :, columns],
            centres=self.centres[:, columns],
        )

    def of_visitors(self, columns: Indices) -> tuple[Floats, Floats]:
        """Log-odds offsets and their variances, by visitor and group, for the result of `columns`."""
        chosen = np.zeros((columns.shape[1], self.offsets.shape[1]))
        chosen[np.arange(len(chosen)), columns] = 1
        apart = chosen - self.centres[:, None]
        return chosen @ self.offsets.T, ((apart @ self.covariance) * apart).sum(axis=2).T

    def stratum_variance(self, stratum: float) -> Floats | None:
        """Each group's extra variance in this eligible set, or None if the set is not a common one."""
        index = self.strata.searchsorted(stratum)
        return self.doubt[index] if index < len(self.strata) and self.strata[index] == stratum else None


@dataclass(frozen=True)
class Fitted:
    """`Effects`, with their fitted values for the cells that they were learned from."""

    effects: Effects
    odds: Floats  # each cell's log-odds, had it been the average decision
    offsets: Floats  # each cell's log-odds offset for its attributes, eligible set and slot
    sample: Floats  # some recent decisions' offsets, by decision and group

    def average(self, odds: Floats) -> Floats:
        """What to add to each arm's log-odds to get its mean rate over the recent mix of visitors."""
        arms = np.argsort(self.effects.group)[: self.sample.shape[1]]  # one arm of each group
        rate = np.clip(expit(odds[arms] + self.sample[:, : len(arms)]).mean(axis=0), 1e-12, 1 - 1e-12)
        return (np.log(rate / (1 - rate)) - odds[arms])[self.effects.group]


def differ(cells: Cells) -> bool:
    """Whether the cells have attributes, or vary in eligible set or slot, and so need a regression."""
    return bool(len(cells) and (cells.names or np.ptp(cells.stratum) or np.ptp(cells.slot)))


def learn_effects(cells: Cells, arm: Indices, arms: int, trials: Floats, successes: Floats) -> Fitted:
    most = int(np.clip(_MOST_LEVELS // max(len(cells.names), 1), 12, 64))
    factors = tuple(
        Factor.learn(name, codes, cells.pulls, cells.customers, most)
        for name, codes in zip(cells.names, cells.attributes, strict=True)
    )
    strata, stratum = _common_strata(cells)
    slot, so_far = cells.slot.astype(np.intp), cells.pulls.cumsum()
    terms = [
        *(
            Term(factor.levels(codes), factor.size, ATTRIBUTE_SPREAD, True)
            for factor, codes in zip(factors, cells.attributes, strict=True)
        ),
        Term(stratum, len(strata) + 1, _STRATUM_SPREAD, False),
        Term(slot, slot.max() + 1, _STRATUM_SPREAD, False),
        eras(cells),
    ]
    fit = regress(arm, arms, trials, successes, terms)
    effects, shares = fit.effects.copy(), []
    for term, at in zip(terms, fit.columns, strict=True):
        shares.append(np.bincount(term.levels, cells.pulls, term.size) / so_far[-1])
        effects[:, at] -= (effects[:, at] @ shares[-1])[:, None]
    columns = np.array([at.start + term.levels for term, at in zip(terms[:-1], fit.columns, strict=False)])
    sample = recent_sample(cells)
    *_, of_strata, of_slots, _ = fit.columns
    personal = slice(1, of_strata.start)
    found = Effects(
        factors=factors,
        matters=fit.matters[: len(factors)],
        group=fit.group,
        offsets=effects[:, personal],
        covariance=fit.covariance[:, personal, personal],
        centres=fit.centres[:, personal],
        strata=strata,
        stratum_offsets=effects[0, of_strata],
        stratum_shares=shares[-3],
        doubt=_stratum_variances(fit, of_strata),
        slot_offsets=effects[0, of_slots],
    )
    offsets = effects[fit.group[arm], columns].sum(axis=0)
    return Fitted(found, fit.odds - offsets, offsets, effects.T[columns[:, sample]].sum(axis=0))


def recent_sample(cells: Cells) -> Indices:
    """Cell indices of an evenly spaced sample of the newer half of the decisions."""
    so_far = cells.pulls.cumsum()
    return so_far.searchsorted(np.linspace(0.5, 1, _SAMPLE, endpoint=False) * so_far[-1])


def eras(cells: Cells) -> Term:
    """A regression term for time, in equal shares of traffic, so that drift is not blamed on attributes."""
    so_far = cells.pulls.cumsum()
    era = so_far[cells.time.searchsorted(cells.time)] * _ERAS / (so_far[-1] + 1)
    return Term(era.astype(np.intp), _ERAS, _ERA_SPREAD, True)


def _common_strata(cells: Cells) -> tuple[Floats, Indices]:
    strata, stratum = np.unique(cells.stratum, return_inverse=True)
    common = np.sort(np.argsort(-np.bincount(stratum, cells.pulls), kind="stable")[:_MOST_STRATA])
    level = np.full(len(strata), len(common))
    level[common] = np.arange(len(common))
    return strata[common], level[stratum]


def _stratum_variances(fit: Regression, strata: slice) -> Floats:
    """By stratum and group, the variance added because the group's data came from other strata."""
    covariance, centres = np.linalg.inv(fit.shared_precision[strata, strata]), fit.centres[:, strata]
    leaning = centres @ covariance
    variance = np.diag(covariance)[:, None] - 2 * leaning.T + (leaning * centres).sum(axis=1)
    # Variance that all arms share does not affect their differences, so subtract it.
    return variance - variance.min(axis=1, keepdims=True)
