"""Describes the request and reply types in the OpenAPI schema."""

from dataclasses import dataclass
from typing import Any

from drf_spectacular.utils import OpenApiParameter
from pydantic import TypeAdapter

from models_app.schemas.base import Schema

_REFERENCE = "#/components/schemas/{model}"
_components: dict[str, Any] = {}


@dataclass(frozen=True)
class PageOf:
    item: Any


def schema_of(kind: Any) -> dict[str, Any]:
    if isinstance(kind, PageOf):
        pagination = _object(cursor={"type": ["string", "null"]}, hasMore={"type": "boolean"})
        return _object(data={"type": "array", "items": schema_of(kind.item)}, pagination=pagination)
    _components[kind.__name__] = kind
    return {"$ref": _REFERENCE.format(model=kind.__name__)}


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
    return [(path.rstrip("/"), *rest) for path, *rest in endpoints if path.startswith("/api/v1/")]


def add_components(result: dict[str, Any], **_unused: Any) -> dict[str, Any]:
    _, schemas = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(kind)) for name, kind in _components.items()],
        ref_template=_REFERENCE,
    )
    result["components"] = {
        "schemas": schemas["$defs"],
        "securitySchemes": {
            "bearer": {"type": "http", "scheme": "bearer"},
            "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        },
    }
    return result
