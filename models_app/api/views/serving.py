"""Score and respond through Django: for a login, and under a WSGI server. The fast path answers the rest."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter
from pydantic.alias_generators import to_camel
from rest_framework.request import Request
from rest_framework.response import Response

from models_app.api.auth import ANY_ROLE, PUBLIC, caller_of, requires
from models_app.api.bodies import read_body
from models_app.api.endpoint import ApiView
from models_app.api.openapi import documented
from models_app.api.serving import BROWSER, Route, cors_headers, result_or_raise

_KEY = OpenApiParameter("Idempotency-Key", str, "header", description="Another place for idempotencyKey.")


class KeylessView(ApiView):
    """Reads no key and no cookie, and any page may call it."""

    authentication_classes = ()

    @requires(PUBLIC)
    def options(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return Response(status=204)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Response:
        self.headers.update(cors_headers(request.headers.get("Origin")))
        return super().finalize_response(request, response, *args, **kwargs)


def view_of(route: Route) -> type[ApiView]:
    name, headers = to_camel(route.name), [_KEY] if route.name in ("score", "respond") else []

    # The route checks the role itself, once it has read the body: a dry run needs less than a decision.
    @requires(PUBLIC if route.keyless else ANY_ROLE)
    @documented(name, "Score and respond", route.replies, route.body, headers, route.__doc__, route.keyless)
    def post(view: ApiView, request: Request, id: str = "") -> Response:
        caller = BROWSER if route.keyless else caller_of(request)
        query, key = request.META.get("QUERY_STRING", ""), request.headers.get("Idempotency-Key")
        (result,) = route.commit([route.work(caller, id, query, read_body(request), key)])
        return Response(*route.reply(result_or_raise(result)))

    return type(name, (KeylessView if route.keyless else ApiView,), {"post": post})
