"""Which visitors an offer is for. Values are the same here if they are the same to `personalizeBy`."""

import json
from functools import lru_cache
from sys import float_info
from typing import Any, NamedTuple

from models_app.core.attribute_paths import value_at
from models_app.core.evidence.attributes import as_number, label_of

MAX_CONDITIONS, MAX_VALUES = 16, 1000


class _OneOf(NamedTuple):
    keys: frozenset[str | float]

    def holds(self, value: Any) -> bool:
        return _key(value) in self.keys


class _Between(NamedTuple):
    low: float
    high: float

    def holds(self, value: Any) -> bool:
        """A range also takes text such as "59.90" and "060", which as categories are no numbers."""
        try:
            return type(value) in (int, float, str) and self.low <= float(value) <= self.high
        except (ValueError, OverflowError):
            return False


def _key(value: Any) -> str | float:
    """Blank for a value that is missing."""
    number = as_number(value)
    return number if number is not None else "" if value is None else label_of(value).casefold()


class Audience:
    """A condition for each attribute's name or path. A visitor must meet them all.

    >>> audience = Audience({"country": ["de", "at"], "basket": {"min": 50}})
    >>> [audience.unmet({"country": "DE", "basket": basket}) for basket in (50, "59.90", 49.9, "many", None)]
    [None, None, 'basket', 'basket', 'basket']
    """

    def __init__(self, setting: dict[str, Any]) -> None:
        self.conditions: dict[str, _OneOf | _Between] = {
            name: _Between(each.get("min", -float_info.max), each.get("max", float_info.max))
            if isinstance(each, dict)
            else _OneOf(frozenset(map(_key, each)))
            for name, each in setting.items()
        }

    @staticmethod
    @lru_cache(maxsize=16_384)
    def of(text: str) -> "Audience":
        """From an arm's JSON, or blank for everyone."""
        return Audience(json.loads(text or "{}"))

    def unmet(self, attributes: Any) -> str | None:
        """The first attribute that does not match. One that is a list matches if any of its values does."""
        for name, condition in self.conditions.items():
            value = value_at(attributes, name) if isinstance(attributes, dict) else None
            if not any(map(condition.holds, value if isinstance(value, list) and value else [value])):
                return name
        return None
