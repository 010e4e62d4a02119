"""Model Health."""

import json
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse

from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.core.policies import POLICIES
from models_app.core.settings import settings_of
from models_app.core.wording import duration
from models_app.forms.requests import abilities
from models_app.health import activity
from models_app.health.report import Health, model_health
from models_app.health.timeseries import timeseries
from models_app.ledger.receipts import latest_receipts, latest_refusals
from models_app.models import AlgorithmModel, AuditEntry, Retraction
from models_app.web import figures
from models_app.web.access import page
from models_app.web.control import control_statement
from models_app.web.live import render_live
from models_app.web.panel import arms_panel
from models_app.web.repair_links import repair_link
from models_app.web.result import report, rule_in_words

RANGES = {
    "1h": timedelta(hours=1),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
    "all": None,
}
_POINTS, _CHANGES_MARKED, _LINES = 120, 60, 8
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
    receipts = latest_receipts(model, _LINES)
    retention = model.settings.retention_seconds
    context = {
        "model": model,
        "health": health,
        "result": report(health),
        "control_statement": control_statement(health),
        "finish_rule": rule_in_words(model),
        "findings": [(each, repair_link(model, each.repair, abilities(request))) for each in health.findings],
        # Bars take their arms' colours from the charts only if every arm has one.
        "panel": arms_panel(
            health, request.GET, {} if health.arms[figures.MAX_SERIES :] else charts["colours"]
        ),
        "ranges": RANGES,
        "range": period,
        "charts": charts,
        "receipts": receipts,
        # Rejections are rare among busy traffic, and are what an operator comes to read.
        "rejections": [line for line in latest_refusals(model, "rejected", 3) if line not in receipts],
        "config": _config(model),
        "storage": health.storage,
        "retention": None if retention is None else duration(retention),
        "projection": figures.projection_figure(model.policy, health.total_pulls),
        "changes": changes[:_LINES],
        "retractions": retractions[:_LINES],
    }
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
        charts["rate"] = figures.rate_figure(series, timeline, continuous=model.continuous)
        charts["allocation"] = figures.allocation_figure(series, timeline)
    if epsilons:
        charts["epsilon"] = figures.epsilon_figure([*epsilons, (end, health.effective_epsilon)], timeline)
    return charts


def _config(model: AlgorithmModel) -> dict[str, str]:
    """The settings as the API spells them, without those that this policy does not read."""
    of_policies = {name for policy in POLICIES.values() for name in settings_of(policy)}
    unread = of_policies - settings_of(type(model.policy)).keys()
    values = {"modelType": model.model_type, **model.settings.as_json()}
    return {
        name: json.dumps(value, ensure_ascii=False) for name, value in values.items() if name not in unread
    }
