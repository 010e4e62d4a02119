"""The service's own state."""

from django.db import connection
from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from rest_framework.request import Request
from rest_framework.response import Response

from models_app.api import metrics
from models_app.api.auth import PUBLIC, caller_of, requires
from models_app.api.endpoint import ApiView
from models_app.db import disk
from models_app.errors import Unavailable


def check_health() -> dict[str, str]:
    """Raises Unavailable unless the database could store a decision now."""
    with connection.cursor() as cursor:
        # Managed PostgreSQL services turn read-only when their disk fills.
        cursor.execute("SELECT 'off'" if connection.vendor == "sqlite" else "SHOW transaction_read_only")
        if cursor.fetchone() != ("off",):
            raise Unavailable("database_read_only", "The database is read-only, so nothing can be stored.")
    if disk.is_full():
        raise Unavailable("disk_full", "The database's disk is full, so nothing can be stored.")
    return {"status": "ok"}


class HealthzView(ApiView):
    authentication_classes = ()

    @requires(PUBLIC)
    def get(self, request: Request) -> Response:
        return Response(check_health())


class MetricsView(ApiView):
    @requires("read")
    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(
            metrics.exposition(caller_of(request).scope), content_type=CONTENT_TYPE_PLAIN_0_0_4
        )
