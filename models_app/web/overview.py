"""The first page: the worker, then the models, with a search, filters and pages."""

from typing import NamedTuple

from django.http import HttpRequest, HttpResponse, QueryDict

from models_app.core.inference.pooling import hourly_means
from models_app.core.wording import named
from models_app.health.assessments import Assessment
from models_app.health.metric_table import split_difference
from models_app.health.overview import (
    HEALTHS,
    ORDERS,
    OVER,
    STATUSES,
    Filters,
    Line,
    ModelCounts,
    Spark,
    overview,
)
from models_app.models import AlgorithmModel
from models_app.web.access import page
from models_app.web.gains import Gain, Unit, gain_of, gain_over_baseline
from models_app.web.live import render_live

_STEP, _HEIGHT = 5, 24
#: The filter dropdowns: by query parameter, a label and the choices. The blank choice is the default.
_CHOICES = {
    "status": ("Status", STATUSES),
    "health": ("Health", {name: health.label for name, health in HEALTHS.items()}),
    "policy": ("Policy", {"": "Any policy", **AlgorithmModel.TYPES}),
    "order": ("Order", {name: order.label for name, order in ORDERS.items()}),
}


class Sparkline(NamedTuple):
    path: str
    last: str
    low: float
    high: float


class Row(NamedTuple):
    model: AlgorithmModel
    assessment: Assessment
    unit: Unit
    gain: Gain | None
    gainer: str  # the offer whose gain it is, if it is not the whole model's
    spark: Sparkline | None


def sparkline(hours: list[Spark], *, of_pulls: bool = False) -> Sparkline | None:
    """Each hour's mean reward, or pulls, as an SVG path on a scale with zero, broken at idle hours."""
    means = hourly_means([hour.pulls for hour in hours], [hour.reward for hour in hours])
    if of_pulls:
        means = {index: hours[index].pulls for index in means}
    if not means:
        return None
    low, high = min(means.values()), max(means.values())
    bottom, top = min(low, 0), max(high, 0)
    path = ""
    for index, mean in means.items():
        point = f"{index * _STEP} {_HEIGHT * (1 - (mean - bottom) / (top - bottom or 1)):.1f}"
        path += f"L{point}" if index - 1 in means else f"M{point}h0"
    return Sparkline(path, point, low, high)


@page("read")
def models(request: HttpRequest) -> HttpResponse:
    wanted = _wanted(request.GET)
    found = overview(wanted)
    current = found.everything.within([status for status in AlgorithmModel.STATUSES if status not in OVER])
    context = {
        "worker": found.worker,
        "wanted": wanted,
        "choices": [(name, *choice, getattr(wanted, name)) for name, choice in _CHOICES.items()],
        "is_filtered": any((wanted.search, wanted.status, wanted.health, wanted.policy)),
        "rows": [_row(line) for line in found.lines],
        "page": found.page,
        "has_models": bool(found.everything.total()),
        "current": _numbers(current),
        "hidden": _numbers(found.hidden),
    }
    return render_live(request, "overview.html", context)


def _row(line: Line) -> Row:
    """Under an objective, the reward can be 0 throughout, so the line shows the traffic."""
    model, assessment = line.model, line.assessment
    unit = Unit.of(model, "" if model.continuous else "successes")
    spark = sparkline(line.sparkline, of_pulls=bool(unit.objective))
    if found := split_difference(assessment, model.shipped_offer):
        return Row(
            model, assessment, unit, gain_over_baseline(found, unit.is_amount), named(found.offer_id), spark
        )
    return Row(model, assessment, unit, gain_of(assessment, unit), "", spark)


def _wanted(query: QueryDict) -> Filters:
    """The search, filters and page in the query string. An unknown choice falls back to the default."""
    chosen = {name: str(query[name]) for name, (_, choices) in _CHOICES.items() if query.get(name) in choices}
    return Filters(search=typed_search(query), page=query.get("page", ""), **chosen)


def typed_search(query: QueryDict) -> str:
    return query.get("search", "").replace("\x00", "").strip()[:255]


def _numbers(census: ModelCounts) -> dict[str, int]:
    return {
        "models": census.total(),
        "troubled": census.having("critical", "warning"),
        "critical": census.having("critical"),
        "unchecked": census.having(None),
    }
