"""A model's Integration tab, and the first steps that a new model's page shows."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from models_app.catalog.model_queries import get_model
from models_app.core import clock, metric_wording
from models_app.forms.access import NewKeyForm
from models_app.forms.requests import actor, require
from models_app.health.serving import serving_now
from models_app.models import AlgorithmModel, ApiKey, Role
from models_app.web.access import page
from models_app.web.page_tag import TagForm
from models_app.web.snippets import snippets, successes


class ModelKeyForm(NewKeyForm):
    """A client or browser key that reaches one model, and is named after it."""

    name = models = expires_at = None  # type: ignore[assignment]
    role = forms.ChoiceField(choices=[(role, role) for role in (Role.CLIENT.value, ApiKey.BROWSER)])
    origins = forms.CharField(  # type: ignore[assignment]
        label="Your site's address",
        required=False,
        help_text="Such as https://shop.example.com. Put spaces between several.",
    )

    def clean(self) -> dict[str, Any]:
        origins, key = self.cleaned_data.get("origins", "").replace(",", " ").split(), self.subject.key
        return self.cleaned_data | {"name": key, "models": [key], "origins": origins}


@page("read")
def integration(request: HttpRequest, key: str) -> HttpResponse:
    model, secret = get_model(key), None
    key_form = ModelKeyForm.from_request(request, model)
    if key_form.is_bound:
        require(request, key_form.needs)
    # No redirect follows a client key: its secret would have to be stored somewhere to survive it.
    if key_form.submit(actor(request)):
        issued, secret = key_form.result
        if issued.published_secret:
            messages.success(request, f"Issued the browser key {issued}. The tag below has it.")
            query = request.GET.dict() | {"key": issued.pk}
            return redirect(reverse("integration", args=[model.key], query=query, fragment="page-tag"))
    tag_form = TagForm(model, request.GET)
    context = {"key_form": key_form, "tag_form": tag_form, "tag": tag_form.tag(_origin(request))}
    return render(request, "integration/page.html", context | first_steps(request, model, secret))


def first_steps(request: HttpRequest, model: AlgorithmModel, secret: str | None = None) -> dict[str, Any]:
    """The context of integration/first_steps.html, which the tab shares."""
    return {
        "model": model,
        "obstacle": _obstacle(model),
        "successes": successes(model.settings.rules()),
        "objective": model.settings.objective and metric_wording.objective(model.settings.objective),
        "snippets": snippets(model, _origin(request), secret),
        "has_key": secret is not None,
    }


def _obstacle(model: AlgorithmModel) -> str | None:
    """What must change before the snippets can teach the model anything."""
    if not model.settings.auto_add_arms and not serving_now(model).chances:
        if model.arms.filter(status="active", exhausted_until__gt=clock.utcnow()).exists():
            return "limits"
        return "dates" if model.arms.filter(status="active").exists() else "arms"
    return None if model.status == "active" else "status"


def _origin(request: HttpRequest) -> str:
    return (settings.PUBLIC_URL or request.build_absolute_uri("/")).rstrip("/")
