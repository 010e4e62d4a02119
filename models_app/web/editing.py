"""Creating a model, its settings and status, and its arms."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from pydantic.alias_generators import to_camel, to_snake

from models_app.catalog.arm_queries import get_arm, total_pulls
from models_app.catalog.arms import change_arm
from models_app.catalog.model_queries import find_model, get_model
from models_app.catalog.models import update_model
from models_app.core import make_policy
from models_app.core.settings import Settings
from models_app.forms import NewArmForm, NewModelForm, SettingsForm
from models_app.forms.base import ModelServiceForm
from models_app.forms.requests import actor, posted
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.config import Config
from models_app.schemas.models import ArmChange, ModelBody
from models_app.web.access import page
from models_app.web.figures import projection_figure
from models_app.web.plotting import Figure

_CURVE = ("epsilon", "decay_rate", "min_epsilon")


class LabelForm(ModelServiceForm):
    offer_id = forms.CharField(disabled=True, strip=False, help_text="Callers use it, so it cannot change.")
    label = forms.CharField(required=False, help_text="Shown beside the offer id on these pages.")

    def perform(self, actor: str) -> Arm:
        offer_id, body = self.cleaned_data["offer_id"], ArmChange.parse({"label": self.cleaned_data["label"]})
        return change_arm(model=self.model, offer_id=offer_id, body=body, actor=actor)


def done(request: HttpRequest, model: AlgorithmModel, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("health", model.key)


def active_fallback(model: AlgorithmModel) -> str | None:
    """A retired fallback offer is never served: the leader takes its place."""
    offer = model.settings.fallback_offer
    return offer if offer and model.arms.filter(offer_id=offer, status="active").exists() else None


@page("edit")
def new_model(request: HttpRequest) -> HttpResponse:
    form = NewModelForm(posted(request))
    if form.submit(actor(request)):
        return done(request, form.result, "The model is created.")
    return render(
        request, "models/settings.html", {"form": form, "projection": _projection(None, _shown(form))}
    )


@page("edit")
def settings(request: HttpRequest, key: str) -> HttpResponse:
    model = get_model(key)
    form, proposed = SettingsForm(model, posted(request)), []
    if form.submit(actor(request)):
        return done(request, form.result, "The settings are saved. They apply from the next decision.")
    if not form.is_bound:  # a link can propose values
        asked = {to_snake(name): request.GET[name] for name in request.GET}
        values = {
            name: value for name, value in asked.items() if name in ("model_type", *Config.model_fields)
        }
        before = {name: form[name].value() for name in values}
        form.propose(values)
        proposed = [(form[name], value) for name, value in before.items()]
    context = {
        "model": model,
        "form": form,
        "proposed": proposed,
        "projection": _projection(model, _shown(form)),
    }
    return render(request, "models/settings.html", context)


@page("edit")
def curve(request: HttpRequest) -> HttpResponse:
    figure = _projection(find_model(request.GET.get("model", "")), request.GET)
    return render(request, "partials/figure.html", {"id": "projection", "figure": figure})


def _shown(form: forms.Form) -> dict[str, Any]:
    return {field.name: field.value() for field in form}


def _projection(model: AlgorithmModel | None, typed: Any) -> Figure | None:
    """The ε curve of what is in the form, or None while that makes no sense."""
    base = model or AlgorithmModel(config=Settings().as_json())
    try:
        changes = {to_camel(name): float(typed[name]) for name in _CURVE if name in typed}
        policy = make_policy(typed.get("model_type", base.model_type), base.config | changes)
    except (TypeError, ValueError):
        return None
    if model is None:
        return projection_figure(policy, 0)
    return projection_figure(policy, total_pulls(model.arms.all(), model.excess_pulls), model.policy)


@page("edit")
def set_status(request: HttpRequest, key: str, status: str) -> HttpResponse:
    model = get_model(key)
    if request.method == "POST":
        update_model(model=model, body=ModelBody.parse({"status": status}), actor=actor(request))
        return done(request, model, f"The model is {status}.")
    return render(
        request, f"models/status_{status}.html", {"model": model, "fallback": active_fallback(model)}
    )


@page("edit")
def add_arm(request: HttpRequest, key: str) -> HttpResponse:
    model = get_model(key)
    form = NewArmForm(model, posted(request))
    if form.submit(actor(request)):
        return done(request, model, f"Added {form.result.offer_id}.")
    return render(request, "models/add_arm.html", {"model": model, "form": form})


@page("edit")
def label_arm(request: HttpRequest, key: str) -> HttpResponse:
    model = get_model(key)
    arm = get_arm(model, request.GET.get("offer_id", ""))
    form = LabelForm(model, posted(request), initial={"offer_id": arm.offer_id, "label": arm.label})
    if form.submit(actor(request)):
        return done(request, model, f"Saved the label of {arm.offer_id}.")
    return render(request, "models/label_arm.html", {"model": model, "form": form})


@page("edit")
def set_arm_status(request: HttpRequest, key: str, status: str) -> HttpResponse:
    model = get_model(key)
    arm = get_arm(model, request.GET.get("offer_id", ""))
    if request.method == "POST":
        body = ArmChange.parse({"status": status})
        change_arm(model=model, offer_id=arm.offer_id, body=body, actor=actor(request))
        return done(request, model, f"{arm.offer_id} is {status}.")
    others = model.arms.filter(status="active").exclude(pk=arm.pk).count()
    return render(request, f"models/arm_{status}.html", {"model": model, "arm": arm, "others": others})
