"""How numbers, times and links read on every page."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from django import template
from django.template import Context
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from models_app.catalog import roles
from models_app.core import clock, wording
from models_app.core.inference.control import ControlLift
from models_app.core.inference.lift import Lift
from models_app.core.wording import counted
from models_app.models import AlgorithmModel, BalanceRepair, User
from models_app.repairs.retractions import describe
from models_app.schemas.reports import ReportedLift

register = template.Library()
UNKNOWN = "–"
_AGES = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))
register.filter(counted)
register.filter("described", describe)


class Link(NamedTuple):
    label: str
    url: str


@register.filter
def may_undo(user: User, repair: BalanceRepair) -> bool:
    return roles.may_undo(repair, user.get_username(), user.role)


@register.filter
def may_shorten_retention(user: User, model: AlgorithmModel) -> bool:
    return "edit" in user.abilities and roles.may_shorten_retention(model, user.role)


@register.filter
def active_fallback(model: AlgorithmModel) -> str | None:
    """The model's fallback offer, or None if it is retired or outside its dates and so not served."""
    offer = model.settings.fallback_offer
    arm = model.arms.filter(offer_id=offer).first() if offer else None
    return offer if arm and arm.availability == "active" else None


@register.simple_tag(takes_context=True)
def nav_link(context: Context, label: str, url: str, *prefixes: str) -> str:
    path = context["request"].path
    current = path == url or path.startswith(prefixes or url)
    return format_html('<a href="{}"{}>{}</a>', url, " aria-current=page" if current else "", label)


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
def percent(share: float | None) -> str:
    return UNKNOWN if share is None else wording.percent(share)


@register.filter
def beta(counts: dict[str, float] | None) -> str:
    if not counts:
        return "none"
    return f"Beta({', '.join(number(counts[name]).replace(',', '') for name in ('alpha', 'beta'))})"


@register.filter
def signed(text: str) -> str:
    return text if text.startswith(("−", UNKNOWN, "<")) else f"+{text}"


@register.filter
def relative(lift: Lift | ControlLift | ReportedLift) -> str:
    """A lift as a percentage, or "" while its interval includes zero or its baseline is too noisy."""
    return "" if lift.relative is None or lift.low <= 0 <= lift.high else signed(percent(lift.relative))


@register.filter
def with_commands(text: str) -> str:
    """Escapes a message, and sets the commands that it quotes as code."""
    return mark_safe(re.sub(r"`(kaireon \w+)`", r"<code>\1</code>", escape(text)))


@register.simple_tag(takes_context=True)
def page_link(context: Context, name: str, number: int) -> str:
    """The current URL's query string, with the page parameter `name` set to `number`."""
    query = context["request"].GET.copy()
    query[name] = str(number)
    return f"?{query.urlencode()}"


@register.filter
def moment(when: datetime | None) -> str:
    if when is None:
        return UNKNOWN
    return _time(when, f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S}")


@register.filter
def ago(when: datetime | None) -> str:
    if when is None:
        return "never"
    age = (clock.utcnow() - when).total_seconds()
    return _time(
        when, next((f"{age // size:.0f} {unit} ago" for size, unit in _AGES if age >= size), "just now")
    )


def _time(when: datetime, text: str) -> str:
    exact = f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return format_html(
        '<time class="nowrap" datetime="{}" title="{}">{}</time>', clock.iso(when), exact, text
    )
