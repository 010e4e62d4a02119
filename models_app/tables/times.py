"""Dates and times as mail tools and spreadsheets write them."""

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, lru_cache

from dateutil import parser

from models_app.errors import Message
from models_app.tables.cells import DASHES, tidy

_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2\d{2,4}\b")
_ISO = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_UNIX = re.compile(r"\d{10}(?:\.\d+)?|\d{13}")
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES = {name: hours * 3600 for name, hours in (_ZONE_HOURS | {"CET": 1, "CEST": 2}).items()}
_END_OF_DAY = timedelta(days=1, microseconds=-1)
_NO_DATE = datetime(1, 1, 1) + _END_OF_DAY  # noqa: DTZ001


class Times:
    """Reads one column of moments that have passed. A date with no time stands for the end of that day."""

    def __init__(self, cells: Callable[[], Iterable[str]], day_first: bool | None, zone: tzinfo) -> None:
        self._cells, self._told, self._zone = cells, day_first, zone
        self._now = datetime.now(UTC)
        self.moment = lru_cache(maxsize=4096)(self._moment)

    @cached_property
    def _day_first(self) -> bool | None:
        """As told, or as the first date that works in only one order shows it."""
        if self._told is not None:
            return self._told
        for cell in self._cells():
            if match := _NUMERIC_DATE.match(text := tidy(cell)):
                if match[2] == ".":
                    return True
                if max(int(match[1]), int(match[3])) > 12:
                    return int(match[1]) > 12
                possible = [order for order in (True, False) if self._has_passed(self._parse(text, order))]
                if len(possible) == 1:
                    return possible[0]
        return None

    def _has_passed(self, moment: datetime) -> bool:
        # Two days cover a date's end in any time zone.
        return moment <= self._now + timedelta(days=2)

    def _moment(self, cell: str) -> datetime | None:
        text = tidy(cell)
        if not text or text in DASHES:
            return None
        match = _NUMERIC_DATE.match(text)
        if match and int(match[1]) != int(match[3]) and self._day_first is None:
            raise ValueError(
                Message("could have the day or the month first. Set {dates} to day-first or month-first")
            )
        return self._parse(text, day_first=bool(match and self._day_first))

    def _parse(self, text: str, day_first: bool) -> datetime:
        try:
            moment = _parse(text, day_first)
            return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).astimezone(UTC)
        except (ValueError, ArithmeticError, parser.UnknownTimezoneWarning) as error:
            raise ValueError("is not a date and time. Write it like 2025-03-14 09:30+01:00") from error


def _parse(text: str, day_first: bool) -> datetime:
    if _UNIX.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if text.isdigit() and len(text) > 10 else 1), UTC)
    if _SERIAL.fullmatch(text):
        from openpyxl.utils.datetime import from_excel

        moment = from_excel(float(text.replace(",", ".")))
        assert isinstance(moment, datetime)
        return moment + _END_OF_DAY if text.isdigit() else moment
    if _ISO.fullmatch(text):  # The usual case, at a fiftieth of dateutil's cost.
        return datetime.fromisoformat(text)
    default = _NO_DATE - _END_OF_DAY if ":" in text else _NO_DATE
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        moment = parser.parse(text, dayfirst=day_first, default=default, tzinfos=_ZONES)
    if not 1970 < moment.year < 9999:
        raise ValueError("no usable year")
    return moment
