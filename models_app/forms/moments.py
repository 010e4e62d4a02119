"""Fields for times, which are typed in the user's own zone."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.utils import timezone
from django.utils.safestring import SafeString

_zone_names = cache(available_timezones)


def zone_named(name: str) -> tzinfo:
    """The zone of this name, or UTC if there is none."""
    return ZoneInfo(name) if name and name in _zone_names() else UTC


def _parse(value: Any) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(str(value).strip())
    return None


def _on_the_clock(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="seconds")


def _instants(clock_time: datetime, zone: tzinfo) -> list[datetime]:
    """When the zone's clocks show this time: never as they go forward, and twice as they go back."""
    first, second = (clock_time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    before, after = first.timestamp(), second.timestamp()
    return [first] if before == after else [first, second] if before < after else []


class _MomentInput(forms.TextInput):
    input_type = "datetime-local"

    def format_value(self, value: Any) -> str | None:
        moment = _parse(value)
        return _on_the_clock(moment) if moment else super().format_value(value)


class _BoundMoment(forms.BoundField):
    """Names the zone in the label. Beside the time, it posts that zone and the exact instant that it shows.

    So a form is read as it was shown, whatever the user's zone has become since.
    """

    field: "MomentField"

    def __init__(self, form: forms.BaseForm, field: "MomentField", name: str) -> None:
        super().__init__(form, field, name)
        field.shown = _parse(form.data.get(f"{self.html_name}_shown"))
        if posted := form.data.get(f"{self.html_name}_zone"):
            field.zone = field.typed_in = zone_named(posted)
        else:  # A link's time means the same to whoever follows it.
            field.zone, field.typed_in = timezone.get_current_timezone(), UTC
        self.label = f"{self.label} ({str(field.zone).replace('_', ' ')})"

    def as_widget(self, widget: Any = None, attrs: Any = None, only_initial: bool = False) -> SafeString:
        html = super().as_widget(widget, attrs, only_initial)
        if only_initial:
            return html
        zone = forms.HiddenInput().render(f"{self.html_name}_zone", str(self.field.zone))
        return html + zone + self._shown().render(f"{self.html_name}_shown", self.value())

    def _shown(self) -> forms.Widget:
        """Hidden, unless the clocks show this time twice. Then it is a choice between the two."""
        moment = _parse(self.value())
        instants = _instants(moment, self.field.zone) if moment else []
        if len(instants) < 2:
            return forms.HiddenInput()
        choices = [("", "Which one?")] + [
            (each.isoformat(), f"The {which} {each:%H:%M} ({each:%Z})")
            for which, each in zip(("first", "second"), instants, strict=True)
        ]
        return forms.Select(
            {"aria-label": f"{self.label}: which one", "disabled": self.field.disabled}, choices
        )


class MomentField(forms.Field):
    """A time, typed to the second. `if_past` says what a past time would do, and has the form ask first."""

    bound_field_class = _BoundMoment
    #: The zone that it is shown in, and that of a time without an offset.
    zone: tzinfo = UTC
    typed_in: tzinfo = UTC
    shown: datetime | None = None

    def __init__(self, *, if_past: str = "", **kwargs: Any) -> None:
        super().__init__(widget=_MomentInput({"step": 1}), required=False, **kwargs)
        self.if_past = if_past

    def prepare_value(self, value: Any) -> Any:
        with suppress(forms.ValidationError, OverflowError):
            if moment := self.to_python(value):
                return moment.astimezone(self.zone).isoformat()
        return value

    def to_python(self, value: Any) -> datetime | None:
        if value in self.empty_values:
            return None
        if moment := _parse(value):
            with suppress(OverflowError):
                return (moment if moment.tzinfo else self._instant(moment)).astimezone(UTC)
        raise forms.ValidationError("Enter a date and a time.")

    def validate(self, value: datetime | None) -> None:
        if value and not 1970 <= value.year < 9999:
            raise forms.ValidationError("Enter a time since 1970, and before the year 9999.")

    def _instant(self, typed: datetime) -> datetime:
        if self.shown and self.shown.tzinfo and typed.isoformat() == _on_the_clock(self.shown):
            return self.shown
        match _instants(typed, self.typed_in):
            case [only]:
                return only
            case []:
                problem = f"The clocks go forward that day, and skip {typed:%H:%M}. Enter another time."
            case _:
                problem = f"The clocks go back that day, so {typed:%H:%M} comes twice. Choose which."
        raise forms.ValidationError(problem)

    def in_words(self, value: Any) -> str:
        moment = _parse(self.prepare_value(value))
        return _on_the_clock(moment).replace("T", " ") if moment else str(value)


class EndField(MomentField):
    """The inclusive end of a time range. A whole second is extended to its last microsecond."""

    def clean(self, value: Any) -> Any:
        moment = super().clean(value)
        return moment.replace(microsecond=999_999) if moment and not moment.microsecond else moment
