"""Finds the visitor attributes that change which offer is best, and stores them beside the model's fit."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import pairwise, permutations, product
from typing import Any

from models_app.core import clock
from models_app.core.evidence.attributes import Factor, encode, label_of, number_label
from models_app.core.evidence.segments import Split, find_splits, names_seen
from models_app.core.wording import named
from models_app.learning.records import read_records
from models_app.learning.standings import ModelArms
from models_app.ledger.search import latest_attributes
from models_app.models import AlgorithmModel, Fit

_MOST_SHOWN, _MOST_PAIRS, _LONGEST_LABEL = 8, 24, 200
#: Periods hold no text, so a category's name is looked up in the newest decisions.
_LABELLING_DECISIONS = 5000
_STILL_SURE, _LASTING_GAIN = 0.97, 0.01
#: When offers go, a difference stays clear if the others keep this share of its gain.
_GAIN_KEPT = 0.5
#: The next search waits this many times as long as the last one took.
_REST = 10
_UNSEEN = "(not seen lately)"
#: The kind, label and code of a `SegmentValue`.
_Level = tuple[str, str, float | None]


@dataclass(frozen=True)
class SegmentValue:
    """The visitors who share a value of an attribute, and what each offer earns among them.

    `kind` is category, range, missing, other or pair. `code` is the hash by which periods know a category.
    """

    kind: str
    label: str
    share: float
    best_offer: str
    estimates: dict[str, float]
    code: float | None = None

    @property
    def lead(self) -> float:
        """How much more its best offer earns than its second best."""
        ranked = sorted(self.estimates.values())
        return ranked[-1] - ranked[-2]

    @property
    def columns(self) -> list[tuple[str, float]]:
        """The estimates in the order of `Segments.offers`."""
        return sorted(self.estimates.items())

    @property
    def name(self) -> str:
        return self.label or _UNSEEN


@dataclass(frozen=True)
class Segments:
    """How the offers do for each value of one attribute. `core.evidence.segments.Split` has the details."""

    attribute: str
    personalized: bool
    matters: float
    gain: float
    clear: bool
    values: list[SegmentValue]

    @property
    def is_pair(self) -> bool:
        return self.values[0].kind == "pair"

    def is_among(self, names: Collection[str]) -> bool:
        """Whether its attribute, or both of a pair, are among these."""
        pairs = (" × ".join(pair) for pair in permutations(names, 2))
        return self.attribute in (pairs if self.is_pair else names)

    @property
    def largest(self) -> list[SegmentValue]:
        """The values to show to people. A pair can have thousands, and the largest come first."""
        return self.values[:_MOST_PAIRS] if self.is_pair else self.values

    @property
    def offers(self) -> list[str]:
        """The ids of the offers that were compared, sorted."""
        return sorted(self.values[0].estimates)

    @property
    def best_offers(self) -> set[str]:
        return {value.best_offer for value in self.values}

    @property
    def example(self) -> str:
        """Words that name two values with different best offers, such as “a” for ‘phone’."""
        by_offer: dict[str, SegmentValue] = {}
        for value in sorted(self.values, key=lambda value: -value.share * value.lead):
            by_offer.setdefault(value.best_offer, value)
        return ", and ".join(
            f"{named(offer)} for ‘{value.name}’" for offer, value in list(by_offer.items())[:2]
        )

    def among(self, offers: Collection[str]) -> "Segments":
        """The same without any other offers. At least two of its own must remain."""
        if len(kept := [offer for offer in self.offers if offer in offers]) == len(self.offers):
            return self
        values = [
            replace(value, estimates=estimates, best_offer=max(kept, key=estimates.__getitem__))
            for value in self.values
            for estimates in [{offer: value.estimates[offer] for offer in kept}]
        ]
        one_for_all = max(sum(value.share * value.estimates[offer] for value in values) for offer in kept)
        each_its_own = sum(value.share * value.estimates[value.best_offer] for value in values)
        gain = (each_its_own - one_for_all) / max(abs(one_for_all), 1e-200)
        is_clear = self.clear and gain > max(_GAIN_KEPT * self.gain, _LASTING_GAIN)
        return replace(self, values=values, gain=gain, clear=is_clear)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Segments":
        return replace(cls(**stored), values=[SegmentValue(**value) for value in stored["values"]])


def update_segments(arms: ModelArms, *, at_once: bool = False) -> int | None:
    """Searches for segments again, if there is a new fit.

    The search is slow with many attributes, so it pauses between runs unless `at_once` is set. If that puts
    it off, this returns when the pause ends.
    """
    started = clock.now()
    fit = Fit.objects.filter(model=arms.model).defer("evidence").first()
    if not arms.rows or fit is None or fit.segmented_for == fit.fitted_at:
        return None
    if not at_once and started - fit.segmented_at < _REST * fit.segmenting_took:
        return fit.segmented_at + _REST * fit.segmenting_took
    records = read_records(arms, every_attribute=True)
    assert records.visitors is not None
    # Segments are about the reward, which says nothing of the best offer under an objective.
    is_wanted = records.visitors.names and not arms.model.settings.objective
    splits = find_splits(records, arms.standing.active) if is_wanted else []
    # A difference needs less evidence to stay than to appear, so that its finding does not flicker.
    raised = {
        each["attribute"] for each in fit.segments if each["clear"] and fit.segmented_at > arms.last_reset
    }
    splits = [
        replace(split, clear=True) if split.name in raised and _still_differs(split) else split
        for split in splits
    ]
    splits = [split for at, split in enumerate(splits) if split.personalized or at < _MOST_SHOWN]
    labels = _labels(arms.model, [factor for split in splits for factor in split.factors], stored_labels(fit))
    Fit.objects.filter(model=arms.model).update(
        segments=[asdict(_describe(split, arms, labels)) for split in splits],
        attribute_names=names_seen(records.visitors),
        segmented_for=fit.fitted_at,
        segmented_at=clock.now(),
        segmenting_took=clock.now() - started,
    )
    return None


def stored_labels(fit: Fit) -> dict[float, str]:
    """The labels of visitors' categories, by code. PostgreSQL's JSON returns a large float as an integer."""
    values = (value for each in fit.segments for value in each["values"])
    return {float(value["code"]): value["label"] for value in values if value["code"] is not None}


def _still_differs(split: Split) -> bool:
    return split.matters > _STILL_SURE and split.gain > _LASTING_GAIN


def _labels(model: AlgorithmModel, factors: list[Factor], known: dict[float, str]) -> dict[float, str]:
    codes = (code for factor in factors for code in factor.categories.tolist())
    labels = {code: known.get(code) or number_label(code) for code in codes}
    if not all(labels.values()):
        newest = latest_attributes(model, _LABELLING_DECISIONS)
        for attributes in (each for each in newest if isinstance(each, dict)):
            for factor in factors:
                if labels.get(code := encode(value := attributes.get(factor.name))) == "":
                    labels[code] = label_of(value)[:_LONGEST_LABEL]
    return labels


def _describe(split: Split, arms: ModelArms, labels: dict[float, str]) -> Segments:
    offers = [arms.rows[at].offer_id for at in split.arms]
    levels = zip(
        _combined([levels_in_words(each, labels) for each in split.factors]),
        split.shares.tolist(),
        split.estimates,
        strict=True,
    )
    values = [
        SegmentValue(
            kind, label, share, offers[row.argmax()], dict(zip(offers, row.tolist(), strict=True)), code
        )
        for (kind, label, code), share, row in levels
        if share
    ]
    values.sort(
        key=lambda value: {"category": -value.share, "pair": -value.share, "range": 0}.get(value.kind, 1)
    )
    return Segments(split.name, split.personalized, split.matters, split.gain, split.clear, values)


def _combined(levels: list[list[_Level]]) -> list[_Level]:
    """One attribute's levels, or each combination of two attributes' levels."""
    if len(levels) == 1:
        return levels[0]
    return [
        ("pair", " and ".join(label or _UNSEEN for _, label, _ in each), None) for each in product(*levels)
    ]


def levels_in_words(factor: Factor, labels: Mapping[float, str]) -> list[_Level]:
    """Each level's kind, label and code. A category that `labels` lacks has a blank label."""
    return list(_levels(factor, labels))


def _levels(factor: Factor, labels: Mapping[float, str]) -> Iterator[_Level]:
    yield "missing", "(missing)", None
    yield "other", "(rare values)", None
    for code in factor.categories.tolist():
        yield "category", labels.get(code, ""), code
    edges = [f"{edge:,.10g}" for edge in factor.edges[1:]]
    if edges:
        yield "range", f"under {edges[0]}", None
        for low, high in pairwise(edges):
            yield "range", f"{low} to under {high}", None
        yield "range", f"{edges[-1]} or more", None
    elif len(factor.edges):
        yield "range", "any number", None
