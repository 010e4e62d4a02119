"""Which attributes change the best arm, whether or not the model is personalised by them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.attributes import MISSING, Factor, is_shared
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.effect_fit import ATTRIBUTE_SPREAD, eras, recent_sample
from models_app.core.evidence.fitting import Prepared, fit_prepared
from models_app.core.evidence.regression import Counts, Term, regress
from models_app.core.evidence.spreads import SELDOM
from models_app.core.evidence.sums import sum_by, table
from models_app.core.evidence.trials import Records

_MOST_ARMS, _MOST_VALUES = 12, 24
_WORTH_SHOWING = 0.8
#: A split is clear if it gains `_LEAST_GAIN`, and at some level another arm leads the overall best by
#: `_CLEAR_GAP` standard errors. An attribute that is not personalised must also be `_SURE` to matter.
_SURE, _CLEAR_GAP, _LEAST_GAIN = 0.97, 2.5, 0.01
_LARGE_GAIN = 0.2


@dataclass(frozen=True)
class Split:
    """How the most served arms do at each level of an attribute, or of a pair of them (row-major).

    Levels without traffic have share 0.
    """

    factors: tuple[Factor, ...]
    personalized: bool
    matters: float  # the probability that the attribute affects arms differently
    arms: Indices
    shares: Floats
    estimates: Floats  # by level and arm, in the unit of the reward
    gain: float  # the relative gain from serving each level its best arm, over one arm for all
    clear: bool  # whether some level clearly does better with an arm other than the overall best

    @property
    def name(self) -> str:
        return " × ".join(factor.name for factor in self.factors)


class _Candidate(NamedTuple):
    factors: tuple[Factor, ...]
    levels: Indices  # by cell
    matters: float | None  # None if the fit does not have it


def names_seen(visitors: Cells) -> list[str]:
    """The attribute names sent by several customers. A rarer name might identify its sender."""
    sent = (visitors.attributes != MISSING).astype(np.intp)
    shared = (is_shared(row, visitors.customers, 2)[1] for row in sent)
    return sorted(name for name, is_common in zip(visitors.names, shared, strict=True) if is_common)


def find_splits(records: Records, active: Mask) -> list[Split]:
    """A `Split` for each personalised attribute or pair, and any other that matters, by gain.

    The other attributes are tested one at a time, after adjusting for the personalised ones.
    """
    model = Prepared(records)
    (evidence,) = fit_prepared([model])
    if evidence is None or not len(model.cells) or active.sum() < 2:
        return []
    cells, sample, (trials, _) = model.cells, recent_sample(model.cells), model.alike
    served = sum_by(model.arm, cells.pulls, model.arms)[: len(active)]
    arms = np.argsort(np.where(active, -served, 1), kind="stable")[: min(active.sum(), _MOST_ARMS)]
    odds = np.tile(evidence.odds[arms], (len(sample), 1))
    if model.fitted:
        odds += model.fitted.sampled(arms)
    time, splits = eras(cells), []
    for factors, levels, matters in _candidates(model):
        size, is_own = int(np.prod([factor.size for factor in factors])), matters is not None
        shares, offsets = sum_by(levels, cells.pulls, size) / cells.pulls.sum(), np.zeros((size, len(arms)))
        if matters is None:
            if shares.max() == 1:
                continue
            by_arm, matters = _own_effects(model, Term(levels, size, ATTRIBUTE_SPREAD, SELDOM), time)
            offsets = by_arm[:, arms] - shares @ by_arm[:, arms]
        if not (is_own and len(factors) == 1) and matters < _WORTH_SHOWING:
            continue
        rates = _mean_rates(odds, offsets, levels[sample])
        weight = table(levels, model.arm, trials, (size, model.with_teachers))
        information = weight[:, arms] * rates * (1 - rates)
        estimates = evidence.scale.low + evidence.scale.span * rates
        overall = shares @ estimates
        gain = float((shares @ estimates.max(axis=1) - overall.max()) / max(abs(overall.max()), 1e-200))
        differs = _largest_lead(rates, information, int(overall.argmax())) > _CLEAR_GAP
        # A personalised model soon stops serving each level's worse arms, so their data may be too thin for
        # the test above. Accept a large and near-certain overall gain instead.
        differs |= is_own and matters > _SURE and gain > _LARGE_GAIN
        clear = bool(differs and gain > _LEAST_GAIN and (is_own or matters > _SURE))
        splits.append(Split(factors, is_own, float(matters), arms, shares, estimates, gain, clear))
    return sorted(splits, key=lambda split: -split.gain)


def _candidates(model: Prepared) -> Iterator[_Candidate]:
    cells, effects = model.every_attribute, model.fitted.effects if model.fitted else None
    own = {factor.name: at for at, factor in enumerate(effects.factors)} if effects else {}
    found = {}
    for name, codes in zip(cells.names, cells.attributes, strict=True):
        if effects and name in own:
            factor, matters = effects.factors[own[name]], effects.changes_the_best(own[name])
        else:
            factor, matters = Factor.learn(name, codes, cells.pulls, cells.customers, _MOST_VALUES), None
        found[name] = _Candidate((factor,), factor.levels(codes), matters)
    yield from found.values()
    for at, pair in enumerate(effects.pairs if effects else (), len(own)):
        assert effects is not None
        first, second = found[pair.first], found[pair.second]
        levels = first.levels * second.factors[0].size + second.levels
        yield _Candidate(first.factors + second.factors, levels, float(effects.matters[at]))


def _own_effects(model: Prepared, term: Term, time: Term) -> tuple[Floats, float]:
    """One attribute's log-odds by level and arm, and the chance that they differ by arm."""
    shape = (model.with_teachers, term.size, time.size)
    distinct, inverse = np.unique(
        np.ravel_multi_index((model.arm, term.levels, time.levels), shape), return_inverse=True
    )
    arm, levels, era = np.unravel_index(distinct, shape)
    trials, successes = (sum_by(inverse, counts) for counts in model.alike)
    term = replace(term, levels=levels)
    fit = regress(Counts(arm, model.with_teachers, trials, successes), [term, replace(time, levels=era)])
    return fit.effects[fit.group, fit.columns[term]].T, fit.matters[term]


def _mean_rates(odds: Floats, offsets: Floats, levels: Indices) -> Floats:
    """Mean rates by level and arm, over the level's sampled visitors, or all visitors if it has none."""
    return np.array(
        [
            expit((odds[levels == level] if level in levels else odds) + offset).mean(axis=0)
            for level, offset in enumerate(offsets)
        ]
    ).clip(1e-12, 1 - 1e-12)


def _largest_lead(rates: Floats, information: Floats, overall: int) -> float:
    """The most standard errors by which any arm beats the overall best at any level."""
    odds, variance = np.log(rates / (1 - rates)), 1 / (information + 1e-9)
    return float(((odds - odds[:, [overall]]) / np.sqrt(variance + variance[:, [overall]])).max())
