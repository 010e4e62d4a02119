"""Shows each page in its reader's time zone, which zone.js keeps in a cookie."""

from collections.abc import Callable

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone

from models_app.forms.moments import zone_named

COOKIE = "kaireon_zone"
_FOR_PROGRAMS = ("/api/", "/ofrep/")
Handler = Callable[[HttpRequest], HttpResponseBase]


def in_users_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        name = "" if request.path_info.startswith(_FOR_PROGRAMS) else request.COOKIES.get(COOKIE, "")
        with timezone.override(zone_named(name)):
            return get_response(request)

    return middleware
