"""The login page, and single sign-on's way to the provider and back."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth import views
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from models_app.accounts.provider import Provider
from models_app.accounts.users import admit
from models_app.errors import Forbidden, KaireonError
from models_app.web.access import CONTENT_POLICY

#: The provider is asked only at sign-in, so this is how long a user whom it has removed can stay.
SESSION_LENGTH = timedelta(hours=8)
#: Anyone can begin a sign-in, so the session that remembers one is kept no longer than Authlib keeps it.
_TIME_TO_SIGN_IN = timedelta(hours=1)


class LoginView(views.LoginView):
    """Never calls the provider, so it works when that is down."""

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        context["sign_on"] = settings.OIDC and _public("sign_on")
        return super().render_to_response(context, headers={"Content-Security-Policy": CONTENT_POLICY})

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        self.request.session.set_expiry(None)  # an abandoned sign-in has shortened it
        return response


def _step(view: Callable[[HttpRequest, Provider], HttpResponse]) -> Callable[..., HttpResponse]:
    """Makes a view that exists only with a provider, and whose refusals get their page."""

    @never_cache
    @require_GET
    @wraps(view)
    def step(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC:
            raise Http404
        try:
            return view(request, settings.OIDC)
        except KaireonError as error:
            return _refused(request, error, request.GET.get("next", "/"))

    return step


def _refused(request: HttpRequest, error: KaireonError, next_url: str) -> HttpResponse:
    context = {"error": error, "sign_on": _public("sign_on"), "next": next_url}
    response = render(request, "registration/refused.html", context, status=error.status)
    response["Content-Security-Policy"] = CONTENT_POLICY
    return response


@_step
def begin(request: HttpRequest, provider: Provider) -> HttpResponse:
    from models_app.accounts import oidc

    next_url = request.GET.get("next", "")
    if not url_has_allowed_host_and_scheme(next_url, request.get_host(), request.is_secure()):
        next_url = "/"
    address = oidc.begin(request, provider, _public("signed_on"), next_url, afresh="afresh" in request.GET)
    if not request.user.is_authenticated:
        request.session.set_expiry(_TIME_TO_SIGN_IN)
    return HttpResponseRedirect(address)


@_step
def finish(request: HttpRequest, provider: Provider) -> HttpResponse:
    from models_app.accounts import oidc

    try:
        claims, next_url = oidc.finish(request, provider)
    except KaireonError as error:
        if error.code == "stale_sign_in" and request.user.is_authenticated:
            return HttpResponseRedirect("/")  # the Back button, after signing in
        raise
    try:
        user = admit(provider, claims)
    except Forbidden as error:
        auth.logout(request)
        return _refused(request, error, next_url)
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(SESSION_LENGTH)
    return HttpResponseRedirect(next_url)


def _public(name: str) -> str:
    """A page's public address. A sign-in must begin there, since its cookie must be there when it ends."""
    return f"{settings.PUBLIC_URL}{reverse(name)}"
