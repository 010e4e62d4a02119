"""The base of every request, and the translation of pydantic's errors into ours."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from models_app.errors import Cause, Invalid

#: Our words for pydantic's kinds of error. It has words of its own for the rest.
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


class Schema(BaseModel):
    """Takes camelCase names, converts no types, and refuses unknown fields."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validates users' data. A validator may raise ValueError with a Message, to mention fields."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            invalid = Invalid("")
            problems = error.errors(include_url=False, include_input=False)[:3]
            invalid.causes = [_cause(cls, problem) for problem in problems]
            raise invalid from None

    def given(self, field: str) -> bool:
        return field in self.model_fields_set


def _cause(schema: type[Schema], problem: ErrorDetails) -> Cause:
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
        return Cause(path, f"unknown field. {hint}")
    return Cause(
        path or ("body",), f"{_MESSAGES[kind].format(**context) if kind in _MESSAGES else problem['msg']}."
    )


def _fields_at(schema: type[Schema], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        for field in schema.model_fields.values():
            if field.alias == part:
                schema = next(_schemas_in(field.annotation), schema)
                break
    return [str(field.alias) for field in schema.model_fields.values()]


def _schemas_in(annotation: Any) -> Iterator[type[Schema]]:
    if isinstance(annotation, type) and issubclass(annotation, Schema):
        yield annotation
    for argument in get_args(annotation):
        yield from _schemas_in(argument)
