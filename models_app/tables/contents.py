"""What a column holds, judged from its first cells, whatever the language of its heading."""

from enum import Enum
from functools import cached_property

from models_app.core.ids import is_address
from models_app.tables import headings
from models_app.tables.numbers import currency, rough_number, truth
from models_app.tables.times import looks_dated

#: LABELS are numbers that name things, such as ids and weeks. SHARES are fractions, such as propensities.
Kind = Enum("Kind", "NOTHING TEXT ADDRESSES DATES LABELS COUNTS AMOUNTS SHARES RATES")


class Column:
    """`cells` are those of the table's sample that are not empty."""

    def __init__(self, index: int, heading: str, cells: list[str]) -> None:
        self.index, self.heading, self.cells, self.topic = index, heading, cells, headings.topic(heading)

    @cached_property
    def numbers(self) -> list[float]:
        """Its numbers, with yes as 1. Empty unless over 90% of its cells are such."""
        read = (
            rough_number(cell) if truth(cell) is None else float(bool(truth(cell))) for cell in self.cells
        )
        numbers = [number for number in read if number is not None]
        return numbers if len(numbers) > 0.9 * len(self.cells) else []

    @cached_property
    def kind(self) -> Kind:
        if not self.cells:
            return Kind.NOTHING
        first, heading = self.cells[0], self.heading
        if first.endswith("%") or headings.is_rate(heading):
            return Kind.RATES
        if not self.numbers:
            is_dated = all(map(looks_dated, self.cells))
            return Kind.DATES if is_dated else Kind.ADDRESSES if is_address(first) else Kind.TEXT
        if (
            headings.is_id(heading)
            or headings.time_of(heading)
            or (headings.is_label(heading) and not self.topic)
        ):
            return Kind.LABELS
        if self.topic == headings.AMOUNT or any(map(currency, self.cells)):
            return Kind.AMOUNTS
        # Some ad platforms share a conversion among ads, so a known count may have fractions.
        if self.topic in headings.SUCCESSES or all(map(float.is_integer, self.numbers)):
            return Kind.COUNTS
        return Kind.AMOUNTS if max(self.numbers) > 1 else Kind.SHARES
