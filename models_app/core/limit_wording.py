"""Limits and audiences as they read in a sentence."""

from collections.abc import Iterable, Sequence
from typing import Any

from models_app.core.accounting import BUILT_IN, REFUND
from models_app.core.limits import VIEWS, LimitSetting
from models_app.core.wording import exact_duration

#: The names that are outcomes in any model that has them.
_OUTCOMES = (*BUILT_IN, REFUND, "purchase")


def number(value: float) -> str:
    return f"{value:,.15g}"


def quantity(value: float, of: str) -> str:
    """So much of what a limit counts. Any other name than `_OUTCOMES` may be a metric.

    >>> quantity(1, "views"), quantity(500, "purchase"), quantity(2.5, "cost")
    ('1 view', '500 purchase outcomes', '2.5 of cost')
    """
    plural = "s" * (value != 1)
    if of.lower() == VIEWS:
        return f"{number(value)} view{plural}"
    return f"{number(value)} {of} outcome{plural}" if of.lower() in _OUTCOMES else f"{number(value)} of {of}"


def limit(setting: LimitSetting) -> str:
    """
    >>> limit({"of": "views", "max": 3, "seconds": 604800, "perCustomer": True})
    'at most 3 views for each customer in 7 days'
    """
    who = " for each customer" if setting.get("perCustomer") else ""
    window = f" in {exact_duration(seconds)}" if (seconds := setting.get("seconds")) else ""
    return f"at most {quantity(setting['max'], setting['of'])}{who}{window}"


def limits(settings: Iterable[LimitSetting]) -> str:
    return ", and ".join(map(limit, settings)) or "none"


def value(held: Any) -> str:
    """One value of an attribute."""
    if held is None or held == "":
        return "missing"
    return str(held).lower() if isinstance(held, bool) else str(held)


def condition(name: str, allowed: dict[str, float] | Sequence[Any], most: int = 8) -> str:
    """One attribute's condition, with no more than `most` of its values."""
    if not isinstance(allowed, dict):
        words = [value(each) for each in allowed]
        if len(words) > most:
            words[most - 1 :] = [f"one of {len(words) - most + 1:,} more"]
        return f"{name} is {' or '.join(filter(None, [', '.join(words[:-1]), words[-1]]))}"
    if len(allowed) == 2:
        return f"{name} is between {number(allowed['min'])} and {number(allowed['max'])}"
    ((end, bound),) = allowed.items()
    return f"{name} is at {'least' if end == 'min' else 'most'} {number(bound)}"


def audience(setting: dict[str, Any], most: int = 8) -> str:
    """
    >>> audience({"country": ["de", "at"], "basket": {"min": 50}}), audience({})
    ('country is de or at, and basket is at least 50', 'everyone')
    """
    return ", and ".join(condition(name, each, most) for name, each in setting.items()) or "everyone"
