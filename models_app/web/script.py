"""The script that other sites' pages load, and its type declarations. They need no login."""

from pathlib import Path

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import conditional_page, require_safe

_FOLDER = Path(__file__).parents[1] / "script"
_TYPES = {"kaireon.js": "text/javascript", "kaireon.d.ts": "text/plain"}


@require_safe
@gzip_page
@cache_control(public=True, max_age=3600)
@conditional_page
def script(request: HttpRequest, name: str) -> HttpResponse:
    # A tag with an integrity hash loads its script through CORS.
    headers = {"Access-Control-Allow-Origin": "*"}
    return HttpResponse((_FOLDER / name).read_bytes(), f"{_TYPES[name]}; charset=utf-8", headers=headers)
