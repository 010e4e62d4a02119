"""Dates and times as mail tools and spreadsheets write them."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from models_app.core.ids import tidy
from models_app.tables.cells import DASHES
from models_app.tables.questions import Undecided

_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2\d{2,4}\b")
_ISO = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_UNIX = re.compile(r"\d{10}(?:\.\d+|(?:\d{3}){0,3})")  # in seconds, or down to nanoseconds
# dateutil reads GMT-05:00 the POSIX way, as east of Greenwich. This extracts the plain -05:00 instead.
_OFFSET = re.compile(r"\(?\b(?:GMT|UTC?) ?([+-]\d{1,2}(?::?\d\d)?)\)?(?: \(.*\))?", re.IGNORECASE)
_LOOKS_DATED = re.compile(r"\d{1,4}([./-])\d{1,2}\1\d{2,4}\b|(?:\w+,? ){2,3}20\d\d\b")
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES = {name: hours * 3600 for name, hours in (_ZONE_HOURS | {"CET": 1, "CEST": 2}).items()}
_END_OF_DAY = timedelta(days=1, microseconds=-1)
_NO_DATE = datetime(1, 1, 1) + _END_OF_DAY  # noqa: DTZ001


def looks_dated(cell: str) -> bool:
    return _LOOKS_DATED.match(cell) is not None


def zone_in(heading: str) -> tzinfo | None:
    """The zone that a heading names, as "Clicked at (PST)" does."""
    for name in re.findall(r"\((.+?)\)", heading):
        with suppress(ValueError, ArithmeticError, parser.UnknownTimezoneWarning):
            return _written(f"2025-01-01 12:00 {name}", day_first=False).tzinfo
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    return None


class Times:
    """Parses one column of past times. A date with no time stands for the end of that day.

    With no `zone`, a time that names none is taken as UTC. `epoch` is day 0 of a workbook's serial numbers.
    """

    def __init__(
        self,
        cells: Callable[[], Iterable[str]],
        day_first: bool | None,
        zone: tzinfo | None,
        epoch: datetime | None = None,
    ) -> None:
        self._cells, self._told, self._zone, self._epoch = cells, day_first, zone, epoch
        self._now = datetime.now(UTC)
        self.moment = lru_cache(maxsize=4096)(self._moment)
        self._as_written = lru_cache(maxsize=4096)(self._as_written_uncached)

    def lacks_zone(self, cell: str) -> bool:
        """Whether neither the cell, its heading nor the user gave a time zone, so that UTC was assumed."""
        text = tidy(cell)
        day_first = bool(_NUMERIC_DATE.match(text) and self._day_first)
        return self._zone is None and self._as_written(text, day_first).tzinfo is None

    @cached_property
    def _holds_only_dates(self) -> bool:
        """Whether every time in the column is 00:00, which is how some programs write plain dates."""
        return not any(re.search(r"[1-9]\d?:\d\d|:0?[1-9]|:[1-5]0", cell) for cell in self._cells())

    @cached_property
    def _day_first(self) -> bool | None:
        """Whether the day comes before the month: the user's choice, or else the first unambiguous date's."""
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
            problem = "could have the day or the month first. Set {dates} to day-first or month-first."
            raise Undecided(problem, "dates", "day-first", self._parse(text, day_first=True))
        return self._parse(text, day_first=bool(match and self._day_first))

    def _parse(self, text: str, day_first: bool) -> datetime:
        try:
            moment = self._as_written(text, day_first)
            if moment.tzinfo is None:
                if ":" in text and moment.time() == time.min and self._holds_only_dates:
                    moment += _END_OF_DAY
                moment = moment.replace(tzinfo=self._zone or UTC)
            return moment.astimezone(UTC)
        except (ValueError, ArithmeticError, parser.UnknownTimezoneWarning) as error:
            raise ValueError("is not a date and time. Write it like 2025-03-14 09:30+01:00") from error

    def _as_written_uncached(self, text: str, day_first: bool) -> datetime:
        if _UNIX.fullmatch(text):
            return datetime.fromtimestamp(float(text if "." in text else f"{text[:10]}.{text[10:]}"), UTC)
        if not _SERIAL.fullmatch(text):
            return _written(text, day_first)
        from openpyxl.utils.datetime import WINDOWS_EPOCH, from_excel

        moment = from_excel(float(text.replace(",", ".")), self._epoch or WINDOWS_EPOCH)
        assert isinstance(moment, datetime)
        return moment + _END_OF_DAY if text.isdigit() else moment


def _written(text: str, day_first: bool) -> datetime:
    if _ISO.fullmatch(text):  # The usual case, at a fiftieth of dateutil's cost.
        return datetime.fromisoformat(text)
    default = _NO_DATE - _END_OF_DAY if ":" in text else _NO_DATE
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        moment = parser.parse(_OFFSET.sub(r" \1", text), dayfirst=day_first, default=default, tzinfos=_ZONES)
    if not 1970 < moment.year < 9999:
        raise ValueError("no usable year")
    return moment
