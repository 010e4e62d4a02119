"""The features' effects as a page draws them."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from models_app.core.wording import percent
from models_app.health.features import FeatureHealth, ValueEffect
from models_app.schemas.features import value_text
from models_app.schemas.reports import ReportedLift
from models_app.templatetags.ui import signed
from models_app.web.metrics import Drawn, interval_scale
from models_app.web.panel import BarScale

#: Further features, and further values of one, are folded away. A number has at most 12 ranges.
_FEATURES_IN_VIEW, _VALUES_IN_VIEW = 6, 12


class ValueRow(NamedTuple):
    name: str
    drawn: Drawn
    preferred_by: str


class FeatureBlock(NamedTuple):
    name: str
    rows: list[ValueRow]
    folded: list[ValueRow]


class FeaturesPanel(NamedTuple):
    blocks: list[FeatureBlock]
    folded: list[FeatureBlock]


def features_panel(features: Sequence[FeatureHealth]) -> FeaturesPanel:
    """All intervals share one scale. Features that clearly matter come first."""
    scale = interval_scale([_as_lift(value) for each in features for value in each.values])
    blocks = []
    for name, values in features:
        rows = [_row(value, scale) for value in values]
        blocks.append(FeatureBlock(name, rows[:_VALUES_IN_VIEW], rows[_VALUES_IN_VIEW:]))
    blocks.sort(key=lambda each: not any(row.drawn.tone or row.preferred_by for row in each.rows + each.folded))
    return FeaturesPanel(blocks[:_FEATURES_IN_VIEW], blocks[_FEATURES_IN_VIEW:])


def _as_lift(value: ValueEffect) -> ReportedLift:
    low, high = value.interval
    return ReportedLift.model_construct(value=value.effect, low=low, high=high, relative=None)


def _row(value: ValueEffect, scale: BarScale) -> ValueRow:
    low, high = value.interval
    judgement, tone = ("better", "good") if low > 0 else ("worse", "critical") if high < 0 else ("", "")
    drawn = Drawn(
        signed(percent(value.effect)),
        judgement,
        tone,
        f"{signed(percent(low))} to {signed(percent(high))}",
        *scale.interval(value.effect, low, high),
    )
    fans = groupby(value.preferred_by, key=lambda each: each.attribute)
    preferred_by = "; ".join(f"{name}: {', '.join(each.value for each in own)}" for name, own in fans)
    return ValueRow(value_text(value.value), drawn, preferred_by)
