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


def used(amount: float) -> str:
    """How much of a limit is used or left."""
    return number(round(amount, 2) or amount)


def state(status: str, comes_back: bool) -> str:
    """An arm's status as every page and message says it."""
    return status if status != "exhausted" else "at its limit" if comes_back else "used up"


def limit(setting: LimitSetting) -> str:
    """Any other name than `_OUTCOMES` may be a metric.

    >>> limit({"of": "views", "max": 3, "seconds": 604800, "perCustomer": True})
    'at most 3 views for each customer in 7 days'
    >>> limit({"of": "purchase", "max": 500}), limit({"of": "cost", "max": 2.5, "seconds": 86400})
    ('at most 500 purchase outcomes', 'a total cost of at most 2.5 in any day')
    """
    of, most, plural = setting["of"], f"at most {number(setting['max'])}", "s" * (setting["max"] != 1)
    if of.lower() == VIEWS:
        what = f"{most} view{plural}"
    elif of.lower() in _OUTCOMES:
        what = f"{most} {of} outcome{plural}"
    else:
        what = f"a total {of} of {most}"
    who = " for each customer" if setting.get("perCustomer") else ""
    window = f" in {exact_duration(seconds)}" if (seconds := setting.get("seconds")) else ""
    return what + who + window.replace(" in 1 ", " in any ")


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
