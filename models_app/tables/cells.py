"""Helpers for a cell's text: reading ids, recognising total rows, and escaping spreadsheet formulas."""

import re
from functools import lru_cache
from typing import Any

from models_app.core.ids import tidy
from models_app.schemas.types import MAX_ID_LENGTH

DASHES = frozenset({"-", "--", "---", "–", "—"})

_TOTAL = (
    r"(?:(?:grand|sub|overall)[ -]?)?totals?|gesamt(?:summe|ergebnis)?|summe|total g[eé]n[eé]ral"
    r"|totaal|total[et]|razem|итого|всего|合計"
)
_SCOPE = (
    r"account|all|campaigns?|ads?|filtered|search|display|video|shopping|performance max|demand gen|apps?"
    r"|smart|experiments?|keywords?|other|removed|enabled|your|konto|kampagnen|compte|cuenta"
)
_SCOPE_WORD = (
    rf"{_SCOPE}|in|of|the|but|and|not|current|view|views|groups?|terms|network|partners|rows|results|items"
    r"|variants|offers|time|paused|active|drafts?|assets?|extensions?|audiences?|locations?|devices?"
)
# TOTAL_LABEL matches labels that can only be sums, such as "Total" and "Total: Account". MAYBE_TOTAL_LABEL
# also matches "Total of 3" and "Total: All-inclusive deal", which are sums only if their numbers add up.
# "Total Care" matches neither.
TOTAL_LABEL = re.compile(
    rf"(?:{_TOTAL})(?:\s*:|\s*[:(–—-]\s*(?:{_SCOPE})(?:\s+(?:{_SCOPE_WORD}))*\)?)?", re.IGNORECASE
)
MAYBE_TOTAL_LABEL = re.compile(
    rf"(?:{_TOTAL}|sum|all|overall)(?:$|\s*[:(–—-]|\s+(?:of|for|\d+|{_SCOPE})\b)|.*\btotal$", re.IGNORECASE
)

needs_guard = re.compile(rf"'*(?:[\t\r\n]|\s*[=+\-@]|(?:{TOTAL_LABEL.pattern})\Z)", re.IGNORECASE).match


class Typed(str):
    """The text of a workbook cell that holds a number, a date or a truth value, which is in `value`."""

    value: Any
    number_format: str

    def __new__(cls, text: str, value: Any, number_format: str) -> "Typed":
        cell = super().__new__(cls, text)
        cell.value, cell.number_format = value, number_format
        return cell


def guard(text: str) -> str:
    """Prefixes an apostrophe to text that would be read as a formula or a total. `unguard` removes it.

    >>> guard("=1+1"), guard("plain")
    ("'=1+1", 'plain')
    """
    return "'" + text if needs_guard(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and needs_guard(text) else text


def unwrap(text: str) -> str:
    """Strips the ="007" wrapper that some exports use to keep a spreadsheet from dropping zeros."""
    return text[2:-1] if text.startswith('="') and re.fullmatch(r'="[^"]*"', text) else text


@lru_cache(maxsize=16_384, typed=True)
def identifier(cell: str) -> str:
    """The id in a cell, or "" if it is empty. Always text, so leading zeros stay."""
    text = tidy(cell)
    if text in DASHES:
        return ""
    text = unguard(unwrap(text))
    if "\0" in text:
        raise ValueError("holds a NUL character. Remove it")
    if len(text) > MAX_ID_LENGTH:
        raise ValueError(f"is longer than {MAX_ID_LENGTH} characters. Use a shorter id")
    # A spreadsheet keeps 15 digits of a number.
    is_rounded = isinstance(cell, Typed) and isinstance(cell.value, int | float) and abs(cell.value) >= 1e15
    if is_rounded or re.fullmatch(r"\d[.,]\d+E\+\d\d", text):
        raise ValueError("is a long id that a spreadsheet has rounded. Format the column as text")
    return text


def quoted(text: str) -> str:
    """A user's text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 80 else text[:77] + "…")
