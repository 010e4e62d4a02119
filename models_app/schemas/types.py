"""Field types, each with its limit."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema
from pydantic_core import to_json

from models_app.core.ids import tidy_id
from models_app.core.settings import MAX_REWARD

MAX_BODY_BYTES = 2 * 1024 * 1024
MAX_BULK_ITEMS = 1_000
MAX_ARMS = 10_000
MAX_ID_LENGTH = 255
MAX_FREE_JSON_BYTES = 8 * 1024
MAX_PAYLOAD_BYTES = 16 * 1024
MAX_NESTING = 20
MAX_COUNT = 10**15
MIN_PSEUDO_COUNT = 1e-9  # far below this, a posterior's spread overflows

KEY_PATTERN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,254}")
_NO_NUL = r"^[^\x00]*$"


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _lower(value: str) -> str:
    if len(lower := value.lower()) > MAX_ID_LENGTH:  # İ becomes two characters
        raise ValueError(f"send at most {MAX_ID_LENGTH} characters, counted in lower case.")
    return lower


def _key(value: str) -> str:
    if not KEY_PATTERN.fullmatch(value):
        raise ValueError(
            "use up to 255 letters, digits and the signs _ . : -, starting with a letter or digit."
        )
    return value


def _moment(value: Any) -> datetime:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        if moment.tzinfo is not None and 1970 <= moment.year < 9999:
            return moment.astimezone(UTC)
    except (TypeError, ValueError):
        pass
    raise ValueError("send an ISO 8601 time since 1970 with an offset, such as 2026-01-31T09:30:00Z.")


def _check_nested(value: Any, depth: int) -> int:
    """Refuses what a database cannot store. Returns the digits that its numbers gain when written out."""
    if isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise ValueError(f"nest at most {MAX_NESTING} levels deep.")
        items = (*value, *value.values()) if isinstance(value, dict) else value
        return sum([_check_nested(item, depth + 1) for item in items])
    if isinstance(value, str) and "\x00" in value:
        raise ValueError("text cannot contain the NUL character.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("send finite numbers, not NaN or infinity.")
    has_exponent = isinstance(value, float) and value and not 1e-5 <= abs(value) < 1e16
    return round(abs(math.log10(abs(value)))) if has_exponent else 0


def json_within(most_bytes: int, whose: str = "") -> AfterValidator:
    def check(value: Any) -> Any:
        too_large = f"send at most {most_bytes // 1024} KB{whose}"
        if (size := len(to_json(value))) > most_bytes:
            raise ValueError(f"{too_large}.")
        # PostgreSQL gives 1e308 back as 309 digits, and so to every reader of the ledger.
        if size + _check_nested(value, 1) > most_bytes:
            raise ValueError(f"{too_large}, with numbers such as 1e300 counted as all their digits.")
        return value

    return AfterValidator(check)


Name = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, pattern=_NO_NUL)]
Id = Annotated[Name, BeforeValidator(_integer_as_text, json_schema_input_type=Name | int)]
#: Customer ids are normalised with `tidy_id`. Offer ids keep their spelling: see catalog/spellings.py.
CustomerId = Annotated[Id, AfterValidator(tidy_id)]
Label = Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=_NO_NUL)]
Text = Annotated[str, Field(max_length=10_000, pattern=_NO_NUL)]
Key = Annotated[
    str, AfterValidator(_key), WithJsonSchema({"type": "string", "pattern": f"^{KEY_PATTERN.pattern}$"})
]
OutcomeName = Annotated[Name, AfterValidator(_lower)]
ModelType = Literal["epsilon_greedy", "thompson_bandit", "auto", "find_best", "fixed_split"]
Reward = Annotated[float, Field(ge=-MAX_REWARD, le=MAX_REWARD)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(whole)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
FreeJson = Annotated[dict[str, Any], json_within(MAX_FREE_JSON_BYTES)]
PayloadJson = Annotated[Any, json_within(MAX_PAYLOAD_BYTES)]
Ids = Annotated[list[Id], Field(max_length=MAX_ARMS, fail_fast=True)]
CustomerIds = Annotated[list[CustomerId], Field(max_length=MAX_ARMS, fail_fast=True)]
