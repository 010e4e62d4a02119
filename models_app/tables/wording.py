"""Stores notes and errors as JSON, so that a page or a command can show them with its own field names."""

from typing import Any

from models_app.errors import Cause, KaireonError, Message, Namer

#: Errors about a row of outcomes use the API's field names. These are the words to show instead.
_ROW_FIELDS = {
    "idempotencyKey": "order id",
    "conversionValue": "amount",
    "timestamp": "time",
    "measures": "measures",
}


def as_data(text: str | Message | KaireonError) -> list[dict[str, Any]]:
    return [
        {"field": list(cause.field), "text": cause.text if isinstance(cause.text, str) else vars(cause.text)}
        for cause in (text.causes if isinstance(text, KaireonError) else [Cause((), text)])
    ]


def as_text(data: str | list[dict[str, Any]], name: Namer) -> str:
    """Turns the result of `as_data` into text, with `name` naming the fields. A plain string is unchanged."""
    return data if isinstance(data, str) else " ".join(_worded(name, **cause) for cause in data)


def _worded(name: Namer, field: list[str | int], text: Any) -> str:
    cause = Cause(
        tuple(field), text if isinstance(text, str) else Message(text["template"], **text["values"])
    )
    # A longer path leads into a JSON file, where the API's names are the user's own.
    return cause.worded(str if len(field) > 1 else lambda part: _ROW_FIELDS.get(part) or name(part))


def worded_result(result: dict[str, Any], name: Namer) -> dict[str, Any]:
    """A file's result, with its notes and its rows' problems as text."""
    result = dict(result)
    if "notes" in result:
        result["notes"] = [as_text(note, name) for note in result["notes"]]
    if "problems" in result:
        result["problems"] = [row | {"message": as_text(row["message"], name)} for row in result["problems"]]
    return result
