"""An offer's limits and its audience, as users send them."""

import sys
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from models_app.core.attribute_paths import LONGEST_NAME
from models_app.core.audiences import MAX_CONDITIONS, MAX_VALUES
from models_app.core.limits import MAX_LIMITS
from models_app.schemas.base import Schema
from models_app.schemas.features import quote
from models_app.schemas.types import MAX_COUNT, Name, json_within, whole

_AUDIENCE_BYTES = 16 * 1024


class LimitBody(Schema):
    of: Name = Field(description="views, an outcome's name, which is counted, or a metric, which is summed.")
    max: float = Field(gt=0, le=MAX_COUNT, description="The offer stops once this much is used.")
    seconds: float | None = Field(None, ge=1, le=1e9, description="In any window this long. Null is ever.")
    per_customer: bool = Field(
        False, description="For each customer apart. It does not bind anonymous visits."
    )

    def stored(self) -> dict[str, Any]:
        """Only the fields that say something."""
        optional = {"seconds": self.seconds and whole(self.seconds), "perCustomer": self.per_customer}
        return {"of": self.of, "max": whole(self.max)} | {
            name: each for name, each in optional.items() if each
        }


def _range(name: str, sent: dict[str, Any]) -> dict[str, Any]:
    bounds = {end: each for end, each in sent.items() if each is not None}
    if not bounds or not sent.keys() <= {"min", "max"}:
        raise ValueError(f"{quote(name)} takes a list of values, or a range with min, max or both.")
    if not all(type(each) in (int, float) and abs(each) <= sys.float_info.max for each in bounds.values()):
        raise ValueError(f"the min and max of {quote(name)} must be numbers.")
    if len(bounds) == 2 and bounds["min"] > bounds["max"]:
        raise ValueError(f"nobody can match {quote(name)}, since its min is above its max.")
    return bounds


def _values(name: str, sent: list[Any]) -> list[Any]:
    if not sent:
        raise ValueError(
            f"nobody can match {quote(name)}, since it lists no value. To allow any, leave it out."
        )
    if len(sent) > MAX_VALUES:
        raise ValueError(f"{quote(name)} has {len(sent):,} values. Send at most {MAX_VALUES:,}.")
    if any(isinstance(each, list | dict) for each in sent):
        raise ValueError(f"each value of {quote(name)} must be a text, a boolean, a number or null.")
    return sent


def _audience(sent: dict[str, Any]) -> dict[str, Any]:
    if len(sent) > MAX_CONDITIONS:
        raise ValueError(f"name at most {MAX_CONDITIONS} attributes, not {len(sent):,}.")
    audience: dict[str, Any] = {}
    for given, condition in sent.items():
        if not 0 < len(name := given.strip()) <= LONGEST_NAME or name in audience:
            raise ValueError(f"give each attribute once, with a name of 1 to {LONGEST_NAME} characters.")
        if isinstance(condition, dict):
            audience[name] = _range(name, condition)
        elif condition is None:
            raise ValueError(
                f"{quote(name)} is null. To allow any value leave it out, and for none send [null]."
            )
        else:
            audience[name] = _values(name, condition if isinstance(condition, list) else [condition])
    return audience


_VALUE = {"type": ["string", "boolean", "number"]}
_BOUND = {"type": ["number", "null"]}
_CONDITION = {
    "anyOf": [
        _VALUE,
        {"type": "array", "minItems": 1, "items": {"anyOf": [_VALUE, {"type": "null"}]}},
        {"type": "object", "properties": {"min": _BOUND, "max": _BOUND}, "additionalProperties": False},
    ]
}

Limits = Annotated[list[Annotated[LimitBody, AfterValidator(LimitBody.stored)]], Field(max_length=MAX_LIMITS)]
AudienceBody = Annotated[
    dict[str, Any],
    json_within(_AUDIENCE_BYTES),
    AfterValidator(_audience),
    WithJsonSchema({"type": "object", "additionalProperties": _CONDITION}),
]
