"""What each value of the offers' features is worth, and which visitors prefer it.

There is nothing to report while the average offer earns 0 or less, or the finding `only_successes` is open.
After a reset or an edit of features, it waits for the worker's next fit.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices
from models_app.core.evidence.attributes import as_numbers, encode
from models_app.core.evidence.effects import Effects
from models_app.core.evidence.features import FeatureEffects, columns_of
from models_app.core.learned import Learned
from models_app.learning.segments import levels_in_words
from models_app.learning.standings import ModelArms
from models_app.schemas.features import Value

#: A preference is named if it is this likely to be real, and this many standard deviations large, among
#: visitors who are this share of the traffic.
_LIKELY, _CLEAR, _LEAST_SHARE = 0.9, 2.5, 0.02


class Visitors(NamedTuple):
    attribute: str
    value: str


class ValueEffect(NamedTuple):
    """The offers that share a value. `kind` is category, number, range, missing or other."""

    value: Value
    kind: str
    effect: float  # as a share of what the average offer earns
    interval: tuple[float, float]
    preferred_by: list[Visitors]
    active: bool  # whether an active offer has it


class FeatureHealth(NamedTuple):
    name: str
    values: list[ValueEffect]


class _Part(NamedTuple):
    """What the fit of the reward, or of one metric in the objective, says about the offers."""

    weight: float
    features: FeatureEffects
    columns: dict[str, Indices]  # by feature: the column of each offer's level

    def worth(self, name: str, offers: Indices) -> Floats | None:
        """The weighted effect of these offers' value, and how far its interval reaches below and above.

        None unless this fit too takes them as one value.
        """
        if name not in self.columns or np.ptp(columns := self.columns[name][offers]):
            return None
        worth = self.features.worth
        effect, *ends = (self.weight * each[columns[0]] for each in (worth.effect, worth.low, worth.high))
        return np.array([effect, effect - min(ends), max(ends) - effect])


class _Use(NamedTuple):
    """The columns of the values that active offers have, and of those that anyone has been shown."""

    active: Indices
    seen: Indices


def feature_health(arms: ModelArms, labels: Mapping[float, str]) -> list[FeatureHealth]:
    """Empty unless a fit describes the offers as they are now. `labels` names visitors' values by code."""
    learned = arms.learned
    if not learned.stamp or learned.stamp.fitted_at < arms.last_reset or not arms.standing.described.any():
        return []
    sources = learned.parts if learned.config.objective else [(1.0, learned)]
    is_fitted = np.all([each.fit[1] < len(each.fit[0].keys) for _, each in sources if each.fit], axis=0)
    offers = np.flatnonzero(is_fitted & arms.standing.described)
    parts = [part for weight, each in sources if (part := _part(weight, each, offers))]
    mean = sum(part.weight * part.features.worth.mean for part in parts)
    # An arm that was reset while the fit was being made is not in it, but its earlier decisions are.
    if (
        len(parts) < len(sources)
        or mean <= 0
        or any(arms.rows[at].epoch for at in np.flatnonzero(~is_fitted))
    ):
        return []
    sent = [json.loads(arms.rows[at].features) for at in offers.tolist()]
    # Preferences are in log-odds, which do not add up over an objective's metrics.
    effects = None if learned.config.objective or not learned.fit else learned.fit[0].effects
    use = _use(arms, parts[0].features)
    found = (
        FeatureHealth(name, sorted(_values(at, parts, mean, sent, effects, labels, use), key=_order))
        for at, name in enumerate(parts[0].columns)
    )
    return [each for each in found if len(each.values) > 1]


def _use(arms: ModelArms, features: FeatureEffects) -> _Use:
    """Offers that were added since the fit count too."""
    offers = np.flatnonzero(arms.standing.described)
    rows = [arms.rows[at] for at in offers.tolist()]
    columns = columns_of(features.factors, (), features.levels_of([row.features for row in rows]))
    is_seen = np.array([row.pulls + row.waiting > 0 for row in rows])
    return _Use(np.unique(columns[:, arms.standing.active[offers]]), np.unique(columns[:, is_seen]))


def _part(weight: float, learned: Learned, offers: Indices) -> _Part | None:
    """None if the fit saw no reward, or if a retraction or an edit of features has outdated it."""
    assert learned.fit is not None
    evidence, indices = learned.fit
    features, (_, rewards, squares, _) = evidence.features, evidence.counted[:, indices]
    assert features is not None
    # Arms keep no live sums of a metric, so only their pulls can show a retraction.
    is_current = evidence.describes(indices, ArmStats(learned.served.pulls, rewards, squares))
    if not (len(offers) and is_current and evidence.counted[2].any()):
        return None
    levels = features.levels_of([learned.arms[at].features for at in offers.tolist()])
    if (levels != features.levels[:, indices[offers]]).any():
        return None
    columns = columns_of(features.factors, (), levels)
    by_name = {each.name: columns[at] for at, each in enumerate(features.factors)}
    return _Part(weight, features, by_name)


def _values(
    at: int,
    parts: list[_Part],
    mean: float,
    sent: list[dict[str, Value]],
    effects: Effects | None,
    labels: Mapping[float, str],
    use: _Use,
) -> Iterator[ValueEffect]:
    """The values of the feature at this position. Fits hold no text, so they are read from the offers."""
    factors = parts[0].features.factors
    name, first = factors[at].name, sum(each.size for each in factors[:at])
    columns, counts = np.unique(parts[0].columns[name], return_counts=True)
    fans = list(_preferences(effects, columns, counts, labels)) if effects else []
    levels = levels_in_words(factors[at], {})
    for column in columns.tolist():
        offers = np.flatnonzero(parts[0].columns[name] == column)
        worths = [worth for part in parts if (worth := part.worth(name, offers)) is not None]
        is_active = column in use.active
        if len(worths) < len(parts) or not (is_active or column in use.seen):
            continue
        shares = np.array(worths) / mean
        effect, (below, above) = shares[:, 0].sum().item(), np.linalg.norm(shares[:, 1:], axis=0).tolist()
        kind, words, _ = levels[column - first]
        value: Value = words
        if kind in ("category", "range"):
            spellings = Counter((type(sent[each][name]), sent[each][name]) for each in offers.tolist())
            if kind == "category" or not np.ptp(as_numbers(np.array([encode(v) for _, v in spellings]))):
                kind, value = "number" if kind == "range" else kind, spellings.most_common(1)[0][0][1]
        preferred_by = [visitors for liked, visitors in fans if liked == column]
        yield ValueEffect(value, kind, effect, (effect - below, effect + above), preferred_by, is_active)


def _order(value: ValueEffect) -> tuple[bool, int, float]:
    """Active values first: categories from the best down, numbers as they come (rising), then the rest."""
    if value.kind == "category":
        return not value.active, 0, -value.effect
    return not value.active, 1 if value.kind in ("number", "range") else 2, 0


def _preferences(
    effects: Effects, columns: Indices, offers: Indices, labels: Mapping[float, str]
) -> Iterator[tuple[int, Visitors]]:
    """The visitors who like one of a feature's `columns` more than other visitors do, beside the rest."""
    if effects.features is None or (tastes := effects.features.tastes) is None:
        return
    for at, factor in enumerate(effects.factors):
        own = effects.columns_at(at)
        # What visitors add to every value alike is their keenness, and no preference.
        offsets = tastes.offsets[columns, own]
        offsets = offsets - np.average(offsets, axis=0, weights=offers)
        is_clear = (offsets > _CLEAR * np.sqrt(tastes.variances[columns, own])) & (
            tastes.matters[columns, own] > _LIKELY
        )
        is_clear &= effects.centres[-1, own] >= _LEAST_SHARE  # the last row is for all arms together
        levels = levels_in_words(factor, labels)
        for row, level in np.argwhere(is_clear).tolist():
            kind, label, _ = levels[level]
            if label and kind in ("category", "range"):
                yield columns[row], Visitors(factor.name, label)
