"""Numbers and times as they read in a sentence."""

from collections import Counter
from collections.abc import Mapping, Sequence

from models_app.core import clock

_LONGEST_NAME = 48


def amount(value: float) -> str:
    """Three significant digits, without an exponent at ordinary sizes."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def roughly(count: float) -> str:
    """A large count to two significant digits, such as "1.2 million"."""
    rounded = float(f"{count:.2g}")
    for size, name in ((1e9, "billion"), (1e6, "million")):
        if rounded >= size:
            return f"{rounded / size:,g} {name}"
    return f"{max(rounded, 1):,.0f}"


def percent(share: float) -> str:
    """A share as a percentage, never rounded to 0% or 100% unless it is exactly that."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:z,.1%}".replace("-", "−")


def rate(value: float) -> str:
    """A rate of successes as a percentage, to three significant digits.

    >>> rate(0.05784), rate(0.318), rate(0.00042), rate(0)
    ('5.78%', '31.8%', '0.042%', '0%')
    """
    decimals = 1 + sum(abs(value) < limit for limit in (0.1, 0.001))
    return f"{value:z.{decimals}%}".replace("-", "−") if abs(value) >= 5e-6 else "0%"


def per_decision(value: float, continuous: bool) -> str:
    """A mean reward: an amount, or a rate of successes."""
    if not continuous:
        return rate(value)
    return f"{value:z,.2f}".replace("-", "−") if abs(value) >= 1 else f"{value:z.3g}".replace("-", "−")


def distinct_names(labels: Mapping[str, str]) -> dict[str, str]:
    """By offer id, a short name: its label or else its id. Names that would read alike get the id's end too.

    >>> distinct_names({"a": "Sale", "b": "Sale", "c": ""})
    {'a': 'Sale (a)', 'b': 'Sale (b)', 'c': 'c'}
    """
    whole = {offer: label or offer for offer, label in labels.items()}
    names = {
        offer: f"{name[: _LONGEST_NAME - 1]}…" if name[_LONGEST_NAME:] else name
        for offer, name in whole.items()
    }
    uses = Counter(names.values())
    return {offer: f"{name} ({offer[-24:]})" if uses[name] > 1 else name for offer, name in names.items()}


def gap(value: float, continuous: bool) -> str:
    """A difference of mean rewards. That of two rates is in percentage points.

    >>> gap(0.012, continuous=False), gap(1.5, continuous=True)
    ('1.2 points', '1.50 a decision')
    """
    if continuous:
        return f"{per_decision(value, True)} a decision"
    points = f"{round(100 * value, 3):z.3g}".replace("-", "−")
    return f"{points} point{'' if points in ('1', '−1') else 's'}"


def named(offer_id: str) -> str:
    """An offer in a sentence. The pages know it by these marks, and show its label."""
    return f"“{offer_id}”"


def listed(names: Sequence[str]) -> str:
    """
    >>> listed("a"), listed("abc")
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def duration(seconds: float) -> str:
    """A length of time in the largest unit of which it has at least two.

    >>> duration(0.2), duration(100), duration(7000), duration(400_000)
    ('1 second', '100 seconds', '117 minutes', '5 days')
    """
    for size, unit in ((86_400, "day"), (3_600, "hour"), (60, "minute")):
        if seconds >= 2 * size:
            return counted(seconds / size, unit)
    return counted(max(seconds, 1), "second")


def rough_duration(seconds: float) -> str:
    """A forecast's length of time, to follow "in".

    >>> rough_duration(20), rough_duration(104), rough_duration(7000)
    ('seconds', 'about 2 minutes', 'about 2 hours')
    """
    for size, unit in ((86_400, "day"), (3_600, "hour"), (60, "minute")):
        if seconds >= 0.9 * size:
            return f"about {counted(round(seconds / size), unit)}"
    return "seconds"


#: The units that a length of time is typed in, with their seconds.
UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400}


def in_whole_units(seconds: float) -> tuple[float, str]:
    """A length of time in the largest unit that divides it."""
    unit = next((unit for unit in reversed(UNITS) if seconds and seconds % UNITS[unit] == 0), "second")
    return seconds / UNITS[unit], unit


def exact_duration(seconds: float) -> str:
    """A length of time that is not rounded, for a setting.

    >>> exact_duration(86_400), exact_duration(129_600), exact_duration(0.5)
    ('1 day', '36 hours', '0.5 seconds')
    """
    number, unit = in_whole_units(seconds)
    return f"{number:,.15g} {unit}{'' if number == 1 else 's'}"


def moment(micros: float) -> str:
    return f"{clock.to_datetime(int(micros)):%Y-%m-%d %H:%M:%S} UTC"


def iso(micros: float) -> str:
    return clock.iso(clock.to_datetime(int(micros)))
