"""Parses numbers in any common locale. A column's other cells settle what an ambiguous "1.234" means."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

from babel.numbers import NumberFormatError, is_currency, parse_decimal

from models_app.errors import Message
from models_app.schemas.types import MAX_COUNT
from models_app.tables.cells import DASHES, Typed, quoted
from models_app.tables.questions import Undecided

_LOCALES = {".": "en_US", ",": "de_DE"}
_TRUTH = {
    **dict.fromkeys(["true", "yes", "y", "t", "wahr", "ja", "vrai", "oui", "verdadero", "sí"], 1.0),
    **dict.fromkeys(["false", "no", "n", "f", "falsch", "nein", "faux", "non", "falso"], 0.0),
}
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹₽₩₺₪]|(?<![A-Za-z])(?:[A-Z]{3}|kr|zł|Kč)(?![A-Za-z])")
_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
# For each decimal mark, the pattern of a number that uses it. Groups of two digits are India's lakhs.
_SHAPES = {
    ".": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d+)?(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?(?:[eE][+-]?\d+)?"),
}


def number_text(value: float) -> str:
    """A number in full, written so that no reader takes its point for a thousands mark."""
    if value == int(value) and abs(value) <= MAX_COUNT:
        return str(int(value))
    text = repr(value)
    return text + "0" if _EITHER.fullmatch(text) else text


def truth(cell: str) -> bool | None:
    """True or False for a word such as yes or FALSE, in several languages. None for any other text."""
    said = _TRUTH.get(cell.strip().lower())
    return None if said is None else said == 1


@lru_cache(maxsize=4096)
def currency(cell: str) -> str:
    """The currency sign or code in a cell, or ""."""
    found = _CURRENCY.search(unicodedata.normalize("NFKC", cell))
    is_word = found and len(found[0]) == 3 and found[0].isalpha() and not is_currency(found[0])
    return found[0] if found and not is_word else ""


def _bare(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace(currency(cell), "", 1).strip()


def rough_number(cell: str) -> float | None:
    """A cell's number, or the larger reading if ambiguous. For heuristics on columns, never for counts."""
    return max(_readings(_bare(cell)).values(), key=abs, default=None)


def _readings(text: str) -> dict[str, float]:
    """The value of `text` under each decimal mark that makes it a number."""
    if _PLAIN.fullmatch(text) and not _EITHER.fullmatch(text):
        return {".": float(text)}
    digits = _SPACED_THOUSANDS.sub("", text)
    try:
        return {
            mark: float(parse_decimal(digits, locale=locale))
            for mark, locale in _LOCALES.items()
            if _SHAPES[mark].fullmatch(digits)
        }
    except NumberFormatError:
        return {}


class Numbers:
    """Parses one column's numbers. Parsers return None for an empty cell, and raise ValueError if invalid.

    `cells` rereads the whole column, and is called only for an ambiguous cell. `decimal` is the mark that the
    user chose, and `usual` the one that the file's delimiter suggests.
    """

    def __init__(self, cells: Callable[[], Iterable[str]], decimal: str | None, usual: str | None) -> None:
        self._cells, self._decimal, self._usual = cells, decimal, usual
        self.assumption: Message | None = None
        self.count = lru_cache(maxsize=4096, typed=True)(self._count)
        self.successes = lru_cache(maxsize=4096, typed=True)(self._successes)
        self.amount = lru_cache(maxsize=4096, typed=True)(self._amount)

    @cached_property
    def _mark(self) -> str | None:
        """The column's decimal mark: the user's choice, or else that of the first unambiguous cell."""
        if self._decimal:
            return self._decimal
        for cell in self._cells():
            if ("." in cell or "," in cell) and not isinstance(cell, Typed):
                readings = _readings(_bare(cell))
                if len(readings) == 1:
                    return next(iter(readings))
        return None

    def _read(self, cell: str, choose: Callable[[str, dict[str, float]], float]) -> float | None:
        if isinstance(cell, Typed) and isinstance(cell.value, int | float):
            readings = {".": float(cell.value)}
        else:
            text = _bare(cell)
            if not text or text in DASHES:
                return None
            if text.lower() in _TRUTH:
                return _TRUTH[text.lower()]
            readings = _readings(text)
        if not readings:
            if cell.startswith("="):
                raise ValueError("is a formula with no saved result. Open the workbook and save it again")
            raise ValueError("is not a number. Correct it, or choose another column")
        values = set(readings.values())
        value = values.pop() if len(values) == 1 else choose(cell, readings)
        if abs(value) > MAX_COUNT:
            raise ValueError("is beyond 1e15, the largest number allowed")
        return value

    def _count(self, cell: str) -> int | None:
        """A whole number of pulls: "1,200", "12.400" and "1 200" all have thousands marks."""

        def choose(cell: str, readings: dict[str, float]) -> float:
            whole = [value for value in readings.values() if value.is_integer()]
            return readings[self._mark] if len(whole) == 2 and self._mark else max(whole, key=abs)

        value = self._read(cell, choose)
        if value is not None and (value < 0 or not value.is_integer()):
            raise ValueError("is not a whole number from 0 up. Correct it, or choose another column")
        return None if value is None else int(value)

    def _successes(self, cell: str) -> float | None:
        """Parses a number of successes. "1.234" is 1234, unless other cells show a decimal point."""

        def choose(cell: str, readings: dict[str, float]) -> float:
            if self._mark:
                return readings[self._mark]
            value = max(readings.values(), key=abs)
            if ("." in cell) == (self._usual == "."):
                note = "{cell} was read as {value:.0f}. For a fraction, set {decimal}."
                self.assumption = Message(note, cell=quoted(cell), value=value)
            return value

        return self._read(cell, choose)

    def _amount(self, cell: str) -> float | None:
        """Any number, such as a price, a propensity or a percentage."""

        def choose(cell: str, readings: dict[str, float]) -> float:
            if mark := self._mark or self._usual:
                return readings[mark]
            low, high = sorted(readings.values(), key=abs)
            problem = f"could be {low:g} or {high:g}. Set {{decimal}} to point or comma."
            raise Undecided(problem, "decimal", "comma", readings[","])

        if cell.rstrip().endswith("%"):  # never of a thousand or more
            share = self._read(cell.rstrip()[:-1], lambda _, readings: min(readings.values(), key=abs))
            return share and share / 100
        return self._read(cell, choose)
