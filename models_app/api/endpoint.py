"""Declares an API method once: its role, what it takes, what it gives, and so its OpenAPI entry."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic import BeforeValidator, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from models_app.api.auth import caller_of
from models_app.api.errors import Error
from models_app.api.openapi import parameters_of, schema_of
from models_app.api.wire import decode, read_body
from models_app.catalog.model_queries import get_model
from models_app.errors import Invalid
from models_app.schemas.base import Schema
from models_app.schemas.repairs import NoFields

Method = Callable[..., Any]
# An unescaped + in a time's offset reaches us as a space.
_LOST_PLUS = re.compile(
    r"(?<=:\d\d) (?=\d\d:?\d\d$)|(?<=\.\d{3}) (?=\d\d:?\d\d$)|(?<=\.\d{6}) (?=\d\d:?\d\d$)"
)


def _digits(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value) else value


#: Put last in the annotation of a whole number in a query.
FROM_TEXT = BeforeValidator(_digits)


class PageQuery(Schema):
    limit: Annotated[int, Field(ge=1, le=100), FROM_TEXT] = 20
    cursor: str | None = Field(None, pattern="^[0-9a-f]{1,32}$", description="From the page before.")


class ApiView(APIView):
    metadata_class = None


def documented(
    name: str,
    *,
    tag: str,
    replies: dict[int, Any],
    body: type[Schema] | None = None,
    parameters: Sequence[OpenApiParameter] = (),
    keyless: bool = False,
) -> Callable[[Method], Method]:
    responses: dict[Any, Any] = {
        status: OpenApiResponse(schema_of(kind) if kind else None, "Done." if status < 400 else "Refused.")
        for status, kind in replies.items()
    }
    responses["default"] = OpenApiResponse(schema_of(Error), "An error, with its cause and remedy.")
    auth: Any = [{}] if keyless else [{"bearer": []}, {"header": []}]
    return extend_schema(
        operation_id=name,
        tags=[tag],
        auth=auth,
        parameters=list(parameters),
        request={"application/json": schema_of(body)} if body else None,
        responses=responses,
    )


def endpoint(
    name: str,
    *,
    tag: str,
    needs: str,
    returns: Any = None,
    status: int = 200,
    body: type[Schema] | None = None,
    query: type[Schema] = NoFields,
) -> Callable[[Method], Method]:
    """Wraps a view's method, which takes any of `actor`, `model`, `body`, `query` and the path's parts."""

    def decorate(method: Method) -> Method:
        wanted = method.__code__.co_varnames[
            : method.__code__.co_argcount + method.__code__.co_kwonlyargcount
        ]

        @documented(name, tag=tag, replies={status: returns}, body=body, parameters=parameters_of(query))
        @wraps(method)
        def handle(view: APIView, request: Request, **given: Any) -> Response:
            caller = caller_of(request)
            caller.require(needs)
            if "id" in given:
                given["model"] = get_model(given["id"])
            given |= {
                "actor": caller.actor,
                "query": query.parse(_query(request)),
                "body": (body or NoFields).parse(decode(read_body(request))),
            }
            return Response(method(view, **{key: given[key] for key in wanted[1:]}), status)

        return handle

    return decorate


def _query(request: Request) -> dict[str, str]:
    values = {}
    for name, (value, *more) in request.query_params.lists():
        if more:
            raise Invalid(f"{name[:80]!r} is in the query more than once. Send it once.")
        values[name] = _LOST_PLUS.sub("+", value) if name in ("from", "to") else value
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
