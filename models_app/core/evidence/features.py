"""Offers' features as levels for the regression, and what a fit has learned of them for scoring."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.attributes import EVERYONE, MISSING, Factor, as_numbers, encode

_MOST_NAMES, _MOST_LEVELS, _MOST_VALUES = 32, 256, 256
#: `Factor.learn` goes by decisions. An offer counts as this many, which sets how many ranges numbers get.
_OFFER_WEIGHT = 50.0
#: Among more values than this, one that a single offer has is a name of that offer, and no category.
_FEW_VALUES = 16


class OfferFeatures(NamedTuple):
    """Encoded features, with a row for each name and a column for each offer."""

    names: tuple[str, ...]
    codes: Floats

    @classmethod
    def read(cls, texts: Sequence[str], names: Sequence[str] | None = None) -> "OfferFeatures":
        """From each offer's JSON object, or blank. Without `names`, it keeps those that most offers have."""
        offers = list(map(_encoded, texts))
        if names is None:
            counts = Counter(name for offer in offers for name in offer)
            names = [name for name, _ in counts.most_common(_MOST_NAMES)]
        codes = [[offer.get(name, MISSING) for offer in offers] for name in names]
        return cls(tuple(names), np.array(codes).reshape(len(names), len(offers)))

    def factors(self) -> tuple[Factor, ...]:
        """The levels of each feature in which offers differ. The largest features give way to fit a limit."""
        factors = [_factor(name, codes, _MOST_VALUES) for name, codes in zip(*self, strict=True)]
        sizes, caps = np.array([factor.size - 2 for factor in factors]), np.arange(_MOST_VALUES + 1)
        most = int(caps[np.minimum.outer(caps, sizes).sum(axis=1) <= _MOST_LEVELS].max())
        factors = [
            factor if size <= most else _factor(factor.name, codes, most)
            for factor, size, codes in zip(factors, sizes, self.codes, strict=True)
        ]
        return tuple(
            each for each, codes in zip(factors, self.codes, strict=True) if np.ptp(each.levels(codes))
        )

    def levels(self, factors: Sequence[Factor]) -> Indices:
        """By factor and offer."""
        return np.array([factor.levels(self.codes[self.names.index(factor.name)]) for factor in factors])


@lru_cache(maxsize=4096)
def _encoded(text: str) -> dict[str, float]:
    return {name: encode(value) for name, value in json.loads(text or "{}").items()}


def _factor(name: str, codes: Floats, most: int) -> Factor:
    factor = Factor.learn(
        name, codes, np.full(len(codes), _OFFER_WEIGHT), np.full(len(codes), EVERYONE), most
    )
    if len(np.unique(as_numbers(codes))) <= _FEW_VALUES:
        return factor
    offers = np.bincount(factor.levels(codes), minlength=factor.size)[2 : 2 + len(factor.categories)]
    return replace(factor, categories=factor.categories[offers > 1])


@dataclass(frozen=True)
class Pair:
    """Two factors, by name, whose combinations have effects of their own. Its levels are row-major."""

    first: str
    second: str


def columns_of(factors: Sequence[Factor], pairs: Sequence[Pair], levels: Indices) -> Indices:
    """The column of each level, with a row for each factor and then for each pair."""
    columns, first = np.empty((len(factors) + len(pairs), levels.shape[1]), dtype=np.intp), 0
    row_of = {}
    for row, factor in enumerate(factors):
        columns[row], row_of[factor.name] = first + levels[row], row
        first += factor.size
    for row, pair in enumerate(pairs, len(factors)):
        one, other = row_of[pair.first], row_of[pair.second]
        columns[row] = first + levels[one] * factors[other].size + levels[other]
        first += factors[one].size * factors[other].size
    return columns


@dataclass(frozen=True)
class Worth:
    """By column of a feature's level: how far offers with that value earn above `mean`, with a 95% interval.

    All are in the unit of the reward.
    """

    mean: float
    effect: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Tastes:
    """Log-odds offsets by column of a feature's level and column of a visitor's: who prefers which value."""

    offsets: Floats
    variances: Floats
    matters: Floats  # by the same columns: the probability that the feature and the attribute interact

    def only(self, columns: Mask) -> "Tastes":
        return Tastes(self.offsets[:, columns], self.variances[:, columns], self.matters[:, columns])


@dataclass(frozen=True)
class FeatureEffects:
    """What features add to an offer's log-odds. Each level of each factor and pair has a column."""

    factors: tuple[Factor, ...]
    pairs: tuple[Pair, ...]
    levels: Indices  # by factor and arm of the fit
    offsets: Floats
    variances: Floats
    tastes: Tastes | None
    worth: Worth

    def levels_of(self, texts: Sequence[str]) -> Indices:
        """For offers that the fit has not seen."""
        return OfferFeatures.read(texts, [factor.name for factor in self.factors]).levels(self.factors)

    def of_offers(self, levels: Indices) -> tuple[Floats, Floats]:
        """Each offer's log-odds offset for the average visitor, and its variance."""
        columns = columns_of(self.factors, self.pairs, levels)
        return self.offsets[columns].sum(axis=0), self.variances[columns].sum(axis=0)

    def of_visitors(self, chosen: Floats, levels: Indices) -> tuple[Floats, Floats]:
        """By visitor and offer, what tastes add to `of_offers`. `chosen` marks each visitor's columns."""
        assert self.tastes is not None
        has = np.zeros((len(self.tastes.offsets), levels.shape[1]))
        has[columns_of(self.factors, (), levels), np.arange(levels.shape[1])] = 1
        return chosen @ self.tastes.offsets.T @ has, chosen @ self.tastes.variances.T @ has
