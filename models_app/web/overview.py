"""The first page: the worker, then every model, worst first."""

from typing import NamedTuple

from django.http import HttpRequest, HttpResponse

from models_app.core.inference.pooling import hourly_means
from models_app.health.overview import Spark, overview
from models_app.web.access import page
from models_app.web.live import render_live

_STEP, _HEIGHT = 5, 24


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
    found = overview()
    serving = [summary for summary in found.models if summary.model.status != "archived"]
    context = {
        "worker": found.worker,
        "rows": [(summary, sparkline(summary.sparkline)) for summary in found.models],
        "troubled": sum(bool(summary.findings) for summary in serving),
    }
    return render_live(request, "overview.html", context)
