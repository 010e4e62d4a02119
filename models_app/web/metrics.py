"""The table of offers by metrics: its words, the intervals that it draws, and its rows as a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from models_app.core import clock
from models_app.core.metric_wording import guardrail
from models_app.core.wording import counted, distinct_names, per_decision, percent
from models_app.schemas.reports import MetricTable, ReportedLift, ReportedMetric, ReportedOffer
from models_app.tables.writing import csv_chunks
from models_app.templatetags.ui import UNKNOWN, number, signed
from models_app.web.gains import bounds, short_gap
from models_app.web.panel import BarScale

#: How many columns fit side by side, and how many offers a page has if they run down.
_MOST_ACROSS, _MOST_DOWN = 6, 10
_TONES = {"better": "good", "worse": "critical", None: ""}
_COLUMNS = (
    *("offerId", "label", "status", "metric", "kind", "better", "since", "decisions"),
    *("mean", "meanLow", "meanHigh", "baseline", "difference", "differenceLow", "differenceHigh"),
    *("relative", "judgement"),
)


class Drawn(NamedTuple):
    """A difference with its interval. `span` and `point` are the CSS that places it on its track."""

    change: str  # relative where there is one
    judgement: str
    tone: str
    detail: str
    span: str
    point: str


class Cell(NamedTuple):
    mean: str
    title: str
    note: str
    difference: Drawn | None


class OfferHead(NamedTuple):
    name: str
    offer: ReportedOffer
    is_baseline: bool


class MetricHead(NamedTuple):
    name: str
    metric: ReportedMetric
    objective: str
    guardrail: str


Head = OfferHead | MetricHead


@dataclass(frozen=True)
class Grid:
    """The offers run down and the metrics across, unless there are many metrics and fewer offers."""

    corner: str
    columns: list[Head]
    rows: list[tuple[Head, list[tuple[Head, Cell]]]]
    is_plain: bool  # it has little that the arms' own figures do not say


def grid(table: MetricTable) -> Grid:
    names = distinct_names({offer.offer_id: offer.label for offer in table.offers})
    offers: list[Head] = [
        OfferHead(names[offer.offer_id], offer, offer.offer_id == table.baseline) for offer in table.offers
    ]
    metrics: list[Head] = [_head(metric) for metric in table.metrics]
    cells = [list(_cells(metric, table)) for metric in table.metrics]
    if len(metrics) > max(len(offers), _MOST_ACROSS):
        corner, down, across = "Metric", metrics, offers
    else:
        corner, down, across, cells = "Offer", offers, metrics, list(map(list, zip(*cells, strict=True)))
    is_plain = sum(metric.better is not None for metric in table.metrics) <= 1 and all(
        (metric.weight, metric.max_worse, metric.limit) == (None, None, None) and metric.covers_every_decision
        for metric in table.metrics
    )
    rows = [(head, list(zip(across, row, strict=True))) for head, row in zip(down, cells, strict=True)]
    return Grid(corner, across, rows, is_plain)


def offers_to_a_page(metrics: int) -> int:
    """Not counting the baseline. Where the offers run across, a page has as many as fit."""
    return _MOST_ACROSS - 1 if metrics > _MOST_ACROSS else _MOST_DOWN


def _head(metric: ReportedMetric) -> MetricHead:
    objective = "" if metric.weight is None else "Objective"
    objective += f" × {number(metric.weight)}" if metric.weight not in (None, 1) else ""
    return MetricHead(metric.name, metric, objective, guardrail(metric, briefly=True))


def _cells(metric: ReportedMetric, table: MetricTable) -> Iterator[Cell]:
    is_amount = metric.kind != "rate"
    scale = interval_scale([arm.difference for arm in metric.arms.values() if arm.difference])
    for offer in table.offers:
        arm, drawn = metric.arms[offer.offer_id], None
        if arm.mean is None:
            yield Cell(UNKNOWN, "", "no values yet", None)
            continue
        title, notes = counted(arm.decisions, "decision"), []
        if not metric.covers_every_decision:
            notes.append(f"of {title}")
        if arm.interval:
            title += f". 95% interval: {' to '.join(per_decision(end, is_amount) for end in arm.interval)}"
        if found := arm.difference:
            change, detail = short_gap(found.value, is_amount), bounds(found, is_amount)
            if found.relative is not None:
                change, detail = signed(percent(found.relative)), f"{change} ({detail})"
            else:
                detail = f"({detail})"
            judgement = arm.judgement or ("" if found.is_clear else "· not clear")
            place = scale.interval(found.value, found.low, found.high)
            drawn = Drawn(change, judgement, _TONES[arm.judgement], detail, *place)
        elif table.baseline not in (None, offer.offer_id):
            notes.append("too few to compare")
        yield Cell(per_decision(arm.mean, is_amount), title, " · ".join(notes), drawn)


def interval_scale(found: list[ReportedLift]) -> BarScale:
    """Zero is in the middle. Every clear interval fits, and one far wider than the rest runs off the ends."""
    extents = [(max(-each.low, each.high), not each.is_clear) for each in found] or [(1, False)]
    usual = median(extent for extent, _ in extents)
    reach = (
        1.08 * max(min(extent, 3 * usual) if is_unclear else extent for extent, is_unclear in extents) or 1
    )
    return BarScale(-reach, reach)


def as_csv(table: MetricTable | None) -> Iterator[str]:
    """A row for each offer and metric."""
    return csv_chunks(_COLUMNS, _rows(table) if table else ())


def _rows(table: MetricTable) -> Iterator[tuple[object, ...]]:
    for metric in table.metrics:
        about = metric.name, metric.kind, metric.better, metric.since and clock.iso(metric.since)
        for offer in table.offers:
            arm = metric.arms[offer.offer_id]
            gap = arm.difference
            yield (
                *(offer.offer_id, offer.label, offer.status, *about),
                *(arm.decisions, arm.mean, *(arm.interval or (None, None)), table.baseline),
                *((gap.value, gap.low, gap.high, gap.relative) if gap else (None,) * 4),
                arm.judgement,
            )
