"""The Files page's forms: uploads, exports, and the options for reading an uploaded table."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.utils.text import capfirst

from models_app.catalog.model_queries import find_model, get_model
from models_app.catalog.roles import may_replace_counts
from models_app.core.slots import MAX_SLOTS
from models_app.forms.base import label_elsewhere
from models_app.forms.model_choice import ModelSelect
from models_app.ledger.waves import read_waves
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.types import KEY_PATTERN
from models_app.tables.columns import NO_COLUMN
from models_app.tables.doubts import SHOWN_AS
from models_app.tables.features import ROLE
from models_app.tables.row_choice import ANY
from models_app.tables.source import MAX_UPLOAD_BYTES
from models_app.tables.table import DATE_ORDERS, DECIMAL_MARKS
from models_app.tables.wording import as_text
from models_app.transfers.exports import FORMATS, WHATS
from models_app.transfers.list_matching import NEWEST
from models_app.transfers.operations import roles_of

TOO_LARGE = "The file is larger than 200 MB. Gzip it, split it, or use the command line."
_PLAIN_ROLES = ("offer", "pulls", "reward", "customer", "recommendation", "time", "propensity")
#: What the page calls each field that a note or an error can mention.
LABELS = {
    **{role: f"{role.capitalize()} column" for role in _PLAIN_ROLES},
    "squares": "Squared rewards column",
    "outcome-column": "Outcome column",
    "event": "Order id column",
    "eligible": "Eligible offers column",
    **{field: field.capitalize() for field in ("sheet", "outcome", "repeats", "add", "replace", "encoding")},
    "only": "Rows that count",
    "ignore_others": "The other columns do not matter",
    "afresh": "Forget earlier answers",
    "hidden": "Hidden rows",
    "mode": "If the model has pulls",
    "amounts": "An order's rows",
    "map": "Events",
    "feature": "Feature columns",
    "wave": "Wave",
    "continuous": "Rewards are amounts",
    "everyone": "Nearly everyone did respond",
    "decimal": "Decimal mark",
    "dates": "Date order",
    "timezone": "Time zone",
}
#: Fields that stay collapsed until they are set, or a message mentions them.
_RARE = (
    "repeats", "outcome-column", "event", "squares", "eligible", "decimal", "dates", "timezone", "encoding",
    "everyone", "hidden", "amounts", "afresh", "ignore_others",
)  # fmt: skip
_STATES = SHOWN_AS | {ANY: "any value"}
_EVEN_SPLIT = "An even split"
_AUTOMATIC = ("", "Automatic")


def field_label(field: str) -> str:
    return f"“{LABELS[field]}”" if field in LABELS else label_elsewhere(field)


def _models() -> list[tuple[str, str]]:
    rows = AlgorithmModel.objects.order_by("key").values_list("key", "name")
    return [(key, f"{name} ({key})" if name else key) for key, name in rows]


def _choice(label: str, choices: Sequence[tuple[str, str]], help_text: str = "") -> forms.Field:
    return forms.ChoiceField(label=label, choices=choices, required=False, help_text=help_text)


class UploadForm(forms.Form):
    model: forms.Field = forms.ChoiceField(
        choices=lambda: [("", "Choose a model"), *_models()], widget=ModelSelect
    )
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
    model = forms.ChoiceField(
        choices=lambda: [("", "None: I have a log"), *_models()], required=False, widget=ModelSelect
    )
    offer = forms.CharField(
        required=False,
        max_length=255,
        help_text="The offer to always serve. A log's offers are listed once it is uploaded.",
    )
    rank = forms.IntegerField(
        label="Slot",
        required=False,
        min_value=1,
        max_value=MAX_SLOTS,
        help_text="Ranked lists are judged one slot at a time. Blank is the top one.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        file = self.fields["file"]
        file.required, file.label = False, "Log"
        file.help_text = "CSV, TSV or XLSX, also gzipped, up to 200 MB."
        arms = Arm.objects.filter(model__key=str(self["model"].value() or "").replace("\0", ""))
        offers = arms.order_by("offer_id").values_list("offer_id", flat=True)
        self.fields["offer"].widget = forms.Select(choices=[("", _EVEN_SPLIT), *((o, o) for o in offers)])
        lists_offers = {
            "hx-get": "",
            "hx-select": "#id_offer",
            "hx-target": "#id_offer",
            "hx-swap": "outerHTML",
        }
        self.fields["model"].widget.attrs |= lists_offers

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not self.errors and bool(data["model"]) == bool(data["file"]):
            raise forms.ValidationError("Choose a model or a log, and not both.")
        offer = data.pop("offer", "")
        return data | {"policy": f"offer:{offer}" if offer else "uniform"}


class ExportForm(forms.Form):
    model = forms.ChoiceField(choices=_models, widget=ModelSelect)
    what = forms.ChoiceField(label="Content", choices=[(w, w.capitalize()) for w in WHATS], initial="arms")
    format = forms.ChoiceField(choices=[(f, f.upper()) for f in FORMATS], help_text="A model is always JSON.")


class _Rules(forms.MultipleChoiceField):
    """Rules such as "Status=paid", from controls that the template draws. The worker validates them."""

    def to_python(self, value: Any) -> list[str]:
        return [rule for rule in super().to_python(value) if rule and "\0" not in rule]

    def valid_value(self, value: str) -> bool:
        return True


def _list_of(label: str, values: Iterable[str], *first: tuple[str, str]) -> forms.Field:
    """A select of names from the table. It accepts any value, since only the worker can validate one."""
    widget = forms.Select(choices=[*first, *((value, value) for value in values)])
    return forms.CharField(label=label, required=False, widget=widget, strip=False, max_length=1000)


class ReadingForm(forms.Form):
    """The options for reading an upload, built from its previews' `outline` and all that they `asked`."""

    def __init__(
        self,
        data: Any,
        upload: dict[str, Any],
        outline: dict[str, Any],
        asked: list[dict[str, Any]],
        user_role: str,
    ) -> None:
        super().__init__(data)
        self.upload, self.outline, self.mentioned = upload, outline, ""
        self.roles = [
            role for role in roles_of(upload | {"continuous": data.get("continuous")}) if not role.beside
        ]
        self._add_options_of(upload["kind"], user_role)
        names = [name for name in dict.fromkeys(outline.get("header", ())) if name]
        for role in self.roles:
            may_lack = not role.required or (upload["kind"], role.name) == ("import", "reward")
            none = [(NO_COLUMN, "None")] if may_lack else []
            self.fields[role.name] = _list_of(LABELS[role.name], names, _AUTOMATIC, *none)
        self.fields["sheet"] = _list_of(LABELS["sheet"], outline.get("sheets", ()), _AUTOMATIC)
        self._add_spellings()
        self._add_tick("ignore_others", "Count every row that the answers above leave.")
        self.fields["only"], self.fields["map"] = _Rules(required=False), _Rules(required=False)
        if upload["kind"] == "evaluate":
            policies = [(f"offer:{offer}", f"Always {offer}") for offer in outline.get("offers", ())]
            self.fields["policy"] = _list_of("Policy", (), ("uniform", _EVEN_SPLIT), *policies)
        else:
            self._add_tick("afresh", "Those given for a file with the same headings.")
        self.order_fields(["policy", "outcome", "sheet", *(role.name for role in self.roles)])
        self.asked = [
            each for each in asked if each["column"] in ("", *names) and each["option"] in self.fields
        ]
        for widget in (self.fields[each["option"]].widget for each in self.asked):
            if isinstance(widget, forms.Select):
                widget.choices = [("", "Choose"), *list(widget.choices)[1:]]
        sheets = outline.get("sheets", ())
        lacking = {"sheet": len(sheets) < 2, "encoding": bool(sheets), "hidden": not sheets}
        lacking |= {role.name: not names for role in self.roles} | {"ignore_others": self.asks_about_rows}
        self._unshown = {"only", "map", "feature", *(each["option"] for each in self.asked)}
        self._unshown |= {name for name, lacks in lacking.items() if lacks}

    @property
    def asks_about_rows(self) -> bool:
        return any(question["column"] for question in self.asked)

    def questions(self) -> list[dict[str, Any]]:
        """Each question's text, with its field, or else with a tick box for each value of its column."""
        return [
            {
                "text": as_text(each["text"], field_label),
                "column": each["column"],
                "field": None if each["column"] else self[each["option"]],
                "boxes": [
                    (f"{each['column']}={value}", _STATES.get(value, value))
                    for value in (*each["values"], ANY)
                ],
            }
            for each in sorted(self.asked, key=lambda question: bool(question["column"]))
        ]

    def events(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """The values of the outcome column that are not the model's names, each with its possible rules."""
        at, values = self.outline.get("found", {}).get("outcome-column"), self.outline.get("values")
        others = (
            [] if at is None or not values else [e for e in values[at] if e.lower() not in self._outcomes]
        )
        return [(event, [(f"{event}={name}", name) for name in self._outcomes]) for event in others]

    def features(self) -> list[tuple[str, bool]]:
        """The headings that could be features, each with whether it is one."""
        if "feature" not in self.fields:
            return []
        header, found = self.outline.get("header", ()), self.outline.get("found", {})
        read = [header[index] for role, index in found.items() if role.startswith(ROLE)]
        chosen = self["feature"].value() or read
        guessed = {each["option"] for each in self.asked if not self[each["option"]].value()}
        taken = {i for role, i in found.items() if not role.startswith(ROLE) and role not in guessed}
        free = [heading for index, heading in enumerate(header) if heading and index not in taken]
        return [(heading, heading in chosen) for heading in dict.fromkeys(free)]

    def has_features(self) -> bool:
        """If so the page also sends none, which counts only alone: when every box has been cleared."""
        return bool(self["feature"].value()) or any(is_read for _, is_read in self.features())

    def _add_options_of(self, kind: str, user_role: str) -> None:
        if kind == "import":
            modes = [
                ("", "Refuse"),
                ("add", "Add: other impressions"),
                ("replace", "Replace: a newer report"),
            ]
            mode = self.fields["mode"] = _choice(LABELS["mode"], modes, "Live pulls are always kept.")
            if not may_replace_counts(find_model(self.upload["model"]), user_role):
                mode.widget.choices, mode.help_text = modes[:-1], "Only an admin can replace counts."
            self._add_tick("continuous", "Such as revenue. For a new model.")
            self.fields["feature"] = _Rules(required=False)
        elif kind == "assign":
            self._add_text("wave", "A name for it. A new name sends to the same file again.")
        elif kind == "respond":
            model = get_model(self.upload["model"])
            names = self._outcomes = model.settings.rules().names
            outcomes = [("", "As the table says"), *((name, name) for name in names)]
            self.fields["outcome"] = _choice(LABELS["outcome"], outcomes, "What these customers did.")
            readings = [_AUTOMATIC, ("old", "old: count once"), ("new", "new: count again")]
            hint = "Customers who did the same after an earlier wave."
            self.fields["repeats"] = _choice(LABELS["repeats"], readings, hint)
            waves = [(str(wave.number), capfirst(wave.title)) for wave in read_waves(model)[:-21:-1]]
            choices = [_AUTOMATIC, *waves, (NEWEST, "Each customer's newest")]
            self.fields["wave"] = _choice(LABELS["wave"], choices, "The send that this list is about.")
            self._add_choice("amounts", ("per-row", "per-order"))
            self._add_tick("everyone", "")

    def _add_spellings(self) -> None:
        self._add_choice("decimal", DECIMAL_MARKS)
        self._add_choice("hidden", ("skip", "read"))
        if "time" in self.fields:
            self._add_choice("dates", DATE_ORDERS)
            self._add_text("timezone", "Such as Europe/Paris. UTC if empty.")
        self._add_text("encoding", "Such as cp1250, if letters look wrong.")

    def _add_choice(self, field: str, values: Iterable[str]) -> None:
        self.fields[field] = _choice(LABELS[field], [_AUTOMATIC, *((value, value) for value in values)])

    def _add_tick(self, field: str, hint: str) -> None:
        self.fields[field] = forms.BooleanField(label=LABELS[field], required=False, help_text=hint)

    def _add_text(self, field: str, hint: str) -> None:
        self.fields[field] = forms.CharField(
            label=LABELS[field], required=False, max_length=100, help_text=hint
        )

    def _is_rare(self, field: forms.BoundField) -> bool:
        return field.name in _RARE and not field.value() and field_label(field.name) not in self.mentioned

    def usual(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self._unshown and not self._is_rare(field)]

    def rare(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self._unshown and self._is_rare(field)]

    def options(self) -> dict[str, Any]:
        """The upload's options, and those of the fields that are set and valid."""
        self.is_valid()
        data = {name: value for name, value in self.cleaned_data.items() if value}
        columns = {role.name: data.pop(role.name) for role in self.roles if role.name in data}
        return self.upload | data | {"columns": columns}
