"""The field for an offer's features."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.utils.html import escape

from models_app.catalog.features import FeatureNames
from models_app.models import AlgorithmModel
from models_app.schemas.features import Value, text_value, value_text
from models_app.tables.features import is_number

_QUOTED = r'"(?:[^"\\]|\\.)*"'
#: A name may hold a colon, so an equals sign is looked for first.
_LINES = [re.compile(rf"({_QUOTED}|[^{sign}]+?)\s*{sign}\s*(.*)") for sign in "=:"]
_NAMES_SHOWN = 16
_ARMS_COMPARED = 1_000


def _typed(text: str, *, is_plain: bool) -> str:
    is_plain &= text.isprintable() and not text.startswith('"')
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _unquoted(text: str) -> str | None:
    with suppress(ValueError):
        return str(json.loads(text)) if re.fullmatch(_QUOTED, text) else None
    return None


def features_text(features: Mapping[str, Value]) -> str:
    """
    >>> print(features_text({"topic": "sport", "words": 800, "year": "2026"}))
    topic = sport
    words = 800
    year = "2026"
    """
    return "\n".join(
        f"{_typed(name, is_plain='=' not in name)} = "
        + (
            _typed(value, is_plain=text_value(value) == value)
            if isinstance(value, str)
            else value_text(value)
        )
        for name, value in features.items()
    )


def _typed_values(text: str) -> dict[str, str]:
    """By name, each value as it was typed, with any quotation marks."""
    typed: dict[str, str] = {}
    for line in filter(None, map(str.strip, re.split(r"[\r\n]", text))):
        if (match := _LINES[0].fullmatch(line) or _LINES[1].fullmatch(line)) is None:
            raise forms.ValidationError(f"Write each line like topic = sport, not {line[:80]!r}.")
        if (name := _unquoted(match[1]) or match[1]) in typed:
            raise forms.ValidationError(f"{name[:80]!r} is here twice. A feature has one value.")
        typed[name] = match[2]
    return typed


def features_in(text: str) -> dict[str, Value]:
    return {
        name: text_value(typed) if (value := _unquoted(typed)) is None else value
        for name, typed in _typed_values(text).items()
    }


def check_numbers(model: AlgorithmModel, text: str, shown: str, offer_id: str = "") -> None:
    """Refuses a newly typed value that may be meant as another number, or that is a text among numbers."""
    others = model.arms.exclude(features="").exclude(offer_id=offer_id).order_by("-id")[:_ARMS_COMPARED]
    kinds: dict[str, set[type]] = defaultdict(set)
    for features in others.values_list("features", flat=True):
        for name, value in json.loads(features).items():
            kinds[name.casefold()].add(type(value))
    before = _typed_values(shown)
    for name, typed in _typed_values(text).items():
        if not typed or typed == before.get(name) or _unquoted(typed) is not None:
            continue
        theirs, is_text = kinds[name.casefold()], isinstance(text_value(typed), str)
        where = f"{name[:80]} = {typed[:80]}"
        if is_text and (is_number(typed) or (theirs and theirs <= {int, float})):
            why = (
                "could be a number or a text"
                if is_number(typed)
                else "is a text, and other offers have numbers"
            )
            raise forms.ValidationError(
                f"{where} {why}. Write a number like 1200 or 1.2, with no unit or thousands separator. "
                f'For a text, use quotation marks: "{typed[:80]}".'
            )
        if theirs == {int} and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", typed):
            raise forms.ValidationError(
                f"{where} has two readings, and other offers have whole numbers. "
                f"Write {typed.replace('.', '')}, or {typed}0 if the point is a decimal mark."
            )


class FeaturesField(forms.CharField):
    """One `name = value` to a line. It cleans to canonical text, so that spacing is no change."""

    widget = forms.Textarea({"rows": 3, "spellcheck": "false", "placeholder": "Such as topic = sport"})

    def to_python(self, value: Any) -> str:
        text = str(super().to_python(value))
        if len(text) > 30_000:  # far more than 16 features can fill
            raise forms.ValidationError("This is too long. An offer has up to 16 features.")
        return features_text(features_in(text))


def features_help(model: AlgorithmModel) -> str:
    said = "Optional. What it is like, one name = value to a line. Offers that share a value learn together."
    names = list(FeatureNames(model).known.values())[:_NAMES_SHOWN]
    # The admin prints a field's help as it is.
    return escape(f"{said} In use here: {', '.join(names)}." if names else said)
