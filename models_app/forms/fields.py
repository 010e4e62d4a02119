"""Fields for the lists, priors and settings that requests hold."""

import re
from contextlib import suppress
from dataclasses import Field
from functools import partial
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from django import forms
from django.db.models import Q

from models_app.catalog.older_arms import newest_retired
from models_app.core.settings import (
    AttributeName,
    AutoOrNumber,
    OfferId,
    OutcomeName,
    Seconds,
    Settings,
    about,
)
from models_app.errors import Invalid
from models_app.forms.moments import MomentField
from models_app.forms.rows import RowsField
from models_app.forms.units import DurationField, PercentField
from models_app.models import AlgorithmModel

_SEPARATOR = re.compile(r"[,;\t]")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def one_name(text: str) -> str:
    """Reads one typed name. `a, b` is refused as ambiguous, and `"a, b"` in quotes is one name."""
    if not _SEPARATOR.search(text):
        return text
    if quoted := _QUOTED.fullmatch(text):
        return quoted[1].replace('""', '"')
    raise forms.ValidationError(
        f"“{text[:80]}” looks like several. Enter each by itself, or put it in double quotes if it is one."
    )


def as_typed(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""')) if _SEPARATOR.search(name) else name


class LinesField(forms.CharField):
    """A list of names, one to a line."""

    def __init__(self, *, rows: int = 3, **kwargs: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows, "spellcheck": "false"}), **kwargs)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(as_typed, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        return list(map(one_name, self.lines(value)))

    def lines(self, value: Any) -> list[str]:
        lines = (line.strip() for line in re.split(r"[\r\n]", super().clean(value)))
        return [line for line in lines if line]


class OptionalLinesField(LinesField):
    """A list whose default, None, is left blank. So the empty list is typed as "none"."""

    def prepare_value(self, value: Any) -> Any:
        return "none" if value == [] else super().prepare_value(value)

    def clean(self, value: Any) -> Any:
        names = super().clean(value)
        return [] if [name.lower() for name in names] == ["none"] else names or None


class RewardsField(LinesField):
    """Outcome names with their rewards, one `name = reward` to a line."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{as_typed(name)} = {value[name]}" for name in value)

    def clean(self, value: Any) -> Any:
        rewards = {}
        for line in self.lines(value):
            name, _, reward = line.rpartition("=")
            try:
                rewards[one_name(name.strip())] = float(reward)
            except ValueError:
                name = ""
            if not name:
                raise forms.ValidationError(f"Write each line like purchase = 1, not {line[:80]!r}.")
        return rewards


class AutoOrNumberField(forms.CharField):
    """A number, or a word such as auto, which the schema checks."""

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        try:
            return float(text) if text else None
        except ValueError:
            return str(text).lower()


class _TickInput(forms.CheckboxInput):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> bool:
        return bool(data.get(name) == self.attrs["value"])

    def use_required_attribute(self, initial: Any) -> bool:
        return False  # or the browser would demand it even after the value is changed back


class _BoundTick(forms.BoundField):
    widget_type = "checkbox"  # templates go by this


class TickField(forms.BooleanField):
    """A box that confirms one value of another field. Its tick counts for no other value."""

    bound_field_class = _BoundTick

    def __init__(self, *, label: str, help_text: str, for_value: str) -> None:
        super().__init__(
            label=label,
            help_text=help_text,
            error_messages={"required": "Nothing was saved yet. Tick this to confirm, or change the value."},
            widget=_TickInput({"value": for_value, "autofocus": True}),
        )


class _OfferSelect(forms.Select):
    def optgroups(self, name: str, value: list[str], attrs: dict[str, Any] | None = None) -> Any:
        """Adds the chosen offer if it is not listed, so that saving the form does not drop it."""
        listed = dict(self.choices)
        self.choices = [*listed.items(), *((offer, offer) for offer in value if offer not in listed)]
        return super().optgroups(name, value, attrs)


class OfferField(forms.CharField):
    """One of a model's offers. The service checks it, as the arms can change while the form is open."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(widget=_OfferSelect, strip=False, **kwargs)


def offer_choices(model: AlgorithmModel, blank: str) -> list[tuple[str, str]]:
    """Leaves out the older retired arms, which can be any number."""
    retired = newest_retired(model).values("id")
    arms = model.arms.filter(Q(status="active") | Q(id__in=retired)).values_list("offer_id", "label")
    return [("", blank), *((offer, f"{offer} · {label}" if label else offer) for offer, label in arms)]


class PriorFields(forms.Form):
    alpha = forms.FloatField(
        required=False,
        label="Prior successes (alpha)",
        help_text="Optional. It is kept apart from the counts.",
    )
    beta = forms.FloatField(
        required=False,
        label="Prior failures (beta)",
        help_text="22 and 80 start the offer at 22 in 102, or 21.6%.",
    )

    def prior(self) -> dict[str, float] | None:
        prior = {name: self.cleaned_data[name] for name in ("alpha", "beta")}
        missing = [name for name, value in prior.items() if value is None]
        if len(missing) == 1:
            raise Invalid("give both parts of the prior, or neither.", field=missing[0])
        return None if missing else prior


#: The field for each type of setting.
_SETTING_FIELDS: dict[Any, Any] = {
    float: forms.FloatField,
    AutoOrNumber: AutoOrNumberField,
    int: forms.IntegerField,
    bool: partial(forms.BooleanField, required=False),
    OfferId: partial(OfferField, empty_value=None),
    dict[OutcomeName, float]: partial(
        RewardsField, required=False, rows=5, help_text="One to a line, such as purchase = 1."
    ),
    list[OutcomeName]: partial(OptionalLinesField, rows=2, help_text="One to a line, or the word none."),
    list[AttributeName]: partial(LinesField, required=False, rows=2, help_text="One to a line."),
}


def setting_field(setting: Field[Any]) -> forms.Field:
    """The field for one of `core.settings.Settings`. The API's schema checks its range."""
    options: dict[str, Any] = {}
    kind, words = setting.type, about(setting)
    if NoneType in get_args(kind):
        kind, options = get_args(kind)[0], {"required": False}
    if get_origin(kind) is Literal:
        field: forms.Field = forms.ChoiceField(
            choices={value: value.capitalize() for value in get_args(kind)}
        )
    elif kind == Seconds:
        field = DurationField(most=words.high, usual=getattr(Settings, setting.name, None), **options)
    else:
        field = _SETTING_FIELDS[kind](**options)
    field.label = words.label
    field.help_text = f"{words.meaning.format(none='Blank')} {field.help_text}".strip()
    return field


def from_link(field: forms.Field, text: str) -> Any:
    """The value that a link gives a field. Links are in the API's units."""
    with suppress(ValueError):
        if isinstance(field, PercentField):
            return float(text)
    return field.to_python(text) if isinstance(field, forms.BooleanField) else text


def in_words(field: forms.Field, value: Any) -> str:
    """A field's value as it reads in a sentence, with its unit."""
    if isinstance(field, RowsField):
        return field.in_words(value)
    if isinstance(field, forms.BooleanField):
        return "on" if field.to_python(value) else "off"
    if (text := field.prepare_value(value)) in (None, ""):
        return "blank"
    with suppress(forms.ValidationError):
        if isinstance(field, DurationField | PercentField | MomentField):
            return field.in_words(value)
    return str(dict(getattr(field, "choices", ())).get(text, text)).replace("\n", ", ")
