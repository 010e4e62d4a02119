"""Declares an API method once: who may call it, what it takes and gives, and so its OpenAPI entry."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from pydantic import BeforeValidator, Field
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from models_app.api.auth import PUBLIC, caller_of, requires
from models_app.api.bodies import decode, read_body
from models_app.api.openapi import documented, parameters_of
from models_app.catalog.model_queries import get_model
from models_app.errors import Invalid
from models_app.schemas.base import Schema
from models_app.schemas.repairs import NoFields

Method = Callable[..., Any]
# An unescaped + in a time's offset reaches us as a space.
_LOST_PLUS = re.compile(r"(:\d\d|\.\d{3}|\.\d{6}) (\d\d:?\d\d)$")


def _digits(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value) else value


#: Put last in the annotation of a whole number in a query.
FROM_TEXT = BeforeValidator(_digits)


class PageQuery(Schema):
    limit: Annotated[int, Field(ge=1, le=100), FROM_TEXT] = 20
    cursor: str | None = Field(None, pattern="^[0-9a-f]{1,32}$", description="From the page before.")


class ApiView(APIView):
    @requires(PUBLIC)
    def options(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        raise MethodNotAllowed("OPTIONS")


def endpoint(
    name: str,
    *,
    tag: str,
    needs: str,
    returns: Any = None,
    status: int = 200,
    body: type[Schema] | None = None,
    query: type[Schema] | None = None,
) -> Callable[[Method], Method]:
    """Wraps a view's method, which is given the caller and then, by name, the parts of the path.

    A path's `id` arrives as `model`. `body` and `query` arrive parsed, if they are declared here.
    """

    def decorate(method: Method) -> Any:
        @documented(name, tag, {status: returns}, body, parameters_of(query or NoFields))
        @requires(needs)
        @wraps(method)
        def handle(view: APIView, request: Request, **arguments: Any) -> Response:
            if "id" in arguments:
                arguments["model"] = get_model(arguments.pop("id"))
            # Both are parsed even if undeclared, so that a field which would be ignored is refused.
            parsed_query = (query or NoFields).parse(_query(request))
            parsed_body = (body or NoFields).parse(decode(read_body(request)))
            if query:
                arguments["query"] = parsed_query
            if body:
                arguments["body"] = parsed_body
            return Response(method(view, caller_of(request), **arguments), status)

        return handle

    return decorate


def _query(request: Request) -> dict[str, str]:
    values = {}
    for name, (value, *more) in request.query_params.lists():
        if more:
            raise Invalid(f"{name[:80]!r} is in the query more than once. Send it once.")
        values[name] = _LOST_PLUS.sub(r"\1+\2", value) if name in ("from", "to") else value
    return values


def page(rows: QuerySet[Any], query: PageQuery, present: Callable[[Any], Any]) -> dict[str, Any]:
    """Newest first. The cursor is the last row's key, so rows that arrive meanwhile shift nothing."""
    if query.cursor is not None:
        try:
            rows = rows.filter(pk__lt=query.cursor)
        except (ValueError, ValidationError):
            raise Invalid("send the one that the page before gave.", field="cursor") from None
    found = list(rows.order_by("-pk")[: query.limit + 1])
    more = len(found) > query.limit
    cursor = str(found[-2].pk).replace("-", "") if more else None
    return {
        "data": [present(row) for row in found[: query.limit]],
        "pagination": {"cursor": cursor, "hasMore": more},
    }
