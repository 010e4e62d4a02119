"""Limits and audiences, typed as sentences."""

import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from models_app.core import limit_wording
from models_app.core.accounting import NO_SALE
from models_app.core.attribute_paths import leaves
from models_app.core.audiences import MAX_CONDITIONS
from models_app.core.limits import MAX_LIMITS, VIEWS
from models_app.core.metrics import AMOUNT_SUFFIX
from models_app.core.settings import Settings
from models_app.core.wording import UNITS
from models_app.forms.rows import Cells, RowsField
from models_app.forms.units import DurationField
from models_app.ledger.search import latest_attributes, latest_outcome_names
from models_app.models import AlgorithmModel, Fit
from models_app.schemas.limits import LimitBody
from models_app.schemas.models import ArmChange
from models_app.schemas.types import MAX_COUNT

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ENTRY = re.compile(rf"\s*({_QUOTED})\s*(?:,|$)|([^,]+)")
_LATEST_VISITS, _MOST_SUGGESTED = 20, 200
_WINDOW = DurationField(least=1, most=1e9, required=False)


def _value(text: str) -> Any:
    """What is typed is text, unless it is in double quotes or is just how JSON spells a number or a word."""
    with suppress(ValueError, RecursionError):
        read = json.loads(text)
        if isinstance(read, str):
            read.encode()  # half of a surrogate pair cannot be stored
            return read
        if not isinstance(read, list | dict) and json.dumps(read, allow_nan=False) == text:
            return read
    return text


def _spelled(value: Any) -> str:
    """The inverse of `_value`. A browser would drop a line break from a box, so that is escaped."""
    is_printable = str(value).isprintable()
    is_plain = isinstance(value, str) and is_printable and re.fullmatch(r'[^\s",]([^,]*[^\s,])?', value)
    return value if is_plain and _value(value) == value else json.dumps(value, ensure_ascii=not is_printable)


def _name(text: str) -> str:
    return name if isinstance(name := _value(text.strip()), str) else text.strip()


def _number(text: str, remedy: str) -> float:
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)):
                return number
    raise ValueError(remedy)


def seen_attributes(model: AlgorithmModel) -> list[str]:
    """The names that requests have sent."""
    return Fit.objects.filter(model=model).values_list("attribute_names", flat=True).first() or []


class LimitsField(RowsField):
    template, noun, most = "models/limit_row.html", "limit", MAX_LIMITS
    blank = {"max": "", "of": VIEWS, "who": "all", "window": "", "unit": "days", "remove": ""}
    units = [f"{unit}s" for unit in UNITS]

    def __init__(self, settings: Settings, model: AlgorithmModel | None, **kwargs: Any) -> None:
        super().__init__(label="Limits", **kwargs)
        self._kept_by: Settings | None = None
        known, received = settings.rules().names, latest_outcome_names(model) if model else []
        outcomes = [name for name in dict.fromkeys([*received, *known]) if name in known]
        amounts = [name + AMOUNT_SUFFIX for name in outcomes if name not in NO_SALE]
        labels = {name: f"units of {name}" for name in [*settings.metrics, *amounts]}
        labels = (
            {VIEWS: VIEWS}
            | {name: f"{name} outcomes" for name in outcomes if name != VIEWS}
            | {name: label for name, label in labels.items() if name.lower() not in (VIEWS, *outcomes)}
        )
        self.counted = {_spelled(name): label for name, label in labels.items()}
        self.choices = list(self.counted.items())  # a template would find an outcome named items

    def as_rows(self, value: Any) -> list[Cells]:
        rows = []
        for limit in value:
            window, _, unit = (_WINDOW.prepare_value(limit.get("seconds")) or " days").partition(" ")
            who = "each" if limit.get("perCustomer") else "all"
            rows.append(
                {
                    "max": str(limit["max"]),
                    "of": _spelled(limit["of"]),
                    "who": who,
                    "window": window,
                    "unit": unit,
                }
            )
        return rows

    def read(self, cells: Cells, earlier: list[Any]) -> Any:
        most = _number(cells["max"], "Enter the most that is allowed, as a number, or remove the limit.")
        if not 0 < most <= MAX_COUNT:
            raise ValueError("Enter a number above 0, up to 1e15. To give an offer to nobody, retire it.")
        window = cells["window"].strip()
        seconds = _WINDOW.clean(window and f"{window} {cells['unit']}")
        if seconds is not None and seconds < 1:
            raise ValueError("The time must be at least 1 second. For all time, leave it blank.")
        sent = {
            "of": _name(cells["of"]),
            "max": most,
            "seconds": seconds,
            "perCustomer": cells["who"] == "each",
        }
        limit = LimitBody.parse(sent).stored()
        if self._kept_by:
            self._kept_by.check_limits(json.dumps([limit]))
        return limit

    def blame(self, settings: Settings, typed: Any) -> bool:
        """Marks the rows that these settings cannot keep. False if there is none."""
        self._kept_by = replace(settings, limits=[])
        return bool(self.read_rows(self.rows_in(typed))[1])

    def in_words(self, value: Any) -> str:
        return limit_wording.limits(value or ())


class AudienceField(RowsField):
    template, noun, most = "models/audience_row.html", "condition", MAX_CONDITIONS
    blank = {"name": "", "test": "among", "value": "", "high": "", "remove": ""}
    tests = {"among": "is one of", "min": "is at least", "max": "is at most", "between": "is between"}

    def __init__(self, model: AlgorithmModel) -> None:
        super().__init__(
            label="Audience",
            help_text="Only visitors whose attributes meet every condition can get it. Put commas between "
            "values, and double quotes around one that holds a comma. The word null matches a missing value.",
        )
        # The worker may not have seen the latest visits yet.
        latest = (each for each in latest_attributes(model, _LATEST_VISITS) if isinstance(each, dict))
        lately = (name for each in latest for name, _ in leaves(each))
        names = list(dict.fromkeys([*seen_attributes(model), *lately]))[:_MOST_SUGGESTED]
        self.suggested = list(map(_spelled, names))

    def as_rows(self, value: Any) -> list[Cells]:
        return [{"name": _spelled(name), **self._cells(allowed)} for name, allowed in value.items()]

    def _cells(self, allowed: Any) -> Cells:
        if isinstance(allowed, list):
            return {"value": ", ".join(map(_spelled, allowed))}
        if len(allowed) == 2:
            return {"test": "between", "value": str(allowed["min"]), "high": str(allowed["max"])}
        ((end, bound),) = allowed.items()
        return {"test": end, "value": str(bound)}

    def read(self, cells: Cells, earlier: list[Any]) -> Any:
        name, test = _name(cells["name"]).strip(), cells["test"]
        if not name:
            raise ValueError("Enter the attribute's name, or remove the condition.")
        if name in dict(earlier):
            raise ValueError(
                "Another row has this attribute. Give each one row, and use “is between” for a range."
            )
        allowed: Any
        if test == "among":
            entries = (quoted or bare.strip() for quoted, bare in _ENTRY.findall(cells["value"]))
            if not (allowed := [_value(entry) for entry in entries if entry]):
                raise ValueError("Nobody can match this. Enter a value, or remove the condition.")
        elif test == "between":
            ends = {"min": cells["value"], "max": cells["high"]}
            allowed = {end: _number(text, "Enter two numbers.") for end, text in ends.items()}
            if allowed["min"] > allowed["max"]:
                raise ValueError("Nobody can match this. Put the lower number first.")
        else:
            allowed = {test: _number(cells["value"], "Enter one number, such as 50 or 9.99.")}
        ArmChange.parse({"audience": {name: allowed}})
        return name, allowed

    def joined(self, parts: list[Any]) -> Any:
        return dict(parts)

    def in_words(self, value: Any) -> str:
        return limit_wording.audience(value or {})
