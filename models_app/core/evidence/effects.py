"""How a visitor's attributes, eligible offers and slot change the arms' rates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.attributes import Factor
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.regression import Regression, Term, regress

# How far levels are expected to move all arms' log-odds.
ATTRIBUTE_SPREAD, _STRATUM_SPREAD, _ERA_SPREAD = 0.4, 1.5, 1.0
_MOST_LEVELS, _MOST_STRATA, _ERAS = 256, 64, 5
_SAMPLE = 2000


@dataclass(frozen=True)
class Effects:
    """Log-odds against the average decision. Columns are the factors' levels, side by side."""

    factors: tuple[Factor, ...]
    matters: Floats  # by factor: the chance that it changes the arms at all
    group: Indices  # each arm's row in the next three
    offsets: Floats
    covariance: Floats
    centres: Floats  # where the arm's own data lie. The further a visitor is from there, the less is known.
    strata: Floats  # the common eligible sets, sorted
    stratum_offsets: Floats  # and last, that of all others
    stratum_shares: Floats
    doubt: Floats  # by stratum and group: the variance that comes of comparing it across strata
    slot_offsets: Floats  # by slot

    def columns(self, codes: Floats) -> Indices:
        """Visitors' columns, from their encoded attributes. Both have a row for each factor."""
        columns, first = np.empty(codes.shape, dtype=np.intp), 0
        for row, factor in enumerate(self.factors):
            columns[row] = first + factor.levels(codes[row])
            first += factor.size
        return columns

    def of_visitors(self, columns: Indices) -> tuple[Floats, Floats]:
        """The offsets and their variances, by visitor and group."""
        chosen = np.zeros((columns.shape[1], self.offsets.shape[1]))
        chosen[np.arange(len(chosen)), columns] = 1
        apart = chosen - self.centres[:, None]
        return chosen @ self.offsets.T, ((apart @ self.covariance) * apart).sum(axis=2).T

    def doubt_in(self, stratum: float) -> Floats | None:
        """By group. None for an eligible set that is not among the common ones."""
        place = self.strata.searchsorted(stratum)
        return self.doubt[place] if place < len(self.strata) and self.strata[place] == stratum else None


@dataclass(frozen=True)
class Fitted:
    """Effects, with what they say of the cells that they were learned from."""

    effects: Effects
    odds: Floats  # each cell's log-odds, had it been the average decision
    offsets: Floats  # and what its visitor added to those
    sample: Floats  # some recent decisions' offsets, by decision and group

    def average(self, odds: Floats) -> Floats:
        """The log-odds to add to arms', for their mean rate over all visitors."""
        arms = np.argsort(self.effects.group)[: self.sample.shape[1]]  # one arm of each group
        rate = np.clip(expit(odds[arms] + self.sample[:, : len(arms)]).mean(axis=0), 1e-12, 1 - 1e-12)
        return (np.log(rate / (1 - rate)) - odds[arms])[self.effects.group]


def differ(cells: Cells) -> bool:
    """Whether there is anything to tell decisions apart by."""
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
        doubt=_doubt(fit, of_strata),
        slot_offsets=effects[0, of_slots],
    )
    offsets = effects[fit.group[arm], columns].sum(axis=0)
    return Fitted(found, fit.odds - offsets, offsets, effects.T[columns[:, sample]].sum(axis=0))


def recent_sample(cells: Cells) -> Indices:
    """The cells of decisions spread evenly over the newer half."""
    so_far = cells.pulls.cumsum()
    return so_far.searchsorted(np.linspace(0.5, 1, _SAMPLE, endpoint=False) * so_far[-1])


def eras(cells: Cells) -> Term:
    """Time is in a regression only so that its changes are not put down to the others."""
    so_far = cells.pulls.cumsum()
    era = so_far[cells.time.searchsorted(cells.time)] * _ERAS / (so_far[-1] + 1)
    return Term(era.astype(np.intp), _ERAS, _ERA_SPREAD, True)


def _common_strata(cells: Cells) -> tuple[Floats, Indices]:
    strata, stratum = np.unique(cells.stratum, return_inverse=True)
    common = np.sort(np.argsort(-np.bincount(stratum, cells.pulls), kind="stable")[:_MOST_STRATA])
    level = np.full(len(strata), len(common))
    level[common] = np.arange(len(common))
    return strata[common], level[stratum]


def _doubt(fit: Regression, strata: slice) -> Floats:
    """An arm whose data come from other strata is known here only as well as the strata's levels are."""
    covariance, centres = np.linalg.inv(fit.shared_precision[strata, strata]), fit.centres[:, strata]
    leaning = centres @ covariance
    variance = np.diag(covariance)[:, None] - 2 * leaning.T + (leaning * centres).sum(axis=1)
    # What all arms share does not blur their differences.
    return variance - variance.min(axis=1, keepdims=True)
