"""The form for one metric: its definition, its guardrail, and its weight in the objective."""

import csv
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any, Self, cast

from django import forms
from django.utils.text import capfirst

from models_app.core import metric_wording
from models_app.core.metrics import Metric, MetricSetting
from models_app.errors import Invalid
from models_app.forms.actions import ActionForm
from models_app.forms.fields import as_typed
from models_app.forms.units import NumberField, PercentField
from models_app.schemas.config import Config

_GUARDRAIL = {"max_worse": "maxWorse", "limit": "limit"}
_DEFINITION = ("kind", "outcomes", "among", "better")
_CELLS = ("name", *_DEFINITION, *_GUARDRAIL, "weight")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_SHARE = PercentField(least=0.0, most=1.0)


@dataclass(frozen=True)
class Entry:
    """What a model's settings hold about one metric."""

    name: str
    setting: MetricSetting | None = None  # None for an automatic metric that is not declared
    weight: float | None = None

    @property
    def metric(self) -> Metric:
        return Metric.of(self.name, self.setting or {})

    @property
    def is_set(self) -> bool:
        return self.setting is not None or self.weight is not None

    def cells(self) -> dict[str, Any]:
        """The row's values, with the defaults filled in, so that a new name keeps the definition."""
        metric = self.metric
        outcomes = (self.setting or {}).get("outcomes") or metric.sources
        limit = None if metric.limit is None else float(metric.limit)
        return {
            "name": self.name,
            "kind": metric.kind,
            "outcomes": [] if metric.kind == "measure" else list(outcomes),
            "among": (self.setting or {}).get("among", []),
            "better": metric.better,
            "max_worse": None if metric.max_worse is None else float(metric.max_worse),
            "limit": _SHARE.in_words(limit) if metric.kind == "rate" and limit is not None else limit,
            "weight": self.weight,
        }

    def __str__(self) -> str:
        guardrail = metric_wording.guardrail(self.metric)
        parts = [
            capfirst(metric_wording.definition(self.metric)),
            guardrail and f"Guardrail: {guardrail}",
            self.weight and f"Weight: {self.weight:,.13g}",
        ]
        return " ".join(f"{part}." for part in parts if part)


class _NamesField(forms.CharField):
    """Names on one line, with commas between them. A name that holds a comma goes in double quotes."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(as_typed, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        try:
            names = next(csv.reader([str(super().to_python(value))], skipinitialspace=True))
        except csv.Error:
            raise forms.ValidationError("Write the names on one line, with commas between them.") from None
        return [name.strip() for name in names if name.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(initial or [], data)


class _LimitField(NumberField):
    """A number such as 2,000, or a percentage such as 2%."""

    def to_python(self, value: Any) -> Any:
        text = "" if value is None else str(value).strip()
        if text.endswith("%"):
            return _SHARE.to_python(text.removesuffix("%").strip() or "%")
        return super().to_python(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)


class MetricRow(ActionForm):
    """`subject` is the metric's stored `Entry`, or None in a row for a new metric."""

    use_required_attribute = False

    name = forms.CharField(required=False, widget=forms.TextInput({"list": "automatic-metrics"}))
    kind = forms.ChoiceField(
        required=False,
        choices={
            "": "Rate, unless named …_value",
            "rate": "Rate of an outcome",
            "amount": "Amount of an outcome",
            "measure": "Measure that you send",
        },
    )
    outcomes = _NamesField(required=False, help_text="With commas between them. Blank is its name.")
    among = _NamesField(
        required=False, label="Among", help_text="Only decisions with one of these outcomes. Blank is all."
    )
    better = forms.ChoiceField(
        required=False,
        label="Which way is better",
        choices={"": "Higher, unless it is a harm", "higher": "Higher", "lower": "Lower"},
    )
    weight = NumberField(
        required=False, label="Weight in the objective", help_text="Negative for a cost. Blank is none."
    )
    max_worse = PercentField(label="Worse than the baseline by at most", least=0.0, most=1000.0)
    limit = _LimitField(
        required=False,
        label="A mean no worse than",
        widget=forms.TextInput,
        help_text="Such as 2,000, or 2% for a rate.",
    )

    is_gone = False  # the page showed a metric that someone has since removed
    is_needless = False  # it is gone, and the user left it alone
    is_proposed = False

    @classmethod
    def posted(cls, known: Mapping[str, Entry], data: Mapping[str, Any], prefix: str) -> Self:
        """The row that was posted under `prefix`, for the metric that it was shown with."""
        shown = data.get(f"initial-{prefix}-name", "")
        row = cls(known.get(shown.lower()), data, prefix=prefix)
        if shown and row.subject is None:
            row._post_shown_values(True)
            row.is_gone, row.is_needless = True, not row.has_changed()
            row._post_shown_values(False)  # from now on it is a row for a new metric
        return row

    def prepare(self) -> None:
        if self.subject is None:
            return
        self.initial = self.subject.cells()
        self._post_shown_values(True)
        for name in ("kind", "better"):
            self.fields[name].choices = self.fields[name].choices[1:]  # type: ignore[attr-defined]
        if self.subject.is_set:
            # The box's value tells whether the metric is still what the user chose to remove.
            stored = json.dumps(astuple(self.subject), sort_keys=True)
            version = hashlib.sha256(stored.encode()).hexdigest()[:16]
            self.fields["remove"] = forms.BooleanField(
                required=False, label="Remove this metric", widget=forms.CheckboxInput({"value": version})
            )

    def _post_shown_values(self, posts: bool) -> None:
        for name in _CELLS:
            self.fields[name].show_hidden_initial = posts

    @property
    def is_open(self) -> bool:
        return self.is_proposed or (self.is_bound and self.has_changed())

    @property
    def is_blank(self) -> bool:
        return self.subject is None and not self.is_open

    def groups(self) -> list[list[forms.BoundField]]:
        """The fields that define and weigh the metric, and those of its guardrail."""
        return [
            [self[name] for name in names] for names in (("name", *_DEFINITION, "weight"), tuple(_GUARDRAIL))
        ]

    def propose(self, entry: Entry) -> None:
        self.is_proposed = True
        self.show_as_typed(entry.cells())

    def clean(self) -> dict[str, Any] | None:
        if not self.has_changed():
            self.errors.clear()
        elif self.cleaned_data.get("remove"):
            self.errors.clear()
            if self.data[self.add_prefix("remove")] != self.fields["remove"].widget.attrs["value"]:
                self.add_error("remove", "Someone has changed this metric. Save again to remove it.")
        elif self.is_gone:
            self.add_error("name", "Someone has removed this metric. Save again to put it back.")
        else:
            super().clean()
            if not self.errors:
                self._check(self._cells(self.subject))
        return self.cleaned_data

    def _check(self, cells: dict[str, Any]) -> None:
        if not cells["name"]:
            or_else = "tick “Remove this metric”" if "remove" in self.fields else "clear the row"
            return self.add_error("name", f"Give it a name, or {or_else}.")
        metric, changed = _entry(cells, None).metric, set(self.changed_data)
        is_plain = not str(self["limit"].data).strip().endswith("%")
        if metric.kind == "rate" and metric.limit and is_plain and changed & {"limit", "kind"}:
            return self.add_error("limit", "Write a rate's limit as a percentage, such as 2%.")
        if metric.better == "lower" and (cells["weight"] or 0) > 0 and changed & {"weight", "better"}:
            return self.add_error(
                "weight", "Lower is better, so make this negative, or the model would seek more."
            )
        return self._ask_the_schema(cells)

    def _ask_the_schema(self, cells: dict[str, Any]) -> None:
        """Gives the API's schema one more cell at a time, so that a refusal is shown beside its cause."""
        for count, cell in enumerate(_CELLS, 1):
            entry = _entry({name: cells[name] for name in _CELLS[:count]}, None)
            weights = {entry.name: entry.weight} if entry.weight else None
            try:
                Config.parse({"metrics": {entry.name: entry.setting}, "objective": weights})
            except Invalid as error:
                text = error.causes[0].explanation()
                self.add_error(cell, text if text.startswith(f"{entry.name} ") else capfirst(text))
                break

    def _cells(self, stored: Entry | None) -> dict[str, Any]:
        if stored is None:
            return self.cleaned_data
        changed = {name: value for name, value in self.cleaned_data.items() if name in self.changed_data}
        return stored.cells() | {"limit": stored.metric.limit} | changed

    def applied_to(self, stored: Entry | None) -> Entry | None:
        """The metric with this valid row's changes, or None if it is removed."""
        if self.cleaned_data.get("remove"):
            return None
        entry = _entry(self._cells(stored), stored.setting if stored else None)
        stays_automatic = stored and stored.setting is None and entry.name == stored.name
        return replace(entry, setting=None) if stays_automatic and not entry.setting else entry


def _entry(cells: Mapping[str, Any], stored: MetricSetting | None) -> Entry:
    """A row's cells as settings. A part that only repeats its default is left out, unless it was stored."""
    name = cells["name"]
    parts = {part: cells[part] for part in _DEFINITION if cells.get(part)}
    if bounds := {key: cells[cell] for cell, key in _GUARDRAIL.items() if cells.get(cell) is not None}:
        parts["guardrail"] = bounds
    metric = Metric.of(name, cast(MetricSetting, parts))
    for part in [part for part in parts if part not in (stored or {})]:
        without = {key: value for key, value in parts.items() if key != part}
        if Metric.of(name, cast(MetricSetting, without)) == metric:
            parts = without
    return Entry(name, cast(MetricSetting, parts), cells.get("weight") or None)
