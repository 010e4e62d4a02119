"""Serving behind a proxy: a request counts as sent by the visitor, and to KAIREON_PUBLIC_URL if it is set."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from axes.helpers import get_client_username
from axes.models import AccessAttempt, AccessLog
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port
from django.utils import timezone

from models_app.accounts.addresses import forwarded_for, parse_address, visitor_address

#: Wrong passwords for one user, from all addresses together, after which no new address may try.
FAILURES_FROM_ANYWHERE = 20
_FOR_PROGRAMS = ("/api/v1/", "/ofrep/", "/healthz", "/metrics")

View = Callable[[HttpRequest], HttpResponse]


def from_visitor(get_response: View) -> View:
    """Middleware that gives a request the visitor's address in place of a proxy's."""

    def middleware(request: HttpRequest) -> HttpResponse:
        peer = request.META.get("REMOTE_ADDR", "")
        request.META["REMOTE_ADDR"] = visitor_address(peer, _forwarded_for(request.META))
        return get_response(request)

    return middleware


def as_public(get_response: View) -> View:
    """Middleware that gives a request the public URL's scheme and host.

    The scheme comes from the setting and not from a header, so no proxy can cause a redirect loop.
    """
    public = urlsplit(str(settings.PUBLIC_URL))

    def middleware(request: HttpRequest) -> HttpResponse:
        request.META["wsgi.url_scheme"] = public.scheme
        if request.path.startswith(_FOR_PROGRAMS) or _is_internal(request.META.get("HTTP_HOST", "")):
            request.META["HTTP_HOST"] = public.netloc
        return get_response(request)

    return middleware


def failure_limit(request: HttpRequest, credentials: dict[str, Any] | None) -> int:
    """How many wrong passwords django-axes allows this user from this address.

    A proxy that does not overwrite X-Forwarded-For lets visitors claim a new address for each guess, so there
    is a limit across all addresses too. An address that the user has logged in from before is exempt.
    """
    username = get_client_username(request, credentials)
    since = timezone.now() - settings.AXES_COOLOFF_TIME
    recent = AccessAttempt.objects.filter(username=username, attempt_time__gte=since)
    if recent.aggregate(all=Sum("failures_since_start", default=0))["all"] >= FAILURES_FROM_ANYWHERE:
        known = AccessLog.objects.filter(username=username, ip_address=request.META["REMOTE_ADDR"])
        if not known.exists():
            return 0
    return int(settings.LOGIN_FAILURES)


def _is_internal(host: str) -> bool:
    """Whether a Host header is an IP address or a dotless name, such as a proxy uses for its upstream."""
    domain = split_domain_port(host)[0]
    return "." not in domain or parse_address(domain.strip("[]")) is not None


def _forwarded_for(meta: dict[str, Any]) -> str:
    if "asgi.scope" not in meta:
        return str(meta.get("HTTP_X_FORWARDED_FOR", ""))
    # Read the raw headers: META would append a forged X_Forwarded_For to the proxy's X-Forwarded-For.
    return forwarded_for(meta["asgi.scope"])
