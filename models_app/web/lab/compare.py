"""The lab's comparison page. A quick comparison runs in the request, and a slow one as a job."""

import json
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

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
    quick = comparison.seconds <= QUICK_SECONDS
    if request.method != "POST":
        if not quick:
            return _render(request, form, None, long=True)
        report = comparison.run() if "model" in form.request else _remembered(json.dumps(form.request))
        return _render(request, form, report)
    query = request.POST.copy()
    query.pop("csrfmiddlewaretoken", None)
    if quick:
        return redirect(f"{reverse('lab_compare')}?{query.urlencode()}")
    job = start_comparison(request=form.request, query=query.urlencode(), actor=actor(request))
    return redirect("lab_comparison", job.pk)


@lru_cache(maxsize=8)
def _remembered(request: str) -> dict[str, Any]:
    """A cached comparison. Only for those that read no model's counts, where the seed fixes the result."""
    return plan_comparison(**json.loads(request)).run()


@page("read")
def long_comparison(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job = own_job(request, job_id)
    if "query" not in job.arguments:
        raise NotFound("unknown_job", "That job is not a comparison.")
    return _render(request, CompareForm(QueryDict(job.arguments["query"])), job.result, job=job)


def _render(
    request: HttpRequest, form: CompareForm, report: dict[str, Any] | None, **context: Any
) -> HttpResponse:
    if report:
        context |= present(report, POLICIES)
    return render(request, "lab/compare.html", {"form": form, **context})
