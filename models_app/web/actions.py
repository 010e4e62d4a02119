"""The generic page for an `ActionForm`, such as a reset: the form, its preview and its confirmation."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from models_app.catalog.arm_queries import get_arm
from models_app.catalog.model_queries import get_model
from models_app.forms.actions import ActionForm
from models_app.forms.repairs import RetractForm
from models_app.forms.requests import actor, role_of
from models_app.models import AlgorithmModel, ApiKey, Arm, BalanceRepair, Retraction
from models_app.repairs.retractions import get_retraction
from models_app.repairs.undo import get_repair_to_undo
from models_app.web.access import View, page


def named_model(request: HttpRequest, key: str) -> AlgorithmModel:
    return get_model(key)


def named_arm(request: HttpRequest, key: str) -> Arm:
    return get_arm(get_model(key), request.GET.get("offer_id", ""))


def named_retraction(request: HttpRequest, key: str, retraction_id: str) -> Retraction:
    return get_retraction(get_model(key), retraction_id)


def named_repair(request: HttpRequest, key: str, repair_id: str) -> BalanceRepair:
    return get_repair_to_undo(get_model(key), repair_id, actor(request), role_of(request))


def named_key(request: HttpRequest, key_id: int) -> ApiKey:
    return get_object_or_404(ApiKey, pk=key_id)


def action_page(kind: type[ActionForm], find: Callable[..., Any] = named_model, **options: Any) -> View:
    """Makes the view for a form class. `find` loads the form's subject from the URL's parameters."""

    @page(kind.needs)
    def view(request: HttpRequest, **address: Any) -> HttpResponse:
        form = kind.from_request(request, find(request, **address), **options)
        back = form.model.get_absolute_url() if form.model else reverse("keys")
        if form.carry_out(request):
            return redirect(back)
        context = {"model": form.model, "back": back, "form": form, "preview": form.preview()}
        return render(request, "actions/page.html", context)

    return view


@page(RetractForm.needs)
def selection(request: HttpRequest, key: str) -> HttpResponse:
    """What retracting the range selected on a chart would do."""
    form = RetractForm(get_model(key), request.GET)
    return render(request, "health/selection.html", {"form": form, "preview": form.attempt(form.dry_run)})
