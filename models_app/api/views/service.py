"""The service's own state."""

from django.db import connection
from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from rest_framework.request import Request
from rest_framework.response import Response

from models_app.api import metrics
from models_app.api.auth import PUBLIC, requires
from models_app.api.endpoint import ApiView


def check_health() -> dict[str, str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return {"status": "ok"}


class HealthzView(ApiView):
    authentication_classes = ()

    @requires(PUBLIC)
    def get(self, request: Request) -> Response:
        return Response(check_health())


class MetricsView(ApiView):
    @requires("read")
    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(metrics.exposition(), content_type=CONTENT_TYPE_PLAIN_0_0_4)
