"""A model's Integration tab."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from models_app.catalog.model_queries import get_model
from models_app.health.report import model_health
from models_app.web.access import page
from models_app.web.snippets import page_tag, snippets


@page("read")
def integration(request: HttpRequest, key: str) -> HttpResponse:
    model, url = get_model(key), settings.PUBLIC_URL or request.build_absolute_uri("/")
    health = model_health(model)
    context = {
        "snippets": snippets(model, url, bool(health.arms)),
        "tag": page_tag(model, url, slots=len(health.slots)),
    }
    return render(request, "integration/page.html", {"model": model, **context})
