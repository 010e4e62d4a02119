"""Sets up the regression's terms for a model's cells, and reads its `Effects` out of the result."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices
from models_app.core.evidence.attributes import Factor
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.crosses import Crossed, Crossing
from models_app.core.evidence.effects import Effects
from models_app.core.evidence.feature_fit import FeatureFit
from models_app.core.evidence.features import OfferFeatures, Pair
from models_app.core.evidence.regression import Counts, Regression, Term, regress
from models_app.core.evidence.scale import Scale
from models_app.core.evidence.spreads import SELDOM, around

# Prior standard deviations, in log-odds, of a level's effect on all arms alike.
ATTRIBUTE_SPREAD, _STRATUM_SPREAD, _ERA_SPREAD = 0.4, 1.5, 1.0
#: Where offers come and go, each stretch of time is an eligible set. The data then say how far sets differ.
_MANY_STRATA, _OF_MANY_STRATA = 8, around(0.4, none=0.3)
#: How far offers differ by all their features together, and beyond those.
_FEATURES_SPREAD, _BEYOND_FEATURES = 0.45, around(0.2, none=0)
_TELLS_NOTHING = 0.2  # the chance beforehand, for each feature
#: The attributes share this many categories, and this many eligible sets have a level of their own.
_MOST_LEVELS, _MOST_STRATA, _ERAS = 256, 64, 5
_SAMPLE, _MOST_SAMPLED = 2000, 500_000


@dataclass(frozen=True)
class Fitted:
    """`Effects`, with their fitted values for the cells that they were learned from."""

    effects: Effects
    odds: Floats  # each cell's log-odds, had it been the average decision
    offsets: Floats  # each cell's log-odds offset for its attributes, eligible set and slot
    drift: Floats  # is in `offsets` too: what the cell's features were worth then, beyond now
    sample: Floats  # some recent decisions' offsets, by decision and group, without tastes
    sample_columns: Indices  # the columns of their visitors
    arm_spread: float  # of the arms' log-odds, around what their features predict

    def sampled(self, arms: Indices, every: int = 1) -> Floats:
        """The sample's offsets by decision and arm."""
        offsets, features = self.sample[::every, self.effects.group[arms]], self.effects.features
        if features is None or features.tastes is None:
            return offsets
        chosen = self.effects.marks(self.sample_columns[:, ::every])
        return offsets + features.of_visitors(chosen, features.levels[:, arms])[0]

    def average(self, odds: Floats) -> Floats:
        """What to add to each arm's log-odds to get its mean rate over the recent mix of visitors."""
        offsets = self.sampled(np.arange(len(odds)), every=1 + _SAMPLE * len(odds) // _MOST_SAMPLED)
        rate = np.clip(expit(odds + offsets).mean(axis=0), 1e-12, 1 - 1e-12)
        return np.log(rate / (1 - rate)) - odds


def differ(cells: Cells) -> bool:
    """Whether the cells have attributes, or vary in eligible set or slot, and so need a regression."""
    return bool(len(cells) and (cells.names or np.ptp(cells.stratum) or np.ptp(cells.slot)))


def learn_effects(cells: Cells, counts: Counts, offers: OfferFeatures, arms: int, scale: Scale) -> Fitted:
    """The result is for the first `arms` of `counts`. Later ones only teach what features are worth."""
    most = int(np.clip(_MOST_LEVELS // max(len(cells.names), 1), 12, 64))
    factors = tuple(
        Factor.learn(name, codes, cells.pulls, cells.customers, most)
        for name, codes in zip(cells.names, cells.attributes, strict=True)
    )
    attributes = [
        Term(factor.levels(codes), factor.size, ATTRIBUTE_SPREAD, SELDOM)
        for factor, codes in zip(factors, cells.attributes, strict=True)
    ]
    (strata, stratum), slot, time = _common_strata(cells), cells.slot.astype(np.intp), eras(cells)
    places = [
        Term(stratum, len(strata) + 1, _OF_MANY_STRATA if len(strata) >= _MANY_STRATA else _STRATUM_SPREAD),
        Term(slot, slot.max() + 1, _STRATUM_SPREAD),
    ]
    described = offers.factors()
    prior = around(_FEATURES_SPREAD / np.sqrt(max(len(described), 1)), none=_TELLS_NOTHING)
    features = [
        Term(levels, factor.size, prior, of_arms=True)
        for factor, levels in zip(described, offers.levels(described), strict=True)
    ]
    crossing = Crossing(counts, features, [*attributes, time])
    fit, crossed = _regress(crossing, places)
    paired = [each for each in crossed if each.cross.kind == "attributes"]
    personal = [*attributes, *(each.term for each in paired)]
    effects, shares, offsets = fit.effects.copy(), [], np.zeros(len(cells))
    sample, group = recent_sample(cells), fit.group[counts.arm]
    sampled = np.zeros((len(sample), len(effects)))
    for term in (*personal, *places):
        shares.append(np.bincount(term.levels, cells.pulls, term.size) / cells.pulls.sum())
        own = effects[:, fit.columns[term]]
        own -= (own @ shares[-1])[:, None]
        offsets += own[group, term.levels]
        sampled += own.T[term.levels[sample]]
    at, of_strata = slice(1, 1 + sum(term.size for term in personal)), fit.columns[places[0]]
    of_features, drift = None, np.zeros(len(cells))
    if features:
        visitors = [*shares[: len(attributes)], np.eye(time.size)[time.levels[-1]]]
        learned = FeatureFit(
            fit, crossing, described, [each for each in crossed if each.cross.kind != "attributes"], visitors
        )
        of_features, (tastes, drift) = learned.effects(at.stop - 1, arms, scale), learned.cell_offsets()
        offsets += tastes + drift
    found = Effects(
        factors=factors,
        matters=np.array([fit.matters[term] for term in personal]),
        group=fit.group[:arms],
        offsets=effects[:, at],
        covariance=fit.covariance[:, at, at],
        centres=fit.centres[:, at],
        strata=strata,
        stratum_offsets=effects[0, of_strata],
        stratum_shares=shares[-2],
        doubt=_stratum_variances(fit, of_strata),
        slot_offsets=effects[0, fit.columns[places[1]]],
        pairs=tuple(Pair(factors[each.cross.first].name, factors[each.cross.second].name) for each in paired),
        features=of_features,
    )
    return Fitted(
        found,
        fit.odds - offsets,
        offsets,
        drift,
        sampled,
        found.columns(cells.attributes[:, sample]),
        fit.arm_spread,
    )


def _regress(crossing: Crossing, places: list[Term]) -> tuple[Regression, list[Crossed]]:
    """Fits the main terms, and again if that shows more crosses. Also returns the crosses."""
    arm_prior, crossed = _BEYOND_FEATURES if crossing.features else None, crossing.small()
    terms = [*crossing.visitors, *places, *crossing.features, *(each.term for each in crossed)]
    fit = regress(crossing.counts, terms, arm_prior=arm_prior)
    if found := crossing.found(fit, crossed):
        # Pairs of attributes go next to the attributes, so that a visitor's columns are side by side.
        after = len(crossing.attributes)
        terms[after:after] = [each.term for each in found]
        fit = regress(crossing.counts, terms, arm_prior=arm_prior, start=fit.odds)
    return fit, crossed + found


def recent_sample(cells: Cells) -> Indices:
    """Cell indices of an evenly spaced sample of the newer half of the decisions."""
    so_far = cells.pulls.cumsum()
    return so_far.searchsorted(np.linspace(0.5, 1, _SAMPLE, endpoint=False) * so_far[-1])


def eras(cells: Cells) -> Term:
    """A regression term for time, in equal shares of traffic, so that drift is not blamed on attributes."""
    so_far = cells.pulls.cumsum()
    era = so_far[cells.time.searchsorted(cells.time)] * _ERAS / (so_far[-1] + 1)
    return Term(era.astype(np.intp), _ERAS, _ERA_SPREAD, SELDOM)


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
