"""Model Health."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse

from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.forms.requests import abilities
from models_app.health import activity
from models_app.health.reasons import FEW_REWARDS, rewards_seen
from models_app.health.report import Health, model_health
from models_app.health.timeseries import timeseries
from models_app.models import AuditEntry, Retraction
from models_app.web import figures
from models_app.web.access import page
from models_app.web.integration import first_steps
from models_app.web.live import render_live
from models_app.web.panel import arms_panel
from models_app.web.repair_links import repair_link
from models_app.web.result import report
from models_app.web.summary import summary

RANGES = {
    "1h": timedelta(hours=1),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
    "all": None,
}
_POINTS, _CHANGES_MARKED = 120, 60
#: How far the charts run past an idle model's last event, so that its latest ε shows as a line.
_SHORTEST_TAIL = timedelta(seconds=8)


@page("read")
def model_page(request: HttpRequest, key: str) -> HttpResponse:
    model = get_model(key)
    health = model_health(model)
    period = request.GET.get("range", "") if request.GET.get("range") in RANGES else "all"
    changes = list(activity.audit_trail(model)[:_CHANGES_MARKED])
    retractions = list(activity.retractions(model).exclude(state=Retraction.State.UNDONE)[:_CHANGES_MARKED])
    charts = _charts(health, RANGES[period], changes, retractions)
    context: dict[str, Any] = {
        "model": model,
        "health": health,
        "summary": summary(health, abilities(request)),
        "result": report(health),
        "findings": [(each, repair_link(model, each.repair, abilities(request))) for each in health.findings],
        # Bars take their arms' colours from the charts only if every arm has one.
        "panel": arms_panel(
            health, request.GET, {} if health.arms[figures.MAX_SERIES :] else charts["colours"]
        ),
        "ranges": RANGES,
        "range": period,
        "charts": charts,
        "slots_are_known": _slots_are_known(health),
    }
    is_starting = context["summary"].is_new and model.status in ("active", "draft")
    if is_starting and "HX-Request" not in request.headers:  # A refresh leaves that card alone.
        context |= first_steps(request, model)
    return render_live(request, "health/page.html", context)


def _charts(
    health: Health, span: timedelta | None, changes: list[AuditEntry], retractions: list[Retraction]
) -> dict[str, Any]:
    model, now = health.model, clock.utcnow()
    start = now - span if span else None
    series = timeseries(model, start, points=_POINTS, max_arms=figures.MAX_SERIES)
    epsilons = activity.epsilon_history(model, start)
    marked = [entry for entry in changes if entry.action not in figures.UNMARKED]
    start = start or min([now, *series.starts[:1], *(when for when, _ in epsilons[:1])])
    end = now
    if not span and series.ends:  # idle time since the last event would only squeeze the history
        last = max([series.ends[-1], *(entry.at for entry in marked), *(when for when, _ in epsilons[-1:])])
        end = min(now, last + max((last - start) / 30, _SHORTEST_TAIL))
    timeline = figures.Timeline(start, end, marked, retractions)
    charts: dict[str, Any] = {"colours": figures.series_colours(series)}
    if any(any(arm.pulls) for arm in series.arms):
        charts["rate"] = figures.rate_figure(series, timeline, model)
        charts["allocation"] = figures.allocation_figure(series, timeline, model)
    if epsilons:
        charts["epsilon"] = figures.epsilon_figure([*epsilons, (end, health.effective_epsilon)], timeline)
    return charts


def _slots_are_known(health: Health) -> bool:
    """Whether there have been enough rewards to compare the slots."""
    standing = health.assessment.arms.standing
    earned = (standing.stats.total_reward - standing.opening[1]).sum()
    own = (
        rewards_seen(health.total_pulls, earned, standing.stats.squares.sum())
        if standing.continuous
        else earned
    )
    return bool(own >= FEW_REWARDS * len(health.slots))
