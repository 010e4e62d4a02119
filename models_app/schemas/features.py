"""An offer's features, and the factors of a layout, as users send them."""

import json
import re
import sys
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from models_app.core.ids import tidy
from models_app.schemas.types import MAX_ID_LENGTH, json_within

MAX_FEATURES = 16
MAX_NAME_LENGTH = 64
MAX_COMBINATIONS = 1_000
MAX_FACTORS_BYTES = 256 * 1024
#: Stands between the values in a combination's id.
JOINER = "|"

Value = str | bool | int | float


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


def value_text(value: Value) -> str:
    """A value as it is written in an id, a table or a form.

    >>> [value_text(each) for each in ("a", True, 2, 0.5)]
    ['a', 'true', '2', '0.5']
    """
    return value if isinstance(value, str) else json.dumps(value)


def text_value(text: str) -> Value:
    """The value that a typed text stands for.

    >>> [text_value(each) for each in ("TRUE", "-2", "9.90", "1e-07", "007", "1e5")]
    [True, -2, 9.9, 1e-07, '007', '1e5']
    """
    is_value = re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[+-][0-9]{2,3})?", text.lower())
    value: Value = json.loads(text.lower()) if is_value else text
    return value


def value_key(value: Value) -> str:
    """The same for values that differ only in letter case, or as 1 and "1"."""
    return value_text(value).casefold()


def _text(text: str, most: int, what: str) -> str:
    if len(text := tidy(text)) > most:
        raise ValueError(f"{what} has {len(text):,} characters. Send at most {most}.")
    if "\x00" in text or text.encode(errors="ignore").decode() != text:
        raise ValueError(f"{what} cannot contain the NUL character, or half of a surrogate pair.")
    return text


def _by_tidy_name(sent: dict[str, Any]) -> dict[str, Any]:
    if (count := sum(value not in (None, "") for value in sent.values())) > MAX_FEATURES:
        raise ValueError(f"send at most {MAX_FEATURES} names, not {count:,}.")
    names: dict[str, str] = {}
    for given in sent:
        if not (name := _text(given, MAX_NAME_LENGTH, f"the name {quote(given)}")):
            raise ValueError("a name is blank. Give each one a name.")
        if name.casefold() in names:
            raise ValueError(
                f"{quote(names[name.casefold()])} and {quote(given)} are one name. Send it once."
            )
        names[name.casefold()] = name
    return dict(zip(names.values(), sent.values(), strict=True))


def _value(value: Any, what: str) -> Value:
    if isinstance(value, str):
        return _text(value, MAX_ID_LENGTH, what)
    if not isinstance(value, int | float):
        raise ValueError(f"{what} must be one text, boolean or number.")
    if not abs(value) <= sys.float_info.max:
        raise ValueError(f"{what} must be a finite number.")
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def tidy_features(sent: dict[str, Any]) -> dict[str, Value]:
    """Checks an offer's features, and leaves out those that it lacks.

    >>> tidy_features({" topic": "sport ", "words": 800.0, "author": "", "video": None})
    {'topic': 'sport', 'words': 800}
    """
    given = ((name, value) for name, value in _by_tidy_name(sent).items() if value is not None)
    features = {name: _value(value, f"the value of {quote(name)}") for name, value in given}
    return {name: value for name, value in features.items() if value != ""}


def id_of(level: Any) -> Value:
    """The value that one of a factor's entries stands for. An entry is a value, or `{id, content}`."""
    value: Value = level["id"] if isinstance(level, dict) else level
    return value


def content_of(level: Any) -> Any:
    return level["content"] if isinstance(level, dict) else level


def _level(level: Any, name: str) -> Any:
    what, has_fields = f"a value of {quote(name)}", isinstance(level, dict)
    if has_fields and not {"id"} <= level.keys() <= {"id", "content"}:
        raise ValueError(f"{what} is an object, so it takes an id and a content, and no other field.")
    advice = "" if has_fields else ' For other content, send {"id": "short-name", "content": …}.'
    try:
        value = _value(id_of(level), what)
    except ValueError as error:
        raise ValueError(f"{error}{advice}") from None
    if value == "":
        raise ValueError(f'{what} is blank. To show nothing, send {{"id": "none", "content": ""}}.')
    if JOINER in value_text(value):
        raise ValueError(f"{quote(str(value))} holds {JOINER}, which joins the values in an id.{advice}")
    return {"id": value, "content": level["content"]} if has_fields and "content" in level else value


def _levels(sent: Any, name: str) -> list[Any]:
    if not isinstance(sent, list) or not sent:
        raise ValueError(f"{quote(name)} needs a list of at least one value.")
    if len(sent) > MAX_COMBINATIONS:
        raise ValueError(f"{quote(name)} has {len(sent):,} values. A layout has at most 1,000 combinations.")
    levels: dict[str, Any] = {}
    for level in (_level(each, name) for each in sent):
        if (key := value_key(id_of(level))) in levels:
            twice = quote(value_text(id_of(level)))
            raise ValueError(f"{quote(name)} has {twice} twice. Letter case does not make another value.")
        levels[key] = level
    return list(levels.values())


def _factors(sent: dict[str, Any]) -> dict[str, list[Any] | None]:
    factors = _by_tidy_name(sent).items()
    return {name: None if levels is None else _levels(levels, name) for name, levels in factors}


def _named(values: dict[str, Any]) -> WithJsonSchema:
    names = {"minLength": 1, "maxLength": MAX_NAME_LENGTH}
    of_each = {"anyOf": [values, {"type": "null"}]}
    return WithJsonSchema({"type": "object", "propertyNames": names, "additionalProperties": of_each})


_VALUE = {"type": ["string", "boolean", "number"], "maxLength": MAX_ID_LENGTH}
_WITH_CONTENT = {
    "type": "object",
    "properties": {"id": _VALUE, "content": {}},
    "required": ["id"],
    "additionalProperties": False,
}
_LEVELS = {"type": "array", "minItems": 1, "items": {"anyOf": [_VALUE, _WITH_CONTENT]}}

Features = Annotated[dict[str, Any], AfterValidator(tidy_features), _named(_VALUE)]
#: The limits on the combinations are in catalog/layouts.py, since a change need not name every factor.
Factors = Annotated[dict[str, Any], AfterValidator(_factors), json_within(MAX_FACTORS_BYTES), _named(_LEVELS)]
