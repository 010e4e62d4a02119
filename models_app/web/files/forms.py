"""The forms before an upload, and the one that says how to read it."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from models_app.catalog.model_queries import get_model
from models_app.forms.base import label_elsewhere
from models_app.models import AlgorithmModel
from models_app.schemas.types import KEY_PATTERN
from models_app.tables.columns import NO_COLUMN, ColumnRole
from models_app.tables.source import MAX_UPLOAD_BYTES
from models_app.tables.table import DATE_ORDERS, DECIMAL_MARKS, Table
from models_app.transfers.exports import FORMATS, WHATS

TOO_LARGE = "The file is larger than 200 MB. Gzip it, split it, or use the command line."
_PLAIN_ROLES = ("offer", "pulls", "reward", "customer", "recommendation", "time", "propensity")
#: What the page calls each field that a note or an error can mention.
LABELS = {
    **{role: f"{role.capitalize()} column" for role in _PLAIN_ROLES},
    "squares": "Squared rewards column",
    "outcome-column": "Outcome column",
    "event": "Order id column",
    "eligible": "Eligible offers column",
    **{field: field.capitalize() for field in ("sheet", "outcome", "repeats", "add", "replace")},
    "decimal": "Decimal mark",
    "dates": "Date order",
    "timezone": "Time zone",
}
_RARE = ("repeats", "outcome-column", "event", "squares", "eligible", "decimal", "dates", "timezone")
_AUTOMATIC = ("", "Automatic")


def field_label(field: str) -> str:
    return f"“{LABELS[field]}”" if field in LABELS else label_elsewhere(field)


def _models() -> list[tuple[str, str]]:
    rows = AlgorithmModel.objects.order_by("key").values_list("key", "name")
    return [(key, f"{name} ({key})" if name else key) for key, name in rows]


def _choice(label: str, choices: Sequence[tuple[str, str]], help_text: str = "") -> forms.Field:
    return forms.ChoiceField(label=label, choices=choices, required=False, help_text=help_text)


class UploadForm(forms.Form):
    model: forms.Field = forms.ChoiceField(choices=lambda: [("", "Choose a model"), *_models()])
    file = forms.FileField(
        help_text="CSV, TSV or XLSX, also gzipped, up to 200 MB. Nothing changes until you confirm.",
        widget=forms.FileInput({"data-max-bytes": MAX_UPLOAD_BYTES, "data-too-large": TOO_LARGE}),
    )

    def clean_file(self) -> UploadedFile | None:
        file = self.cleaned_data["file"]
        if file and file.size > MAX_UPLOAD_BYTES:
            raise forms.ValidationError(TOO_LARGE)
        return file


class ImportForm(UploadForm):
    model = forms.RegexField(
        rf"\A{KEY_PATTERN.pattern}\Z",
        strip=True,
        label="Model key",
        help_text="An existing model, or a new key to create one.",
        widget=forms.TextInput({"list": "model-keys", "autocomplete": "off"}),
        error_messages={"invalid": "Use letters, digits and the signs _ . : -, such as spring-subjects."},
    )
    known_models = staticmethod(_models)


class EvaluateForm(UploadForm):
    model = forms.ChoiceField(choices=lambda: [("", "None: I have a log"), *_models()], required=False)
    offer = forms.CharField(
        required=False,
        max_length=255,
        help_text="The offer to always serve. Leave it empty for an even split.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        file = self.fields["file"]
        file.required, file.label = False, "Log"
        file.help_text = "CSV, TSV or XLSX, also gzipped, up to 200 MB."

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not self.errors and bool(data["model"]) == bool(data["file"]):
            raise forms.ValidationError("Choose a model or a log, and not both.")
        offer = data.pop("offer", "")
        return data | {"policy": f"offer:{offer}" if offer else "uniform"}


class ExportForm(forms.Form):
    model = forms.ChoiceField(choices=_models)
    what = forms.ChoiceField(label="Content", choices=[(w, w.capitalize()) for w in WHATS], initial="arms")
    format = forms.ChoiceField(choices=[(f, f.upper()) for f in FORMATS], help_text="A model is always JSON.")


class ReadingForm(forms.Form):
    """The command's own options. `add_table` adds those of the table, once its header is known."""

    def __init__(self, data: Any, upload: dict[str, Any]) -> None:
        super().__init__(data)
        self.upload = upload
        self.roles: Sequence[ColumnRole] = ()
        if upload["kind"] == "import":
            modes = [
                ("", "Refuse"),
                ("add", "Add: other impressions"),
                ("replace", "Replace: a newer report"),
            ]
            self.fields["mode"] = _choice("If the model has pulls", modes, "Live pulls are always kept.")
            self.fields["continuous"] = forms.BooleanField(
                label="Rewards are amounts, such as revenue", required=False
            )
        elif upload["kind"] == "assign":
            hint = "Only to send to this same file again."
            self.fields["wave"] = forms.CharField(
                label="Wave name", required=False, max_length=100, help_text=hint
            )
        elif upload["kind"] == "respond":
            names = get_model(upload["model"]).settings.rules().names
            outcomes = [("", "As the table says"), *((name, name) for name in names)]
            self.fields["outcome"] = _choice(LABELS["outcome"], outcomes, "What these customers did.")
            readings = [_AUTOMATIC, ("old", "old: count once"), ("new", "new: count again")]
            hint = "Customers who did the same after an earlier wave."
            self.fields["repeats"] = _choice(LABELS["repeats"], readings, hint)

    def add_table(self, table: Table) -> None:
        self.roles = table.roles
        names = [(name, name) for name in dict.fromkeys(table.header) if name]
        for role in table.roles:
            none = [] if role.required else [(NO_COLUMN, "None")]
            # Not a ChoiceField: after a change of sheet, the reader says best what is missing.
            widget = forms.Select(choices=[_AUTOMATIC, *none, *names])
            self.fields[role.name] = forms.CharField(label=LABELS[role.name], required=False, widget=widget)
        self.order_fields(["outcome", *(role.name for role in table.roles)])
        if len(table.sheets) > 1:
            self._add_choice("sheet", table.sheets)
        if "reward" in self.fields:
            self._add_choice("decimal", DECIMAL_MARKS)
        if "time" in self.fields:
            self._add_choice("dates", DATE_ORDERS)
            self.fields["timezone"] = forms.CharField(
                label=LABELS["timezone"], required=False, help_text="Such as Europe/Paris. UTC if empty."
            )
        self.full_clean()

    def _add_choice(self, field: str, values: Iterable[str]) -> None:
        self.fields[field] = _choice(LABELS[field], [_AUTOMATIC, *((value, value) for value in values)])

    def usual(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in _RARE]

    def rare(self) -> list[forms.BoundField]:
        return [field for field in self if field.name in _RARE]

    def options(self) -> dict[str, Any]:
        """The upload's options, and those of the fields that are valid."""
        self.is_valid()
        data = dict(self.cleaned_data)
        columns = {role.name: name for role in self.roles if (name := data.pop(role.name, ""))}
        return self.upload | data | {"columns": columns}
