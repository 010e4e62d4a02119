"""How numbers, times and links read on every page."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from django import template
from django.template import Context
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import mark_safe

from models_app.catalog import roles
from models_app.catalog.features import features_in_words
from models_app.core import clock, wording
from models_app.core.inference.control import ControlLift
from models_app.core.inference.lift import Lift
from models_app.core.inference.verdict import Nearest
from models_app.core.settings import Settings, about, settings_of
from models_app.core.wording import counted
from models_app.models import AlgorithmModel, Arm, BalanceRepair, User
from models_app.repairs.retractions import describe
from models_app.schemas.reports import ReportedLift

register = template.Library()
UNKNOWN = "–"
_AGES = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))
_TABS = ("health", "history", "receipts", "settings", "integration")
#: The settings' labels, by those of their names in the API that are no ordinary words.
_SETTINGS = {name: about(each).label for name, each in settings_of(Settings).items() if not name.islower()}
_MARKED = rf"“[^”]+”|`kaireon \w+`|20\d\d-\d\d-\d\d \d\d:\d\d(?::\d\d)? UTC|\b(?:{'|'.join(_SETTINGS)})\b"
register.filter(counted)
register.filter("described", describe)


class HasLabels(Protocol):
    """A model, or a finished one's report."""

    @property
    def labels(self) -> Mapping[str, str]: ...


class Link(NamedTuple):
    label: str
    url: str


@register.filter
def may_undo(user: User, repair: BalanceRepair) -> bool:
    return roles.may_undo(repair, user.get_username(), user.role)


@register.simple_tag(takes_context=True)
def nav_link(context: Context, label: str, url: str, *prefixes: str) -> str:
    path = context["request"].path
    current = path == url or path.startswith(prefixes or url)
    return format_html('<a href="{}"{}>{}</a>', url, " aria-current=page" if current else "", label)


@register.simple_tag(takes_context=True)
def model_tabs(context: Context, model: AlgorithmModel) -> str:
    links = ((reverse(name, args=[model.key]), name.capitalize()) for name in _TABS)
    path = context["request"].path
    tabs = ((url, " aria-current=page" if url == path else "", label) for url, label in links)
    return format_html_join("", '<a href="{}"{}>{}</a>', tabs)


@register.filter
def count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


@register.filter
def mean(value: float | None) -> str:
    """At least three decimals, and up to six to show three digits of a small rate."""
    if value is None:
        return UNKNOWN
    decimals = 3 + sum(0 < abs(value) < limit for limit in (0.1, 0.01, 0.001))
    return f"{value:z,.{decimals}f}".replace("-", "−")


@register.filter
def number(value: float | None) -> str:
    """Without trailing zeros: 30, 12.5, 0.001."""
    if value is None:
        return UNKNOWN
    text = f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 100 else f"{value:z.4g}"
    return text.replace("-", "−")


@register.filter
def measures(values: Mapping[str, float] | None) -> str:
    return ", ".join(f"{name} {number(values[name])}" for name in sorted(values)) if values else UNKNOWN


@register.filter
def percent(share: float | None) -> str:
    return UNKNOWN if share is None else wording.percent(share)


@register.filter
def progress(nearest: Nearest) -> str:
    """How near a verdict is. It is rounded down, so that it is never 100% without one."""
    return f"{min(int(100 * nearest.progress), 99)}%"


@register.filter
def beta(counts: dict[str, float] | None) -> str:
    if not counts:
        return "none"
    return f"Beta({', '.join(number(counts[name]).replace(',', '') for name in ('alpha', 'beta'))})"


def signed(text: str) -> str:
    is_zero = not any(digit in text for digit in "123456789")
    return text if is_zero or text.startswith(("−", UNKNOWN, "<")) else f"+{text}"


def relative(lift: Lift | ControlLift | ReportedLift) -> str:
    """A lift as a percentage, or "" while its interval includes zero or its baseline is too noisy."""
    return "" if lift.relative is None or lift.low <= 0 <= lift.high else signed(percent(lift.relative))


@register.filter
def rate(value: float | None, model: AlgorithmModel) -> str:
    """A mean reward in the model's own unit: a percentage, or an amount."""
    return in_unit(value, model.continuous)


@register.filter
def in_unit(value: float | None, is_amount: bool) -> str:
    """A mean of whatever a model seeks, which under an objective is not its reward."""
    return UNKNOWN if value is None else wording.per_decision(value, is_amount)


@register.filter
def earned(total: float, noun: str) -> str:
    """A total reward with what it is of, such as clicks. Amounts have no noun."""
    if not noun:
        return f"{number(round(total, 2))} earned"
    return f"{number(total)} {singular(noun) if total == 1 else noun}"


@register.filter
def rate_name(noun: str) -> str:
    return f"{singular(noun).capitalize()} rate" if noun else "Mean reward"


def singular(noun: str) -> str:
    return "success" if noun == "successes" else noun.removesuffix("s")


@register.filter
def label(offer_id: str, model: HasLabels) -> str:
    return model.labels.get(offer_id, offer_id)


@register.filter
def features(arm: Arm) -> str:
    return features_in_words(arm.feature_values)


@register.filter
def offer(offer_id: str, model: HasLabels) -> str:
    """An offer's label, or else its id, marked as a name."""
    return format_html('<span class="offer" title="{}">{}</span>', offer_id, label(offer_id, model))


@register.filter
def sentence(text: str, model: HasLabels | None = None) -> str:
    """A stored message for a page: with offers' and settings' labels, local times, and commands as code."""
    labels = getattr(model, "labels", {})
    with_marks = [re.escape(wording.named(offer_id)) for offer_id in labels if "”" in offer_id]
    parts = re.split(f"({'|'.join([*with_marks, _MARKED])})", str(text))
    return mark_safe(
        "".join(_marked(part, model) if at % 2 else escape(part) for at, part in enumerate(parts))
    )


def _marked(part: str, model: HasLabels | None) -> str:
    if part.startswith("`"):
        return format_html("<code>{}</code>", part[1:-1])
    if part in _SETTINGS:
        return format_html('<em title="{}">{}</em>', part, _SETTINGS[part])
    if part.endswith("UTC") and (when := _parse_utc(part)):
        return moment(when)
    return offer(part[1:-1], model) if model and part[1:-1] in model.labels else escape(part)


def _parse_utc(text: str) -> datetime | None:
    with suppress(ValueError):  # Users' own text may look like a time.
        return datetime.fromisoformat(text.removesuffix(" UTC")).replace(tzinfo=UTC)
    return None


@register.simple_tag(takes_context=True)
def page_link(context: Context, name: str, number: int) -> str:
    """The current URL's query string, with the page parameter `name` set to `number`."""
    query = context["request"].GET.copy()
    query[name] = str(number)
    return f"?{query.urlencode()}"


@register.filter
def moment(when: datetime | None) -> str:
    """A time in the user's zone, which it names."""
    return UNKNOWN if when is None else _time(when, local(when))


@register.filter
def minute(when: datetime) -> str:
    return _time(when, f"{timezone.localtime(when):%Y-%m-%d %H:%M} {_zone(when)}")


def local(when: datetime) -> str:
    """`moment` as plain text."""
    return f"{timezone.localtime(when):%Y-%m-%d %H:%M:%S} {_zone(when)}"


def _zone(when: datetime) -> str:
    """JST, or UTC+03 for a zone that has no letters of its own."""
    name = timezone.localtime(when).tzname() or ""
    return name if name.isalpha() else f"UTC{name}"


@register.filter
def ago(when: datetime | None) -> str:
    if when is None:
        return "never"
    age = (clock.utcnow() - when).total_seconds()
    return _time(
        when, next((f"{age // size:.0f} {unit} ago" for size, unit in _AGES if age >= size), "just now")
    )


def _time(when: datetime, text: str) -> str:
    return format_html(
        '<time class="nowrap" datetime="{}" title="{}">{}</time>', clock.iso(when), local(when), text
    )
