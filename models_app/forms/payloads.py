"""The field for an offer's payload."""

from typing import Any

from django import forms
from pydantic_core import from_json, to_json


def payload_text(payload: Any) -> str:
    return "" if payload is None else to_json(payload, indent=2).decode()


def payload_in(text: str) -> Any:
    return from_json(text) if text else None


class PayloadWidget(forms.Textarea):
    """JSON in a box. Its script adds a view as fields, and a preview."""

    class Media:
        css = {"all": ["kaireon/payload.css"]}
        js = [forms.Script("kaireon/payload.js", type="module")]


class PayloadField(forms.CharField):
    """A JSON field that cleans to canonical text, so that spacing is no change but 1 to true is."""

    widget = PayloadWidget({"rows": 8, "spellcheck": "false", "data-payload": True})

    def to_python(self, value: Any) -> str:
        try:
            return payload_text(payload_in(str(super().to_python(value))))
        except ValueError as error:
            example = '{"title": "Free delivery"}'
            raise forms.ValidationError(f"This is not JSON, such as {example}: {error}.") from None
