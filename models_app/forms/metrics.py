"""The settings `metrics` and `objective` as one field, which holds a small form for each metric."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from models_app.core import metric_wording
from models_app.core.accounting import BUILT_IN, HARMFUL, NO_SALE, NOT_PRESENTED
from models_app.core.metrics import AMOUNT_SUFFIX, MAX_METRICS
from models_app.core.settings import Settings
from models_app.errors import Invalid
from models_app.forms.metric_row import Entry, MetricRow
from models_app.schemas.config import Config

#: How many metrics one save can add. The style sheet shows one blank row at a time.
_BLANK_ROWS = 6
_ROW_NAME = re.compile(r"metric-([0-9]{1,2})-name")
#: The prefix of the row that a new model's goal fills in.
GOAL_ROW = "metric-goal"


def entries_of(settings: Settings) -> dict[str, Entry]:
    """The metrics that are declared or weighed, by name in lower case."""
    entries = {name.lower(): Entry(name, settings.metrics[name]) for name in sorted(settings.metrics)}
    for name, weight in (settings.objective or {}).items():
        entries[name.lower()] = replace(entries.get(name.lower(), Entry(name)), weight=weight)
    return entries


def _suggested(settings: Settings) -> dict[str, Entry]:
    """The automatic metrics that are most often weighed or guarded."""
    own = [name for name, reward in settings.outcome_rewards.items() if reward > 0 and name not in BUILT_IN]
    earning = [name + AMOUNT_SUFFIX for name in own or ["convert"]] if settings.continuous else own
    return {name: Entry(name) for name in [*(earning[:1] or ["click"]), *HARMFUL]}


class _RowsWidget(forms.Widget):
    use_fieldset = True
    field: "MetricsField"

    class Media:
        css = {"all": ["kaireon/units.css", "kaireon/metric-rows.css"]}

    def id_for_label(self, id_: str) -> str:
        return ""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        rows, settings = self.field.rows, self.field.settings
        if self.field.disabled:
            rows = [row for row in rows if row.subject and row.subject.is_set]
            for cell in (cell for row in rows for cell in row.fields.values()):
                cell.disabled = True
        outcomes = [name for name in settings.rules().names if name != NOT_PRESENTED]
        context = {
            "rows": sorted(rows, key=lambda row: row.is_blank),
            "objective": metric_wording.objective(settings.objective) if self.field.has_model else None,
            "automatic": [*outcomes, *(name + AMOUNT_SUFFIX for name in outcomes if name not in NO_SALE)],
            "goal_row": GOAL_ROW,
        }
        return render_to_string("models/metrics.html", context)


class MetricsField(forms.Field):
    """Only the cells that the user changed are saved, so other users' changes to the rest stay."""

    def __init__(self, settings: Settings, data: Mapping[str, Any] | None, *, has_model: bool) -> None:
        super().__init__(required=False, label="Metrics, guardrails and the objective", widget=_RowsWidget)
        self.widget.field = self
        self.settings, self.has_model = settings, has_model
        self.read(data)

    def read(self, data: Mapping[str, Any] | None) -> None:
        """Makes the rows: those that were posted, then one for each metric that the page did not show."""
        stored = entries_of(self.settings)
        known = stored | {
            name: each for name, each in _suggested(self.settings).items() if name not in stored
        }
        posted = sorted({int(match[1]) for key in data or () if (match := _ROW_NAME.fullmatch(key))})
        rows = [MetricRow.posted(known, data or {}, f"metric-{number}") for number in posted]
        shown = {row.subject.name.lower() for row in rows if row.subject}
        missing: list[Entry | None] = [entry for name, entry in known.items() if name not in shown]
        self._prefixes = (f"metric-{number}" for number in count() if number not in posted)
        self.rows = [
            *([] if self.has_model else [MetricRow(None, data, prefix=GOAL_ROW)]),
            *(row for row in rows if not row.is_needless),
            *map(self._new_row, missing + [None] * (0 if posted else _BLANK_ROWS)),
        ]

    def _new_row(self, entry: Entry | None) -> MetricRow:
        return MetricRow(entry, prefix=next(self._prefixes))

    @property
    def _edited(self) -> list[MetricRow]:
        return [row for row in self.rows if row.is_bound and row.has_changed()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return bool(self.clean(data))
        except forms.ValidationError:
            return True

    def clean(self, value: Any) -> dict[str, Any]:
        if all(row.is_valid() for row in self._edited):
            self._refuse_repeated_names()
        if any(row.errors for row in self._edited):
            raise forms.ValidationError("Correct the marked metric.")
        config = self.changes_to(self.settings)
        if any(len(each or ()) > MAX_METRICS for each in config.values()):
            raise forms.ValidationError(f"A model has at most {MAX_METRICS} metrics. Remove one.")
        return config

    def _refuse_repeated_names(self) -> None:
        edited = sorted(self._edited, key=lambda row: "name" in row.changed_data)
        taken = entries_of(self.settings).keys() - {row.subject.name.lower() for row in edited if row.subject}
        for row in edited:
            if (entry := row.applied_to(row.subject)) is None:
                continue
            if entry.name.lower() in taken:
                row.add_error("name", "Another row has this name. Change that row, or choose another name.")
            taken.add(entry.name.lower())

    def changes_to(self, settings: Settings) -> dict[str, Any]:
        """Those of `metrics` and `objective` that the edited rows change, as the API takes them."""
        before = entries_of(settings)
        entries, edited = dict(before), []
        for row in self._edited:
            latest = row.subject and entries.pop(row.subject.name.lower(), row.subject)
            edited.append(row.applied_to(latest))
        entries |= {entry.name.lower(): entry for entry in edited if entry}
        old, new = _as_config(before), _as_config(entries)
        return {name: value for name, value in new.items() if value != old[name]}

    def refuse_weights(self, text: str) -> bool:
        """Puts an error about the objective beside each weight. False if the page shows none."""
        weighed = [row for row in self.rows if row.is_bound and row["weight"].data]
        for row in weighed:
            row.add_error("weight", text)
        return bool(weighed)

    def propose(self, texts: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
        """Shows a link's JSON as if it were typed, and yields each change's label, old value and new.

        The link adds or replaces the metrics that it names. Its objective replaces the whole objective.
        """
        try:
            asked = Config.parse({name: json.loads(text or "null") for name, text in texts.items()}).changes()
        except (ValueError, RecursionError):
            raise Invalid("The link's metrics and objective must be JSON.") from None
        old, named = self.settings, {name.lower() for name in asked.get("metrics", ())}
        kept = {name: setting for name, setting in old.metrics.items() if name.lower() not in named}
        new = old.changed(asked | {"metrics": kept | asked.get("metrics", {})})
        before, after = entries_of(old), entries_of(new)
        rows = {row.subject.name.lower(): row for row in self.rows if row.subject}
        for name in before | after:
            if name not in rows:
                self.rows.append(rows.setdefault(name, self._new_row(None)))
            if before.get(name) != after.get(name):
                rows[name].propose(after.get(name) or replace(before[name], weight=None))
        for what, was, would_be in metric_wording.changes(old.metrics, new.metrics):
            yield capfirst(what), was or "none", would_be or "none"
        yield "Objective", metric_wording.objective(old.objective), metric_wording.objective(new.objective)


def _as_config(entries: Mapping[str, Entry]) -> dict[str, Any]:
    return {
        "metrics": {each.name: each.setting for each in entries.values() if each.setting is not None},
        "objective": {each.name: each.weight for each in entries.values() if each.weight} or None,
    }
