"""Fields that are typed in people's units, and give the API's: seconds, and shares of 1."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.html import format_html
from django.utils.safestring import SafeString

from models_app.core.wording import UNITS, exact_duration, in_whole_units

_SIZES = {f"{unit}s": size for unit, size in UNITS.items()}


def _times(number: Any, factor: int | str) -> float:
    """Multiplies as decimals, so that 1.1 hours is 3960 seconds exactly, and 7% is 0.07."""
    try:
        if (product := Decimal(str(number)) * Decimal(factor)).is_finite():
            return float(product)
    except ArithmeticError:
        pass
    raise forms.ValidationError("Enter a number.")


def _plain(number: float) -> str:
    return repr(number).removesuffix(".0")


class NumberField(forms.FloatField):
    """A number that is shown without a needless ".0"."""

    def prepare_value(self, value: Any) -> Any:
        return _plain(value) if isinstance(value, float) else value


class _UnitInput(forms.NumberInput):
    class Media:
        css = {"all": ["kaireon/units.css"]}

    def beside(self, name: str, value: Any, attrs: dict[str, Any]) -> str:
        return "%"

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        number = super().render(name, value, {"step": "any", **(attrs or {})}, renderer)
        unit = self.beside(name, value, self.attrs | (attrs or {}))
        return format_html('<span class="with-unit">{}{}</span>', number, unit)


class _DurationInput(_UnitInput):
    """A number and a choice of unit, which together hold a text such as "7 days"."""

    blank_unit = "days"

    def format_value(self, value: Any) -> str | None:
        return str(value).partition(" ")[0] if value else None

    def beside(self, name: str, value: Any, attrs: dict[str, Any]) -> str:
        locked = bool(attrs.get("disabled") or attrs.get("readonly"))
        units = forms.Select({"aria-label": "Unit", "disabled": locked}, [(each, each) for each in _SIZES])
        unit = str(value or "").partition(" ")[2] or self.blank_unit
        return units.render(f"{name}_unit", unit, {"id": f"id_{name}_unit"})

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        number = str(data.get(name, "")).strip()
        return number and f"{number} {data.get(f'{name}_unit', '')}".strip()


class DurationField(forms.Field):
    """A length of time in seconds. A number without a unit, as in a link, is in seconds too."""

    def __init__(self, *, most: float, least: float = 0, usual: float | None = None, **kwargs: Any) -> None:
        super().__init__(widget=_DurationInput({"min": 0}), **kwargs)
        self.least, self.most = least, most  # whoever knows why there is a least enforces it
        if usual:
            self.widget.blank_unit = f"{in_whole_units(usual)[1]}s"

    def prepare_value(self, value: Any) -> Any:
        with suppress(TypeError, ValueError):
            number, unit = in_whole_units(float(value))
            return f"{_plain(number)} {f'{unit}s' if number else self.widget.blank_unit}"
        return value

    def to_python(self, value: Any) -> float | None:
        if value in self.empty_values:
            return None
        number, _, unit = str(value).partition(" ")
        if unit and unit not in _SIZES:
            raise forms.ValidationError("Enter a number, and choose its unit.")
        seconds = _times(number, _SIZES.get(unit, 1))
        if not 0 <= seconds <= self.most:
            least = exact_duration(self.least) if self.least else 0
            raise forms.ValidationError(f"Enter from {least} to {self.most // UNITS['day']:,.0f} days.")
        return seconds

    def in_words(self, value: Any) -> str:
        return exact_duration(self.to_python(value) or 0)


class PercentField(forms.Field):
    """A share of 1. Text is what was typed, and so is a percentage."""

    def __init__(self, *, least: float, most: float, **kwargs: Any) -> None:
        widget = _UnitInput({"min": self.prepare_value(least), "max": self.prepare_value(most)})
        super().__init__(widget=widget, required=False, **kwargs)
        self.least, self.most = least, most

    def prepare_value(self, value: Any) -> Any:
        return f"{Decimal(repr(value)).scaleb(2):f}" if isinstance(value, float) else value

    def to_python(self, value: Any) -> float | None:
        return None if value in self.empty_values else _times(self.prepare_value(value), "0.01")

    def validate(self, value: float | None) -> None:
        if value is not None and not self.least <= value <= self.most:
            raise forms.ValidationError(
                f"Enter from {self.in_words(self.least)} to {self.in_words(self.most)}."
            )

    def in_words(self, value: Any) -> str:
        return f"{self.prepare_value(value)}%"
