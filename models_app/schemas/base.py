"""The base of every request, and the translation of pydantic's errors into ours."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from models_app.errors import Invalid

_MESSAGES = {
    "missing": "this field is required",
    "model_type": "send a JSON object",
    "dict_type": "send a JSON object",
    "string_pattern_mismatch": "text cannot contain the NUL character",
}


class Schema(BaseModel):
    """Takes camelCase names, converts no types, and refuses unknown fields."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def parse(cls, data: Any, where: str = "") -> Self:
        """Validates users' data. `where` is its place in a larger body."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)[:3]
            raise Invalid(" ".join(_describe(cls, problem, where) for problem in problems)) from None

    def given(self, field: str) -> bool:
        return field in self.model_fields_set


def _describe(schema: type[Schema], problem: ErrorDetails, where: str) -> str:
    path = where
    for part in problem["loc"]:
        path += f"[{part}]" if isinstance(part, int) else "" if part == "[key]" else f".{_short(part)}"
    path = path.removeprefix(".")
    if problem["type"] == "extra_forbidden":
        known = _fields_at(schema, problem["loc"][:-1])
        close = get_close_matches(str(problem["loc"][-1])[:100], known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The fields are: {', '.join(known) or 'none'}."
        return f"{path}: unknown field. {hint}"
    message = _MESSAGES.get(problem["type"], problem["msg"]).removeprefix("Value error, ")
    message = message.replace("Input should be", "send").replace("send greater", "send a number greater")
    message = message.replace("send less", "send a number less")
    if not path and problem["type"] == "value_error":
        return f"{message}."
    return f"{path or 'body'}: {message}."


def _short(name: str) -> str:
    return repr(name[:80])[1:-1]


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
