"""Describes the request and reply types in the OpenAPI schema."""

from collections.abc import Sequence
from types import UnionType
from typing import Any, NamedTuple, get_args

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from models_app.api.errors import Error
from models_app.api.examples import BODY_EXAMPLES, PATH_EXAMPLES
from models_app.schemas.base import AnySchema, Schema

_REFERENCE = "#/components/schemas/{model}"
#: Classes that the schema publishes under another name. Clients generated from it depend on those names.
_PUBLISHED_NAMES = {
    "BulkDecisions": "Decisions",
    "BulkOutcomeRequest": "BulkReport",
    "CountsDocument": "Counts",
    "OutcomeRequest": "Report",
}
_components: dict[str, Any] = {}


class _PublishedSchema(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        return _PUBLISHED_NAMES.get(name) or super().normalize_name(name)


class PageOf(NamedTuple):
    item: Any


def documented(
    name: str,
    tag: str,
    replies: dict[int, Any],
    body: type[AnySchema] | None,
    parameters: Sequence[OpenApiParameter],
    description: str | None = None,
    keyless: bool = False,
    error: Any = Error,
) -> Any:
    """A decorator that adds a view method to the OpenAPI schema, by default with its docstring."""
    responses: dict[Any, Any] = {
        status: OpenApiResponse(schema_of(kind) if kind else None, "Done." if status < 400 else "Refused.")
        for status, kind in replies.items()
    }
    responses["default"] = OpenApiResponse(schema_of(error), "An error, with its cause and remedy.")
    auth: Any = [{}] if keyless else [{"bearer": []}, {"header": []}]
    return extend_schema(
        operation_id=name,
        description=description,
        tags=[tag],
        auth=auth,
        parameters=parameters,
        request={"application/json": schema_of(body)} if body else None,
        responses=responses,
    )


def schema_of(kind: Any) -> dict[str, Any]:
    if isinstance(kind, PageOf):
        pagination = _object(cursor={"type": ["string", "null"]}, hasMore={"type": "boolean"})
        return _object(data={"type": "array", "items": schema_of(kind.item)}, pagination=pagination)
    if isinstance(kind, UnionType):
        return {"anyOf": list(map(schema_of, get_args(kind)))}
    name = _PUBLISHED_NAMES.get(kind.__name__, kind.__name__)
    _components[name] = kind
    return {"$ref": _REFERENCE.format(model=name)}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def parameters_of(query: type[Schema]) -> list[OpenApiParameter]:
    parameters = []
    for name, schema in query.model_json_schema()["properties"].items():
        # A query has no null, and its ids are text.
        while "anyOf" in schema:
            schema = {key: value for key, value in schema.items() if key != "anyOf"} | schema["anyOf"][0]
        details = {key: value for key, value in schema.items() if value is not None and key != "title"}
        parameters.append(OpenApiParameter(name, details, description=details.pop("description", "")))
    return parameters


def without_trailing_slashes(endpoints: list[Any]) -> list[Any]:
    roots = ("/api/v1/", "/ofrep/v1/")
    return [(path.rstrip("/"), *rest) for path, *rest in endpoints if path.startswith(roots)]


def _add_examples(operation: dict[str, Any]) -> None:
    """Adds a working example. Swagger UI would otherwise invent a body with every field, which fails."""
    if example := BODY_EXAMPLES.get(operation["operationId"]):
        operation["requestBody"]["content"]["application/json"]["example"] = example
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path" and parameter["name"] in PATH_EXAMPLES:
            parameter["example"] = PATH_EXAMPLES[parameter["name"]]


def _add_summary(operation: dict[str, Any]) -> None:
    """Makes the description's first sentence the summary, which the docs show beside the path."""
    first, _, rest = operation.pop("description").partition(". ")
    operation["summary"] = first.removesuffix(".")
    if rest:
        operation["description"] = rest


def add_components(result: dict[str, Any], **_unused: Any) -> dict[str, Any]:
    for operations in result["paths"].values():
        for operation in operations.values():
            _add_summary(operation)
            _add_examples(operation)
    result["info"]["description"] += (
        " The examples use the model that the one for `POST /algorithm-models` creates."
    )
    kinds: Any = [
        (name, "validation" if issubclass(kind, AnySchema) else "serialization", TypeAdapter(kind))
        for name, kind in _components.items()
    ]
    _, schemas = TypeAdapter.json_schemas(kinds, ref_template=_REFERENCE, schema_generator=_PublishedSchema)
    result["components"] = {
        "schemas": {name: schema | {"title": name} for name, schema in schemas["$defs"].items()},
        "securitySchemes": {
            "bearer": {"type": "http", "scheme": "bearer"},
            "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        },
    }
    return result
