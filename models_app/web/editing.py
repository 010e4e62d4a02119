"""Creating a model and changing its settings, with the ε curve that they give."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import escape
from pydantic.alias_generators import to_camel

from models_app.catalog.arm_queries import total_pulls
from models_app.catalog.model_queries import find_model, get_model
from models_app.catalog.roles import check_retention
from models_app.core import make_policy
from models_app.core.settings import Settings
from models_app.core.wording import exact_duration
from models_app.errors import Forbidden, Invalid
from models_app.forms.base import field_name, refusal_text
from models_app.forms.fields import as_typed
from models_app.forms.limits import seen_attributes
from models_app.forms.models import ModelFields, NewModelForm, SettingsForm
from models_app.forms.requests import abilities, can, require, role_of
from models_app.forms.retention import in_words
from models_app.health.storage import model_storage, would_prune
from models_app.models import AlgorithmModel
from models_app.web.access import page
from models_app.web.figures import Figure, projection_figure
from models_app.web.lab.forms import PlanForm
from models_app.web.repair_links import challenger_link

_CURVE = ("epsilon", "decay_rate", "min_epsilon")


@page(NewModelForm.needs)
def new_model(request: HttpRequest) -> HttpResponse:
    form = NewModelForm.from_request(request)
    if form.carry_out(request):
        return redirect(form.result)
    plan = PlanForm()
    del plan.fields["offers"]  # the page's script counts those that are typed
    for field in plan.fields.values():
        field.widget.attrs["form"] = "plan"
    return _render(request, "models/new.html", form, plan=plan)


@page("read")
def settings(request: HttpRequest, key: str) -> HttpResponse:
    form = SettingsForm.from_request(request, get_model(key))
    context = _stored(form.subject)
    if form.is_bound:
        require(request, form.needs)
        if form.carry_out(request):
            return redirect(form.result)
    elif can(request, form.needs):
        context |= _proposal(request, form)
    else:
        for field in form.fields.values():
            field.disabled = True
    return _render(request, "models/settings.html", form, **context)


def _proposal(request: HttpRequest, form: SettingsForm) -> dict[str, Any]:
    """Fills the form in with the values that a link proposes, and says what those would change."""
    asked = {field_name(name): request.GET[name] for name in request.GET}
    try:
        proposed = form.propose(asked)
    except Invalid as error:
        return {"bad_link": refusal_text(error)}
    policy = form.typed_policy(asked) or {}
    return {"proposed": proposed, "trial": challenger_link(form.subject, policy, abilities(request))}


def _stored(model: AlgorithmModel) -> dict[str, Any]:
    """What the page says of a model, beside its form."""
    retention = model.settings.retention_seconds
    as_sent = {"modelType": model.model_type, "config": model.settings.as_json()}
    return {
        "attribute_names": [(name, as_typed(name)) for name in seen_attributes(model)],
        "storage": model_storage(model),
        "retention": None if retention is None else exact_duration(retention),
        "as_json": json.dumps(as_sent, indent=2, ensure_ascii=False),
    }


@page("edit")
def curve(request: HttpRequest) -> HttpResponse:
    figure = _projection(find_model(request.GET.get("model", "")), request.GET)
    return render(request, "partials/figure.html", {"id": "projection", "figure": figure})


@page("edit")
def retention(request: HttpRequest, key: str) -> HttpResponse:
    """The preview, shown while typing, of what a new retention setting would delete."""
    model = get_model(key)
    seconds = SettingsForm(model, request.GET, role=role_of(request)).typed_retention()
    if seconds is None or seconds == model.settings.retention_seconds:
        return HttpResponse()
    try:
        check_retention(model, seconds, role_of(request))
    except Forbidden as error:
        return HttpResponse(escape(refusal_text(error)))
    return HttpResponse(escape(in_words(seconds, would_prune(model, seconds))))


def _render(request: HttpRequest, template: str, form: ModelFields, **context: Any) -> HttpResponse:
    projection = _projection(form.subject, {field.name: field.value() for field in form})
    context |= {"model": form.subject, "form": form, "projection": projection}
    return render(request, template, context)


def _projection(model: AlgorithmModel | None, typed: Any) -> Figure | None:
    """The ε curve for the form's current values, or None while they are invalid."""
    base = model or AlgorithmModel(config=Settings().as_json())
    try:
        changes = {to_camel(name): float(typed[name]) for name in _CURVE if name in typed}
        policy = make_policy(typed.get("model_type", base.model_type), base.config | changes)
    except (TypeError, ValueError):
        return None
    if model is None:
        return projection_figure(policy, 0)
    return projection_figure(policy, total_pulls(model.arms.all(), model.excess_pulls), model.policy)
