"""Model Health's charts, as Plotly figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from django.utils import timezone

from models_app.core import ArmStats, Policy
from models_app.core.inference.pooling import FEWEST_POINTS, pool_periods
from models_app.core.metrics import Metric
from models_app.health.timeseries import Series, Timeseries
from models_app.models import AlgorithmModel, AuditEntry, Retraction
from models_app.web.labels import chart_text, distinct_labels

Figure = dict[str, Any]
MAX_SERIES = 8
_NAME, _SHORT_NAME = 22, 14  # characters in the legend
_MOST_LINES, _FEW_ALIKE = 12, 3  # that mark changes
_PATTERNS = ("", "/", ".", "\\", "x", "-", "|", "+", "")
_MARKS = {
    "update": "settings",
    "add-arm": "arm added",
    "change-arm": "arm changed",
    "withhold": "withheld",
    "reset-offer": "reset",
    "reset-learning": "reset",
    "undo-retraction": "undo",
    "undo-outcome-list": "undo",
}
_TIME_FORMATS = {
    "hoverformat": "%Y-%m-%d %H:%M:%S",
    "tickangle": 0,
    "tickformatstops": [  # by the milliseconds between ticks
        {"dtickrange": [None, 999], "value": "%H:%M:%S.%L"},
        {"dtickrange": [1000, 59_999], "value": "%H:%M:%S"},
        {"dtickrange": [60_000, 86_399_999], "value": "%H:%M\n%b %-d"},
        {"dtickrange": [86_400_000, None], "value": "%b %-d\n%Y"},
    ],
}
UNMARKED = ("create", "snapshot", "erase")


@dataclass(frozen=True)
class Timeline:
    """The time axis that the charts share, with what operators did along it."""

    start: datetime
    end: datetime
    changes: Sequence[AuditEntry]
    retractions: Sequence[Retraction]

    @property
    def margin(self) -> timedelta:
        """Room at each end, so that a point there is not cut in half."""
        return max((self.end - self.start) / 60, timedelta(milliseconds=50))

    def layout(self, **yaxis: Any) -> dict[str, Any]:
        groups = self._groups()
        line = {"color": "var(--muted)", "width": 1, "dash": "dot"}
        upright = {"yref": "paper", "y0": 0, "y1": 1}
        shapes: list[dict[str, Any]] = [
            {"type": "line", "x0": _time(entry.at), "x1": _time(entry.at), "line": line, **upright}
            for entry in _lined(groups)
        ]
        for each in self.retractions:
            start, end = max(each.start or self.start, self.start), min(each.end or self.end, each.created_at)
            if (each.start or each.end) and start < end:
                shade = {"fillcolor": "var(--muted)", "opacity": 0.2, "line": {"width": 0}}
                shapes.append({"type": "rect", "x0": _time(start), "x1": _time(end), **shade, **upright})
        ends = [_time(self.start - self.margin), _time(self.end + self.margin)]
        return {
            "xaxis": {"type": "date", "range": ends, **_TIME_FORMATS},
            "yaxis": {"rangemode": "tozero", "fixedrange": True, **yaxis},
            "shapes": shapes,
            "annotations": [self._label(group) for group in groups],
            "margin": {"t": 22},
        }

    def _groups(self) -> list[list[AuditEntry]]:
        """Groups changes that are too close in time to have a label each."""
        groups: list[list[AuditEntry]] = []
        for entry in sorted(self.changes, key=lambda entry: entry.at):
            if entry.at < self.start:
                continue
            if groups and entry.at - groups[-1][0].at < (self.end - self.start) / 6:
                groups[-1].append(entry)
            else:
                groups.append([entry])
        return groups

    def _label(self, group: list[AuditEntry]) -> dict[str, Any]:
        first = group[0]
        told = (f"{_time(entry.at)[:16]} {chart_text(entry.summary, 70)}" for entry in group[-8:])
        return {
            "text": f"{len(group)} changes" if group[1:] else _MARKS.get(first.action, first.action),
            "hovertext": "<br>".join(told),
            "x": _time(first.at),
            "xanchor": "right" if self.end - first.at < (self.end - self.start) / 10 else "center",
            "y": 1,
            "yref": "paper",
            "yanchor": "bottom",
            "showarrow": False,
        }


def _lined(groups: list[list[AuditEntry]]) -> list[AuditEntry]:
    """The changes that get a line. Among many, those are each group's first, and changes of a rare kind."""
    changes = [entry for group in groups for entry in group]
    if len(changes) <= _MOST_LINES:
        return changes
    alike = Counter(entry.action for entry in changes)
    rare = [entry for group in groups for entry in group[1:] if alike[entry.action] <= _FEW_ALIKE]
    return [*(group[0] for group in groups), *reversed(rare)][:_MOST_LINES]


def series_colours(series: Timeseries) -> dict[str | None, str]:
    """Each arm's chart colour, assigned in order of offer id so that it stays when the ranking changes."""
    offers = sorted(arm.offer_id for arm in series.arms if arm.offer_id is not None)
    colours: dict[str | None, str] = {offer: f"var(--series-{n})" for n, offer in enumerate(offers, 1)}
    return colours | {None: "var(--series-other)"}


def rate_figure(
    series: Timeseries, timeline: Timeline, model: AlgorithmModel, metric: Metric | None
) -> Figure:
    """Each arm's mean of a metric, or else of the reward."""
    is_amount = metric.kind != "rate" if metric else model.continuous
    # A measure can be far below a thousandth, as the cost of one call is.
    shape = ".3~p" if not is_amount else ",.4~r" if metric else ",.3~f"
    traces, unit = [], "decisions" if metric else "pulls"
    for arm, names, colour in _drawn(series, model):
        sums = (arm.decisions, arm.totals) if metric else (arm.pulls, arm.rewards)
        points = list(pool_periods(_middles(series), *sums, continuous=is_amount))
        traces.append(
            {
                **names,
                "x": [_time(point.at) for point in points],
                "y": [point.mean for point in points],
                "customdata": [point.pulls for point in points],
                "hovertemplate": f"%{{y:{shape}}} over %{{customdata:,}} {unit}<br>around %{{x}}",
                "mode": "lines" if len(points) > FEWEST_POINTS else "lines+markers",
                "line": {"color": colour},
                "marker": {"size": 5},
            }
        )
    return {
        "data": traces,
        "layout": timeline.layout(tickformat=shape) | {"hovermode": "closest", "showlegend": True},
    }


def allocation_figure(series: Timeseries, timeline: Timeline, model: AlgorithmModel) -> Figure:
    totals = np.sum([arm.pulls for arm in series.arms], axis=0)
    busy = np.flatnonzero(totals).tolist()
    # Extend the areas to the outer edges of the first and last periods, and further if those nearly meet.
    middles, indices = _middles(series), [busy[0], *busy, busy[-1]]
    times = [series.starts[busy[0]], *(middles[index] for index in busy), series.ends[busy[-1]]]
    if times[-1] - times[0] < timeline.margin:
        times[0], times[-1] = times[0] - timeline.margin, times[-1] + timeline.margin
    traces = [
        {
            **names,
            "x": [_time(when) for when in times],
            "y": [round(arm.pulls[index] / int(totals[index]), 4) for index in indices],
            "hovertemplate": "%{y:.1%}",
            "stackgroup": "arms",
            "mode": "lines",
            "line": {"color": colour, "width": 1, "dash": "solid"},
            "fillpattern": {"shape": pattern, "size": 6, "solidity": 0.12, "fillmode": "overlay"},
        }
        for (arm, names, colour), pattern in zip(_drawn(series, model), _PATTERNS, strict=False)
    ]
    layout = timeline.layout(range=[0, 1], tickformat=".0%")
    return {"data": traces, "layout": layout | {"showlegend": True, "legend": {"traceorder": "normal"}}}


def epsilon_figure(points: list[tuple[datetime, float]], timeline: Timeline) -> Figure:
    trace = {
        "x": [_time(when) for when, _ in points],
        "y": [epsilon for _, epsilon in points],
        "hovertemplate": "ε = %{y:.4f}<extra></extra>",
        "mode": "lines",
        "line": {"color": "var(--ink)", "width": 1.5, "shape": "hv"},
    }
    top = 1.15 * max(epsilon for _, epsilon in points) or 0.1
    return {"data": [trace], "layout": timeline.layout(range=[0, top], nticks=4)}


def projection_figure(policy: Policy, total_pulls: int, saved: Policy | None = None) -> Figure:
    """ε against total pulls, with the saved settings' curve beside it if they differ."""
    now = max(total_pulls, 1)
    pulls = np.unique(np.geomspace(1, max(100 * now, 1e6), 60).round())

    def curve(of: Policy, at: Any) -> dict[str, Any]:
        nothing = np.zeros((len(at), 1))
        epsilon = of.exploration(ArmStats(nothing, nothing, total_pulls=at))
        hover = "ε = %{y:.4f} at %{x:,.0f} pulls<extra></extra>"
        return {"x": [float(x) for x in at], "y": epsilon.tolist(), "mode": "lines", "hovertemplate": hover}

    traces: list[dict[str, Any]] = [
        curve(policy, pulls) | {"name": "With these settings", "line": {"color": "var(--accent)"}}
    ]
    if saved is not None and curve(saved, pulls) != curve(policy, pulls):
        traces.append(curve(saved, pulls) | {"name": "As saved", "line": {"color": "var(--muted)"}})
    marker = {"mode": "markers+text", "text": ["now"], "textposition": "top right", "cliponaxis": False}
    here = curve(policy, [now]) | marker | {"marker": {"color": "var(--ink)", "size": 7}, "showlegend": False}
    layout = {
        "xaxis": {"type": "log", "dtick": 1, "title": {"text": "Total pulls"}},
        "yaxis": {"range": [0, 1.2 * max(trace["y"][0] for trace in traces) or 0.1], "nticks": 5},
        "hovermode": "closest",
        "showlegend": len(traces) > 1,
        "legend": {"y": 1, "yanchor": "top"},
    }
    return {"data": [*traces, here], "layout": layout}


def _drawn(series: Timeseries, model: AlgorithmModel) -> Iterator[tuple[Series, dict[str, Any], str]]:
    """Each line with its names and its colour. A narrow chart uses the shorter name."""
    arms = {arm.offer_id: arm for arm in series.arms}
    colours = {offer: colour for offer, colour in series_colours(series).items() if offer in arms}
    names = ["all other arms" if offer is None else model.labels.get(offer, offer) for offer in colours]
    labels = zip(distinct_labels(names, _NAME), distinct_labels(names, _SHORT_NAME), strict=True)
    for (offer, colour), (name, short) in zip(colours.items(), labels, strict=True):
        yield arms[offer], {"name": name, "meta": {"short": short}}, colour


def _middles(series: Timeseries) -> list[datetime]:
    return [start + (end - start) / 2 for start, end in zip(series.starts, series.ends, strict=True)]


def _time(when: datetime) -> str:
    """A time as Plotly's text. Plotly has no time zones, so this is the user's own clock time."""
    return timezone.make_naive(when).isoformat(" ", "milliseconds")
