"""Repairs. Each is carried out only with the very values whose effect was just shown."""

import hashlib
from typing import Any

from django.contrib import messages
from django.forms import DateTimeField, TextInput
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from models_app.catalog.model_queries import get_model
from models_app.errors import Conflict
from models_app.forms import ResetLearningForm, ResetOfferForm, RestoreForm, RetractForm, retracted_arms
from models_app.forms.repairs import returning_arms
from models_app.forms.requests import actor
from models_app.models import Retraction
from models_app.repairs.retractions import describe, get_retraction, undo_retraction
from models_app.web.access import page
from models_app.web.editing import done

RepairForm = ResetOfferForm | ResetLearningForm | RestoreForm | RetractForm


@page("manage")
def reset_offer(request: HttpRequest, key: str) -> HttpResponse:
    return _repair(request, key, ResetOfferForm, "reset_offer", "The arm is reset.")


@page("manage")
def reset_learning(request: HttpRequest, key: str) -> HttpResponse:
    return _repair(request, key, ResetLearningForm, "reset_learning", "Every arm is reset.")


@page("manage")
def restore(request: HttpRequest, key: str) -> HttpResponse:
    return _repair(request, key, RestoreForm, "restore", "The snapshot is restored.")


@page("manage")
def retract(request: HttpRequest, key: str) -> HttpResponse:
    return _repair(request, key, RetractForm, "retract", "The decisions are retracted.")


@page("manage")
def selection(request: HttpRequest, key: str) -> HttpResponse:
    """What retracting the range selected on a chart would do."""
    form = RetractForm(get_model(key), request.GET)
    return render(request, "health/selection.html", {"model": form.model, "form": form, **_preview(form)})


@page("manage")
def undo(request: HttpRequest, key: str, retraction_id: str) -> HttpResponse:
    model = get_model(key)
    retraction = get_retraction(model, retraction_id)
    if request.method != "POST":
        context = {
            "retraction": retraction,
            "filters": describe(retraction),
            "arms": returning_arms(retraction),
        }
        return render(request, "repairs/undo.html", {"model": model, **context})
    try:
        undo_retraction(model=model, retraction_id=retraction_id, actor=actor(request))
    except Conflict as error:
        messages.warning(request, error.message)
        return redirect("health", key)
    return done(request, model, "The retraction is undone, and its decisions count again.")


def _repair(request: HttpRequest, key: str, kind: type[RepairForm], name: str, message: str) -> HttpResponse:
    model = get_model(key)
    # A link can fill the form in, and so open with its preview.
    data = request.POST if request.method == "POST" else request.GET
    form = kind(model, data if data or not kind.base_fields else None)
    _keep_exact_times(form)
    values = hashlib.sha256(ascii(form.cleaned_data).encode()).hexdigest() if form.is_valid() else None
    confirmed = request.POST.get("confirm")
    if values and confirmed == values and form.submit(actor(request)):
        return done(request, model, f"{message} You can undo this from the audit trail.")
    context = {"model": model, "form": form, "values": values, "changed": confirmed not in (None, values)}
    return render(request, f"repairs/{name}.html", context | _preview(form))


def _keep_exact_times(form: RepairForm) -> None:
    """A finding gives times to the microsecond, which a browser's date picker would silently drop."""
    for field in form:
        typed = field.data or ""
        if isinstance(field.field, DateTimeField) and len(typed) > len("2026-01-31T09:30:00"):
            field.field.widget = TextInput()


def _preview(form: RepairForm) -> dict[str, Any]:
    preview = form.preview()
    if isinstance(preview, Retraction):
        return {"retraction": preview, "arms": retracted_arms(preview)}
    return {"arms": preview}
