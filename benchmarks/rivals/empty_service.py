"""Replies that do no work, on Kaireon's own web server: the limits of what it could reach.

`through_django` is an empty DRF view behind Kaireon's middleware and threads. `bare` skips Django.
"""

import json
import os
from typing import Any

os.environ["DJANGO_SETTINGS_MODULE"] = "kaireon.settings"

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.urls import re_path

from kaireon.wsgi import application as site

# isort: split
from rest_framework.response import Response
from rest_framework.views import APIView

from models_app.api.site import SITE_THREADS

REPLY = {"recommendationId": "0" * 32, "offerId": "offer-0", "status": "recorded"}
_BYTES = json.dumps(REPLY).encode()


class Empty(APIView):
    authentication_classes = permission_classes = ()

    def get(self, request: Any) -> Response:
        return Response(REPLY)

    post = get


urlpatterns = [re_path("", Empty.as_view())]
settings.ROOT_URLCONF = __name__
through_django = WSGIMiddleware(site, workers=SITE_THREADS)  # type: ignore[arg-type]


async def bare(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": _BYTES})
