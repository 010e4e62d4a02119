"""Model Health."""

from datetime import timedelta
from itertools import chain
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, QueryDict, StreamingHttpResponse
from django.utils.http import content_disposition_header

from models_app.catalog.layouts import Layout
from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.core.inference.findings.base import MOST_ARMS
from models_app.core.inference.findings.restrictions import AT_A_LIMIT
from models_app.errors import NotFound
from models_app.forms.requests import abilities
from models_app.health import activity
from models_app.health.assessments import assess
from models_app.health.metric_table import metric_table
from models_app.health.reasons import FEW_REWARDS, rewards_seen
from models_app.health.report import Health, model_health
from models_app.health.timeseries import Charted, timeseries
from models_app.models import AuditEntry, Retraction
from models_app.schemas.reports import FinishReport, MetricTable
from models_app.web import figures
from models_app.web.access import page
from models_app.web.features import features_panel
from models_app.web.integration import first_steps
from models_app.web.live import render_live
from models_app.web.metrics import as_csv, grid, offers_to_a_page
from models_app.web.panel import ArmsPanel, arms_panel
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
    charts = _charts(health, RANGES[period], _charted(health, request.GET), changes, retractions)
    # Bars take their arms' colours from the charts only if every arm has one.
    panel = arms_panel(health, request.GET, {} if health.arms[figures.MAX_SERIES :] else charts["colours"])
    context: dict[str, Any] = {
        "model": model,
        "health": health,
        "summary": summary(health, abilities(request)),
        "result": report(health),
        "findings": [
            (each, repair_link(model, each.repair, abilities(request))) for each in _listed(health.findings)
        ],
        "features": features_panel(health.features, Layout.of(model)),
        "panel": panel,
        "metrics": _metrics(health, panel, request.GET),
        "ranges": RANGES,
        "range": period,
        "charts": charts,
        "slots_are_known": _slots_are_known(health),
    }
    is_starting = context["summary"].is_new and model.status in ("active", "draft")
    if is_starting and "HX-Request" not in request.headers:  # A refresh leaves that card alone.
        context |= first_steps(request, model)
    return render_live(request, "health/page.html", context)


@page("read")
def metrics_file(request: HttpRequest, key: str) -> StreamingHttpResponse:
    model = get_model(key)
    (assessment,) = assess([model])
    return _download(metric_table(assessment, assessment.arms.standing.offers), f"{model.key}-metrics.csv")


@page("read")
def result_file(request: HttpRequest, key: str) -> StreamingHttpResponse:
    model = get_model(key)
    if not (model.report and (table := FinishReport.parse(model.report).table)):
        raise NotFound("not_found", f"Model {model.key} has no stored table. It may have been reopened.")
    return _download(table, f"{model.key}-result.csv")


def _download(table: MetricTable | None, name: str) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    # Without the byte order mark, Excel misreads labels that are not ASCII.
    chunks = chain(["\ufeff"], as_csv(table))
    return StreamingHttpResponse(chunks, content_type="text/csv; charset=utf-8", headers=headers)


def _metrics(health: Health, panel: ArmsPanel, query: QueryDict) -> dict[str, Any] | None:
    """One page of the table. It follows the arms' search and order, but withheld offers come first."""
    ordered = sorted(panel.found, key=lambda arm: arm.status != "withheld")
    offers = [arm.offer_id for arm in ordered if arm.offer_id != health.baseline]
    shown = Paginator(offers, offers_to_a_page(len(health.metrics))).get_page(query.get("offers"))
    if (table := metric_table(health.assessment, list(shown))) is None:
        return None
    found, model = grid(table), health.model
    is_wanted = not (found.is_plain and model.policy.seeks_reward) or bool(model.settings.baseline)
    # A finished model's result has the table already.
    is_open = "offers" in query or (is_wanted and not model.shipped_offer)
    return {"grid": found, "page": shown, "is_open": is_open}


def _charted(health: Health, query: QueryDict) -> Charted | None:
    """The metric that was asked for. By default, what the model seeks: None stands for the reward."""
    metrics = {found.metric.name: found.metric for found in health.metrics}
    weights = {metric.name: weight for metric, weight in health.model.settings.objective_metrics}
    usual = max(weights, key=weights.__getitem__, default="")
    metric = metrics.get(query.get("metric", "")) or metrics.get(usual)
    return Charted(metric, len(metrics)) if metric else None


def _charts(
    health: Health,
    span: timedelta | None,
    charted: Charted | None,
    changes: list[AuditEntry],
    retractions: list[Retraction],
) -> dict[str, Any]:
    model, now = health.model, clock.utcnow()
    start = now - span if span else None
    series = timeseries(model, start, points=_POINTS, max_arms=figures.MAX_SERIES, charted=charted)
    metric = charted.metric if charted else None
    epsilons = [] if model.policy.keeps_customers else activity.epsilon_history(model, start)
    marked = [entry for entry in changes if entry.action not in figures.UNMARKED]
    start = start or min([now, *series.starts[:1], *(when for when, _ in epsilons[:1])])
    end = now
    if not span and series.ends:  # idle time since the last event would only squeeze the history
        last = max([series.ends[-1], *(entry.at for entry in marked), *(when for when, _ in epsilons[-1:])])
        end = min(now, last + max((last - start) / 30, _SHORTEST_TAIL))
    timeline = figures.Timeline(start, end, marked, retractions)
    charts: dict[str, Any] = {"colours": figures.series_colours(series), "metric": metric}
    if any(any(arm.decisions if metric else arm.pulls) for arm in series.arms):
        charts["rate"] = figures.rate_figure(series, timeline, model, metric)
    if any(any(arm.pulls) for arm in series.arms):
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


def _listed(findings: list[Finding]) -> list[Finding]:
    """A limit of the model's can use up very many arms, and the arms panel marks each."""
    at_a_limit = [each for each in findings if each.code in AT_A_LIMIT]
    return [each for each in findings if each.code not in AT_A_LIMIT] + at_a_limit[:MOST_ARMS]
