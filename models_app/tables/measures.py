"""Reads the columns of a list of outcomes that are named like a model's measures."""

import re
from collections.abc import Collection
from functools import partial

from models_app.core.settings import MAX_REWARD
from models_app.errors import Invalid, Message
from models_app.tables.cells import quoted
from models_app.tables.headings import plain_name
from models_app.tables.numbers import Numbers
from models_app.tables.table import Row, Table

#: What R, pandas, databases and spreadsheets write for a missing number.
MISSING = frozenset(("na", "n/a", "#n/a", "nan", "null", "none"))
_UNIT = re.compile(r"\(.*\)|\[.*\]")


class MeasureColumns:
    """Gives each measure in `names` its column, if the table has one, under the role "measure NAME"."""

    def __init__(self, table: Table, names: Collection[str]) -> None:
        self.table, self._readers = table, {}
        taken = {index for role, index in table.columns.items() if role != "reward"}
        for name in names:
            others = {each.lower() for each in names if each != name}
            free = {i: h for i, h in enumerate(table.header) if i not in taken and h.lower() not in others}
            if (index := _column_of(name, free)) is not None:
                table.columns[role := f"measure {name}"] = index
                self._readers[name] = role, partial(_number, table.numbers(role))
        self.indices = [table.columns[role] for role, _ in self._readers.values()]
        if table.columns.get("reward") in self.indices and "reward" not in table.choices.columns:
            template = (
                "{name} is a measure of this model, and may be the reward as well. "
                "Choose it with {reward}, or set that to none if it is only a measure."
            )
            heading = table.heading("reward")
            table.ask("reward", Message(template, name=quoted(heading)), heading)

    def read(self, number: int, cells: Row) -> dict[str, float] | None:
        """The row's measures, or None if it has none."""
        values = ((name, self.table.read(*reader, number, cells)) for name, reader in self._readers.items())
        return {name: value for name, value in values if value is not None} or None


def _column_of(name: str, headings: dict[int, str]) -> int | None:
    """The heading that is the name itself, or else the name with a unit, as "Latency (ms)" is."""
    for form in (str.lower, plain_name, lambda text: plain_name(_UNIT.sub("", text))):
        found = [index for index, heading in headings.items() if form(heading) == form(name) != ""]
        if len(found) > 1:
            both = " and ".join(quoted(headings[index]) for index in found)
            raise Invalid(f"{both} could each be the measure {name}. Rename one.", "ambiguous_column")
        if found:
            return found[0]
    return None


def _number(numbers: Numbers, cell: str) -> float | None:
    value = None if cell.strip().lower() in MISSING else numbers.amount(cell)
    if value and abs(value) > MAX_REWARD:
        raise ValueError("is beyond 1e12, the largest measure allowed")
    return value
