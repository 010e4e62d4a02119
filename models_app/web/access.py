"""Who may open a page, and what every page answers when it cannot be shown."""

from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers

from models_app.errors import Forbidden, NotFound
from models_app.forms.base import refusal_text
from models_app.forms.requests import can, require, to_login

View = Callable[..., HttpResponseBase]
#: Scripts come from our own files alone. Plotly needs inline styles.
CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; base-uri 'none'"
)


def page(ability: str) -> Callable[[View], View]:
    """A decorator for views that need a login with `ability`. NotFound and Forbidden get their pages."""

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return to_login(request)
            if request.path == "/" and not can(request, ability):
                return redirect("api-docs")  # the one page that every role can open
            require(request, ability)
            try:
                response = view(request, *args, **kwargs)
            except NotFound as error:
                response = render(request, "404.html", {"message": refusal_text(error)}, status=404)
            except Forbidden as error:
                raise PermissionDenied(refusal_text(error)) from None
            if response.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
                response.content = render_to_string("405.html", request=request)  # type: ignore[attr-defined]
            response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
            add_never_cache_headers(response)
            return response

        return checked

    return decorate
