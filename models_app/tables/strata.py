"""Sums past results by each column that divides them, such as a month or a device."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from models_app.core.inference.mix import is_uneven
from models_app.tables import headings
from models_app.tables.cells import quoted
from models_app.tables.numbers import rough_number
from models_app.tables.table import Row, Table, is_filler
from models_app.tables.times import looks_dated

#: A division with more cells than this, as offers times values, is an id and no stratum.
_MOST_CELLS = 5000
#: A value rules successes out if it has none where this many were to be expected, or in this share of rows.
_MISSING_SUCCESSES, _MANY_ROWS = 10, 0.25
_HOUR = re.compile(r"[T ,]+\d{1,2}$")
_ISO_MONTH = re.compile(r"\d{4}[-/]\d\d")


def _hour(cell: str) -> str:
    return cell.partition(":")[0]


def _day(cell: str) -> str:
    return _without_hour(_hour(cell)) if ":" in cell else cell


@lru_cache(maxsize=4096)
def _without_hour(hour: str) -> str:
    return _HOUR.sub("", hour)


def _month(cell: str) -> str:
    return cell[:7]


class _Division:
    """One way to divide the rows: by a column's value, or by the hour, day or month of its time."""

    def __init__(self, index: int, label: Callable[[str], str], *, is_by_time: bool = False) -> None:
        self.index, self.label, self.is_by_time = index, label, is_by_time
        #: By offer and label: the pulls, their reward, and the rows that have a reward.
        self.sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0, 0])

    def is_uneven(self, heading: str) -> bool:
        offers, labels = ({key[part] for key in self.sums} for part in (0, 1))
        if len(offers) == len(self.sums):  # it only describes the offers, unless it says that they ran apart
            return headings.is_period(heading) and 1 < len(labels) == len(offers)
        return len(self.sums) <= _MOST_CELLS and is_uneven(self.sums, are_times=self.is_by_time)

    def follows_the_outcome(self) -> bool:
        """For a row per impression: whether some value rules a success out, or comes only with one.

        Such a column says what the offer led to, and nothing about who saw it. A time can only be missing.
        """
        rows, successes = Counter[str](), Counter[str]()
        for (_, label), (pulls, _, rewarded) in self.sums.items():
            label = "" if is_filler([label]) else "a time" if self.is_by_time else label
            rows[label] += int(pulls)
            successes[label] += int(rewarded)
        total = rows.total()
        rate = successes.total() / total
        return any(
            (not successes[label] and (count * rate >= _MISSING_SUCCESSES or count >= _MANY_ROWS * total))
            or (successes[label] == count and count * (1 - rate) >= _MISSING_SUCCESSES)
            for label, count in rows.items()
        )


def _is_key(offers: list[str], sample: list[str]) -> bool:
    """Whether a column names each offer's rows, as weeks' numbers do: all offers have each value once."""
    cells = set(zip(offers, sample, strict=True))
    return len(cells) == len(sample) == len(set(offers)) * len(set(sample))


def _divisions(index: int, heading: str, sample: list[str], offers: list[str]) -> Iterator[_Division]:
    if headings.is_outcome(heading) or headings.is_content(heading):  # neither says who saw an offer
        return
    if dates := [cell for cell in sample if looks_dated(_day(cell))]:
        yield _Division(index, _day, is_by_time=True)
        if _ISO_MONTH.match(dates[0]):
            yield _Division(index, _month, is_by_time=True)
        if ":" in dates[0]:  # A mailing's offers may go out one after another, so a lone hour says nothing.
            yield _Division(index, _hour)
    elif (
        headings.is_label(heading)
        or _is_key(offers, sample)
        or all(rough_number(cell) is None for cell in sample)
    ):
        yield _Division(index, _hour, is_by_time=headings.is_period(heading))


class Strata:
    def __init__(self, table: Table) -> None:
        self.table, offers = table, [row[table.columns["offer"]] for row in table.sample]
        self._divisions = [
            division
            for each in table.unread()
            for division in _divisions(
                each.index, each.heading, [r[each.index] for r in table.sample], offers
            )
        ]
        self._has_totals = False

    def see(self, offer: str, pulls: int, reward: float, cells: Row) -> None:
        self._has_totals |= pulls > 1
        for division in self._divisions:
            if len(division.sums) <= _MOST_CELLS:
                sums = division.sums[offer, division.label(cells[division.index])]
                sums[0] += pulls
                if reward:
                    sums[1] += reward
                    sums[2] += 1

    def are_uneven(self) -> bool:
        """Whether a column shows that the offers' totals are not like for like. If so, a note says which."""
        for division in self._divisions:
            heading = self.table.header[division.index]
            if division.is_uneven(heading) and (self._has_totals or not division.follows_the_outcome()):
                column = quoted(heading)
                self.table.notes.append(
                    f"The offers were not shown alike by {column}, so their totals are not like for like and "
                    "will name no winner. For a fair start, import one part of the file."
                )
                return True
        return False
