"""The first page: the worker, then the models, with a search, filters and pages."""

from typing import NamedTuple

from django.http import HttpRequest, HttpResponse, QueryDict

from models_app.core.inference.pooling import hourly_means
from models_app.health.overview import HEALTHS, ORDERS, OVER, STATUSES, Filters, ModelCounts, Spark, overview
from models_app.models import AlgorithmModel
from models_app.web.access import page
from models_app.web.gains import gain_of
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


def sparkline(hours: list[Spark]) -> Sparkline | None:
    """Each hour's mean reward as an SVG path on a scale that includes zero, broken at idle hours."""
    means = hourly_means([hour.pulls for hour in hours], [hour.reward for hour in hours])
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
        "rows": [
            (line.model, line.assessment, gain_of(line.assessment), sparkline(line.sparkline))
            for line in found.lines
        ],
        "page": found.page,
        "has_models": bool(found.everything.total()),
        "current": _numbers(current),
        "hidden": _numbers(found.hidden),
    }
    return render_live(request, "overview.html", context)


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
