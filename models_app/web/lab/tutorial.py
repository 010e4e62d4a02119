"""The step-through ε-greedy tutorial. The server makes the pulls with the real policy's code."""

from dataclasses import asdict
from itertools import islice

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from models_app.core.simulation.tutorial import walk
from models_app.web.access import page
from models_app.web.lab.forms import TUTORIAL_PULLS, PullsForm, TutorialForm

PULLS_AT_ONCE = 100


@page("read")
def step_through(request: HttpRequest) -> HttpResponse:
    form = TutorialForm.from_query(request.GET)
    run = {"rates": form.true_rates, "limit": TUTORIAL_PULLS} if form.is_valid() else None
    return render(request, "lab/step.html", {"form": form, "run": run})


@page("read")
def pulls(request: HttpRequest) -> HttpResponse:
    form = PullsForm.from_query(request.GET)
    if not form.is_valid():
        return JsonResponse({"errors": form.errors}, status=400)
    data = form.cleaned_data
    run = walk(form.true_rates, data["epsilon"], data["seed"], form.stats, form.script)
    return JsonResponse({"pulls": [asdict(pull) for pull in islice(run, PULLS_AT_ONCE)]})
