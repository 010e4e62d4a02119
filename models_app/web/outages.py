"""The page for a database that is down or busy. The API words its own answer."""

import logging

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from models_app.db import OUTAGES

logger = logging.getLogger(__name__)


class OutageMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return outage_page(exception) if isinstance(exception, OUTAGES) else None


def outage_page(error: Exception) -> HttpResponse:
    logger.warning("A page could not reach the database: %s", str(error).partition("\n")[0])
    # Without the request: its user and its messages would need the database.
    return HttpResponse(render_to_string("503.html"), status=503, headers={"Retry-After": "5"})
