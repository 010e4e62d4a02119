"""DRF views of score and respond, for session logins and WSGI servers. Other calls take the fast path."""

from inspect import getdoc
from typing import Any

from drf_spectacular.utils import OpenApiParameter
from pydantic.alias_generators import to_camel
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response

from models_app.accounts.addresses import visitor_address
from models_app.api.auth import ANY_ROLE, PUBLIC, caller_of, requires
from models_app.api.bodies import read_body
from models_app.api.endpoint import ApiView
from models_app.api.openapi import documented
from models_app.api.route import VISITOR, Envelope, Reply, Route

_KEY = OpenApiParameter("Idempotency-Key", str, "header", description="Another place for idempotencyKey.")
_FOR_BROWSERS = " A browser key may call it, and its reply leaves out every figure about the model."


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, headers=reply.headers)


def view_of(route: Route) -> type[ApiView]:
    name, headers = to_camel(route.name), [_KEY] if route.name in ("score", "recommend", "respond") else []
    about = f"{getdoc(route)}{_FOR_BROWSERS if route.for_browsers else ''}"

    # The route checks the role itself, once it has read the body: a dry run needs less than a decision.
    @requires(PUBLIC if route.keyless else ANY_ROLE)
    @documented(
        name, "Score and respond", route.replies, route.body, headers, about, route.keyless, route.error_body
    )
    def post(view: ApiView, request: Request, id: str = "") -> Response:
        caller = VISITOR if route.keyless else caller_of(request)
        envelope = Envelope(
            model=id,
            query=request.META.get("QUERY_STRING", ""),
            idempotency_key=request.headers.get("Idempotency-Key"),
            origin=request.headers.get("Origin"),
            # Behind a proxy, the middleware has already made this the visitor's.
            address=lambda: visitor_address(request.META.get("REMOTE_ADDR", "")),
        )
        try:
            admitted, limit = route.admit(caller, envelope)
            (result,) = route.commit([route.work(admitted, envelope, read_body(request, limit))])
        except Exception as error:
            result = error
        return _response(route.answer(caller, envelope, result))

    @requires(PUBLIC)
    def options(view: ApiView, request: Request, id: str = "") -> Response:
        if reply := route.preflight(request.headers.get("Origin")):
            return _response(reply)
        raise MethodNotAllowed("OPTIONS")

    reads_no_cookie: dict[str, Any] = {"authentication_classes": ()} if route.keyless else {}
    return type(name, (ApiView,), {"post": post, "options": options, **reads_no_cookie})
