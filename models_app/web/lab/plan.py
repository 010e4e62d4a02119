"""How long a test will take: the lab's page, and a fragment for other pages."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from models_app.core.policies import POLICIES
from models_app.core.simulation.planning import Estimate, Plan, plan
from models_app.models import AlgorithmModel
from models_app.web.access import page
from models_app.web.lab.forms import PlanForm


@page("read")
def plan_a_test(request: HttpRequest) -> HttpResponse:
    form = PlanForm.from_query(request.GET)
    planned = form.attempt(lambda: plan(**form.cleaned_data))
    return render(request, "lab/plan.html", {"form": form, "plan": planned, "rows": _rows(planned)})


@page("read")
def estimate(request: HttpRequest) -> HttpResponse:
    """A sentence on `policy`, or a table of all. Bad input is answered with a 200, which htmx shows."""
    form, policy = PlanForm(request.GET), request.GET.get("policy")
    planned = form.attempt(lambda: plan(**form.cleaned_data, policies=[policy] if policy else list(POLICIES)))
    rows = _rows(planned)
    sentence = rows[0][1].sentence(f"“{rows[0][0]}”") if policy and rows else None
    context = {"form": form, "plan": planned, "rows": rows, "sentence": sentence}
    return render(request, "lab/estimate.html", context)


def _rows(planned: Plan | None) -> list[tuple[str, Estimate]]:
    return [(AlgorithmModel.TYPES[each.policy], each) for each in planned.estimates] if planned else []
