"""The `endpoint` decorator, which declares an API method's permission, parsing and OpenAPI entry at once."""

import inspect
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
from models_app.core.scope import Scope
from models_app.errors import Forbidden, Invalid
from models_app.schemas.base import Schema
from models_app.schemas.repairs import NoFields

Method = Callable[..., Any]
# An unescaped + in a time's offset reaches us as a space.
_LOST_PLUS = re.compile(r"(:\d\d|\.\d{3}|\.\d{6}) (\d\d:?\d\d)$")
#: The fields of a body or a query that name an existing model.
MODEL_FIELDS = ("model_key", "from_model")


def _digits(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value) else value


#: Parses a query parameter as an integer. Put it last in the field's `Annotated`.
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
    """Decorates a view method. The method receives the caller, and the path's parameters by name.

    A path's `id` arrives as `model`. `body` and `query` arrive parsed, if they are declared here.

    A key that is limited to some models is held to them here: in the path, and in any field that names a
    model. A method with no model in its path must take the key's `scope` and keep to it. If it does not
    take one, limited keys are refused.
    """

    def decorate(method: Method) -> Any:
        takes_scope = "scope" in inspect.signature(method).parameters

        @documented(name, tag, {status: returns}, body, parameters_of(query or NoFields))
        @requires(needs)
        @wraps(method)
        def handle(view: APIView, request: Request, **arguments: Any) -> Response:
            caller = caller_of(request)
            if "id" in arguments:
                arguments["model"] = get_model(arguments.pop("id"), caller.scope)
            elif caller.scope.patterns and not takes_scope:
                raise Forbidden("forbidden", "This call needs a key that is not limited to some models.")
            if takes_scope:
                arguments["scope"] = caller.scope
            # Both are parsed even if undeclared, so that a field which would be ignored is refused.
            parsed_query = (query or NoFields).parse(_query(request))
            parsed_body = (body or NoFields).parse(decode(read_body(request)))
            _check_named_models(caller.scope, parsed_query, parsed_body)
            if query:
                arguments["query"] = parsed_query
            if body:
                arguments["body"] = parsed_body
            return Response(method(view, caller, **arguments), status)

        return handle

    return decorate


def _check_named_models(scope: Scope, *requests: Schema) -> None:
    for request in requests if scope.patterns else ():
        for field in MODEL_FIELDS:
            if reference := getattr(request, field, None):
                get_model(reference, scope)
        if key := getattr(request, "key", None):
            scope.check_name(key)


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
