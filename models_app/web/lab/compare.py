"""The lab's comparison page. A quick comparison runs in the request, and a slow one as a job."""

import json
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from models_app.core import clock
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.errors import NotFound
from models_app.forms.requests import actor
from models_app.lab.jobs import start_comparison
from models_app.lab.plans import plan_comparison
from models_app.templatetags.ui import Link
from models_app.web.access import page
from models_app.web.jobs import own_job
from models_app.web.lab.figures import present
from models_app.web.lab.forms import POLICIES, CompareForm

# The longest comparison that runs in the web process, which also serves scores.
QUICK_SECONDS = 1.0
# Proxies refuse much longer addresses. A model with too many counts for one gets a job's address instead.
_LONGEST_LINK = 3000
_SCENARIO_RUNS = 10


@page("read")
def scenarios(request: HttpRequest) -> HttpResponse:
    rows = []
    for name, scenario in SCENARIOS.items():
        policies = ["auto", "thompson_bandit", "epsilon_greedy"]
        if scenario.world(0, 0).visitors(0).attributes.size:
            policies.append("unpersonalized")
        query = {"environment": "scenario", "scenario": name, "policies": policies, "runs": _SCENARIO_RUNS}
        rows.append((Link(name, reverse("lab_compare", query=query)), scenario.summary))
    return render(request, "lab/scenarios.html", {"scenarios": rows})


@page("read")
def compare(request: HttpRequest) -> HttpResponse:
    """A quick comparison runs on GET, so it can be linked to. A long one needs a POST, and starts a job."""
    form = CompareForm(request.POST) if request.method == "POST" else CompareForm.from_query(request.GET)
    return form.attempt(lambda: _compare(request, form)) or _render(request, form, None)


def _compare(request: HttpRequest, form: CompareForm) -> HttpResponse:
    comparison = plan_comparison(**form.request)
    link = form.link()
    if comparison.seconds > QUICK_SECONDS or len(link) > _LONGEST_LINK:
        if request.method != "POST":
            return _render(request, form, None, long=True)
        job = start_comparison(request=form.request, query=form.values().urlencode(), actor=actor(request))
        return redirect("lab_comparison", job.pk)
    if request.method == "POST" or ("counts" in form.request and not form.linked_counts):
        return redirect(link)
    return _render(request, form, _remembered(json.dumps(form.request)), form.request.get("counts"))


@lru_cache(maxsize=8)
def _remembered(request: str) -> dict[str, Any]:
    """A cached comparison. The request holds the seed and any counts, which fix the result."""
    return plan_comparison(**json.loads(request)).run()


@page("read")
def long_comparison(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job = own_job(request, job_id)
    if "query" not in job.arguments:
        raise NotFound("unknown_job", "That job is not a comparison.")
    form, counts = CompareForm(QueryDict(job.arguments["query"])), job.arguments["request"].get("counts")
    return _render(request, form, job.result, counts, job=job)


def _render(
    request: HttpRequest,
    form: CompareForm,
    report: dict[str, Any] | None,
    counts: dict[str, Any] | None = None,
    **context: Any,
) -> HttpResponse:
    if report:
        context |= present(report, POLICIES)
    counted_at = clock.to_datetime(counts["at"]) if counts else None
    return render(request, "lab/compare.html", {"form": form, "counted_at": counted_at, **context})
