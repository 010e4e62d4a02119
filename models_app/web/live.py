"""Pages that refresh themselves. live.js asks for the same address and swaps in the marked regions."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render


def render_live(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    if "HX-Request" in request.headers:
        # A refresh must not use up a message that is meant for another tab.
        context = {**context, "messages": ()}
    return render(request, template, context)
