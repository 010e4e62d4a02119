"""The field for an offer's features."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.utils.html import escape

from models_app.catalog.features import FeatureNames
from models_app.models import AlgorithmModel
from models_app.schemas.features import Value, text_value, value_text

_QUOTED = r'"(?:[^"\\]|\\.)*"'
#: A name may hold a colon, so an equals sign is looked for first.
_LINES = [re.compile(rf"({_QUOTED}|[^{sign}]+?)\s*{sign}\s*(.*)") for sign in "=:"]
_NAMES_SHOWN = 16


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


def features_in(text: str) -> dict[str, Value]:
    features: dict[str, Value] = {}
    for line in filter(None, map(str.strip, re.split(r"[\r\n]", text))):
        if (match := _LINES[0].fullmatch(line) or _LINES[1].fullmatch(line)) is None:
            raise forms.ValidationError(f"Write each line like topic = sport, not {line[:80]!r}.")
        name, value = _unquoted(match[1]) or match[1], _unquoted(match[2])
        if name in features:
            raise forms.ValidationError(f"{name[:80]!r} is here twice. A feature has one value.")
        features[name] = text_value(match[2]) if value is None else value
    return features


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
