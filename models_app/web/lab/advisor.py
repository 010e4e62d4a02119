"""Which policy suits a model, and a button that applies it."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from models_app.catalog.model_queries import get_model, search_models
from models_app.errors import KaireonError, NotFound
from models_app.forms.base import refusal_text
from models_app.forms.requests import abilities, actor, posted, require, role_of
from models_app.health.overview import PAGE_SIZE
from models_app.lab.jobs import apply_advice, is_outdated, start_advice, why_no_advice
from models_app.models import AlgorithmModel
from models_app.web.access import page
from models_app.web.jobs import own_job
from models_app.web.lab.forms import AdviceForm
from models_app.web.overview import typed_search
from models_app.web.repair_links import challenger_link


@page("read")
def choose_model(request: HttpRequest) -> HttpResponse:
    search = typed_search(request.GET)
    models = search_models(AlgorithmModel.objects.exclude(status="archived"), search).order_by("key")
    found = Paginator(models, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "lab/advisors.html", {"models": found, "search": search})


@page("read")
def ask(request: HttpRequest, key: str) -> HttpResponse:
    model = get_model(key)
    form = AdviceForm(posted(request))
    if job := form.attempt(lambda: start_advice(model=model, actor=actor(request), **form.cleaned_data)):
        return redirect("advice", model.key, job.pk)
    return render(
        request, "lab/advisor.html", {"model": model, "form": form, "obstacle": why_no_advice(model)}
    )


@page("read")
def answer(request: HttpRequest, key: str, job_id: UUID) -> HttpResponse:
    model, job = get_model(key), own_job(request, job_id)
    if job.arguments.get("advice_for") != model.uid:
        raise NotFound("unknown_job", f"That job is not advice for {model.key}.")
    advice = job.result
    if request.method == "POST" and advice:
        require(request, "edit")
        try:
            apply_advice(model=model, advice=advice, actor=actor(request), role=role_of(request))
        except KaireonError as error:
            messages.error(request, refusal_text(error))
            return redirect("advisor", model.key)
        messages.success(request, f"Now using {advice['recommended']['label']}. The counts were kept.")
        return redirect(model)
    context = {"model": model, "form": AdviceForm(initial=job.arguments), "job": job, "advice": advice}
    if advice:
        # Enough decimals to show three digits of what is at stake, whatever the unit of a reward.
        stake = advice["best_reward"] - advice["even_reward"]
        digits = f"{sum(stake < 10.0**power for power in range(2, -6, -1))}g"
        decisions, best = advice["decisions"], advice["recommended"]
        context |= {
            "digits": digits,
            "trial": challenger_link(
                model, {"modelType": best["model_type"], **best["changes"]}, abilities(request)
            ),
            "outdated": is_outdated(advice, model),
            "options": [(option, option["reward"] / decisions) for option in advice["options"]],
            "even_rate": advice["even_reward"] / decisions,
            "best_rate": advice["best_reward"] / decisions,
        }
    return render(request, "lab/advisor.html", context)
