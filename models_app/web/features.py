"""The features' effects as a page draws them."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from models_app.catalog.layouts import Layout
from models_app.core.wording import percent
from models_app.health.features import FeatureHealth, ValueEffect
from models_app.schemas.features import content_of, id_of, value_key, value_text
from models_app.schemas.reports import ReportedLift
from models_app.templatetags.ui import signed
from models_app.web.metrics import Drawn, interval_scale
from models_app.web.panel import BarScale

#: The rest are folded away. A number has at most 12 ranges.
_FEWEST_FEATURES, _MOST_FEATURES, _MOST_VALUES = 3, 6, 12


class ValueRow(NamedTuple):
    name: str
    drawn: Drawn
    preferred_by: str
    content: str  # the text that a layout shows for it, unless that is its name
    is_active: bool

    @property
    def is_clear(self) -> bool:
        return self.is_active and bool(self.drawn.tone or self.preferred_by)


class FeatureBlock(NamedTuple):
    name: str
    rows: list[ValueRow]
    folded: list[ValueRow]


class FeaturesPanel(NamedTuple):
    blocks: list[FeatureBlock]
    folded: list[FeatureBlock]


def features_panel(features: Sequence[FeatureHealth], layout: Layout) -> FeaturesPanel:
    """All intervals share one scale. Features and values that clearly matter are the last to be folded."""
    scale = interval_scale([_as_lift(value) for each in features for value in each.values])
    blocks = [
        _block(name, [_row(value, scale, texts) for value in values])
        for name, values in features
        for texts in [_texts(layout, name)]
    ]
    clear = [each for each in blocks if any(row.is_clear for row in each.rows)]
    blocks = clear + [each for each in blocks if each not in clear]
    in_view = min(max(len(clear), _FEWEST_FEATURES), _MOST_FEATURES)
    return FeaturesPanel(blocks[:in_view], blocks[in_view:])


def _texts(layout: Layout, name: str) -> dict[str, str]:
    """The contents of a part's values that are texts, by each value's key."""
    values = next(
        (values for part, values in layout.factors.items() if part.casefold() == name.casefold()), []
    )
    return {value_key(id_of(each)): text for each in values if isinstance(text := content_of(each), str)}


def _block(name: str, rows: list[ValueRow]) -> FeatureBlock:
    in_view = sorted(rows, key=lambda row: not row.is_clear)[:_MOST_VALUES]
    return FeatureBlock(
        name, [row for row in rows if row in in_view], [row for row in rows if row not in in_view]
    )


def _as_lift(value: ValueEffect) -> ReportedLift:
    low, high = value.interval
    return ReportedLift.model_construct(value=value.effect, low=low, high=high, relative=None)


def _row(value: ValueEffect, scale: BarScale, texts: Mapping[str, str]) -> ValueRow:
    low, high = value.interval
    judgement, tone = ("better", "good") if low > 0 else ("worse", "critical") if high < 0 else ("", "")
    drawn = Drawn(
        signed(percent(round(value.effect, 3))),
        judgement,
        tone,
        f"{signed(percent(low))} to {signed(percent(high))}",
        *scale.interval(value.effect, low, high),
    )
    fans = groupby(value.preferred_by, key=lambda each: each.attribute)
    preferred_by = "; ".join(f"{name}: {', '.join(each.value for each in own)}" for name, own in fans)
    name, content = value_text(value.value), texts.get(value_key(value.value), "")
    return ValueRow(name, drawn, preferred_by, "" if content == name else content, value.active)
