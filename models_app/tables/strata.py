"""Sums past results by each column that divides them, such as a month or a device."""

from models_app.core.inference.mix import is_uneven
from models_app.tables import headings
from models_app.tables.cells import quoted
from models_app.tables.numbers import rough_number
from models_app.tables.table import Row, Table

#: A column with more cells than this, as offers times values, is an id and no stratum.
_MOST_CELLS = 5000
#: Our own exports, whose other columns describe a decision's outcome, and not its visitor.
_OF_AN_EXPORT = {"recommendationId", "decidedAt", "propensity"}


class Strata:
    def __init__(self, table: Table) -> None:
        self.table, sample, is_export = table, table.sample(), set(table.header) >= _OF_AN_EXPORT
        self._sums: dict[int, dict[tuple[str, str], list[float]]] = {
            index: {}
            for index in table.unread()
            if not is_export or table.header[index] == "decidedAt"
            if headings.is_label(table.header[index])
            or all(rough_number(row[index]) is None for row in sample)
        }

    def see(self, offer: str, pulls: int, reward: float, cells: Row) -> None:
        for index, sums in self._sums.items():
            if len(sums) <= _MOST_CELLS:
                label = cells[index].partition(":")[0]  # of a time, this keeps the date and the hour
                cell = sums.setdefault((offer, label), [0, 0])
                cell[0] += pulls
                cell[1] += reward

    def are_uneven(self) -> bool:
        """Whether a column shows that the offers' totals are not like for like. If so, a note says which."""
        for index, sums in self._sums.items():
            # With one value for each offer, a column only describes the offers.
            if len({offer for offer, _ in sums}) < len(sums) <= _MOST_CELLS and is_uneven(sums):
                column = quoted(self.table.header[index])
                self.table.notes.append(
                    f"The offers were not shown alike by {column}, so their totals are not like for like and "
                    "will name no winner. For a fair start, import one part of the file."
                )
                return True
        return False
