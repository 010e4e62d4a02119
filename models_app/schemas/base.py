"""The base of every request, and the translation of pydantic's errors into ours."""

from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import cache, partial
from itertools import islice
from typing import Annotated, Any, Self, get_args

from msgspec import Struct, structs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    TypeAdapter,
    ValidationError,
    model_validator,
    with_config,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, ErrorDetails
from pydantic_core.core_schema import no_info_after_validator_function, no_info_before_validator_function
from typing_extensions import TypedDict

from models_app.errors import Cause, Invalid

#: Our messages for pydantic's error types. Other types keep pydantic's own.
_MESSAGES = {
    "missing": "this field is required",
    "model_type": "send a JSON object",
    "dict_type": "send a JSON object",
    "list_type": "send a valid list",
    "string_type": "send a valid string",
    "bool_type": "send a valid boolean",
    "int_type": "send a valid integer",
    "float_type": "send a valid number",
    "finite_number": "send a finite number",
    "literal_error": "send {expected}",
    "greater_than_equal": "send a number greater than or equal to {ge:.16g}",
    "less_than_equal": "send a number less than or equal to {le:.16g}",
    "string_pattern_mismatch": "text cannot contain the NUL character",
}
_CONFIG = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, allow_inf_nan=False)
#: A refusal names at most this many problems.
_PROBLEMS = 3


class Schema(BaseModel):
    """The base of request bodies: takes camelCase names, coerces no types, and refuses unknown fields."""

    model_config = ConfigDict(**_CONFIG, defer_build=True)

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validates users' data. A validator may raise ValueError with a Message, to mention fields."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _invalid(cls, error) from None

    @model_validator(mode="before")
    @classmethod
    def _cut_unknown_fields(cls, data: Any) -> Any:
        return _few_unknown(_types_by_name(cls), data) if cls.model_config["extra"] == "forbid" else data

    def given(self, field: str) -> bool:
        return field in self.model_fields_set


class LightSchema(Struct, kw_only=True, gc=False):
    """Like `Schema`, but a msgspec Struct, which is cheaper for requests that come by the thousand.

    `__post_init__` takes the place of a model validator.
    """

    @classmethod
    def parse(cls, data: Any) -> Self:
        try:
            return _validator(cls)(data)
        except ValidationError as error:
            raise _invalid(cls, error) from None

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """Pydantic checks the fields that were sent, as a dictionary, and the class adds the defaults."""
        types = {
            field.name: Annotated[field.type, Field(json_schema_extra={"default": field.default})]
            for field in structs.fields(cls)
        }
        sent: Any = TypedDict(cls.__name__, types, total=False)  # type: ignore[misc]
        sent.__doc__ = cls.__doc__
        fields = no_info_before_validator_function(
            partial(_few_unknown, _types_by_name(cls)), handler(with_config(_CONFIG)(sent))
        )
        return no_info_after_validator_function(lambda given: cls(**given), fields)


AnySchema = Schema | LightSchema


@cache
def _validator(schema: type[LightSchema]) -> Callable[[Any], Any]:
    return TypeAdapter(schema).validator.validate_python


def _few_unknown(known: Collection[Any], data: Any) -> Any:
    """Drops the unknown fields that a refusal would not name, since pydantic builds an error for each."""
    if type(data) is not dict or len(data) <= len(known) + _PROBLEMS:
        return data
    unknown = islice((name for name in data if name not in known), _PROBLEMS)
    return {name: data[name] for name in (*known, *unknown) if name in data}


def _invalid(schema: type[AnySchema], error: ValidationError) -> Invalid:
    invalid, problems = Invalid(""), error.errors(include_url=False, include_input=False)[:_PROBLEMS]
    invalid.causes = [_cause(schema, problem) for problem in problems]
    return invalid


def _cause(schema: type[AnySchema], problem: ErrorDetails) -> Cause:
    kind, location, context = problem["type"], problem["loc"], problem.get("ctx", {})
    # Unknown names are users' text, which may be long or unprintable.
    path = tuple(
        part if isinstance(part, int) else repr(part[:80])[1:-1] for part in location if part != "[key]"
    )
    if kind == "value_error":
        return Cause(path, context["error"].args[0])
    if kind == "extra_forbidden":
        known = _fields_at(schema, location[:-1])
        close = get_close_matches(str(location[-1])[:100], known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The fields are: {', '.join(known) or 'none'}."
        if len(location) == 2 and location[1] in _types_by_name(schema):
            hint = f"Send {location[1]} at the top of the body, beside {location[0]}."
        return Cause(path, f"unknown field. {hint}")
    return Cause(
        path or ("body",), f"{_MESSAGES[kind].format(**context) if kind in _MESSAGES else problem['msg']}."
    )


def _fields_at(schema: type[AnySchema], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        schema = next(_schemas_in(_types_by_name(schema).get(part)), schema)
    return list(map(str, _types_by_name(schema)))


@cache
def _types_by_name(schema: type[AnySchema]) -> dict[int | str | None, Any]:
    if issubclass(schema, Schema):
        return {field.alias: field.annotation for field in schema.model_fields.values()}
    return {to_camel(field.name): field.type for field in structs.fields(schema)}


def _schemas_in(annotation: Any) -> Iterator[type[AnySchema]]:
    if isinstance(annotation, type) and issubclass(annotation, AnySchema):
        yield annotation
    for argument in get_args(annotation):
        yield from _schemas_in(argument)
