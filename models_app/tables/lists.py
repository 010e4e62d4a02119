"""Reads a campaign's list of customers."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from models_app.core.ids import tidy
from models_app.errors import Invalid, Message
from models_app.tables import columns
from models_app.tables.cells import DASHES, identifier, quoted, unguard, unwrap
from models_app.tables.numbers import Numbers, rough_number
from models_app.tables.table import Row, Table

CUSTOMER_ROLES = [columns.CUSTOMER.needed()]


def refuse_an_id_as_heading(table: Table) -> None:
    """Refuses a customer "heading" that looks like the ids below it: that customer would be lost."""
    if "customer" not in table.columns:
        return
    heading, shape = table.heading("customer"), partial(re.sub, r"\d+", "0")
    if re.search(r"\d", heading) and shape(heading) in map(shape, table.column("customer").cells):
        raise Invalid(f"{quoted(heading)} looks like an id, and not a heading. Add a header row.")


class Customer(NamedTuple):
    id: str
    attributes: dict[str, Any]
    cells: Row


class CustomerList:
    """A table's customers, with their `attributes`: the model's `personalizeBy` names, each a column."""

    def __init__(self, table: Table, attributes: Sequence[str]) -> None:
        refuse_an_id_as_heading(table)
        self.table, self._readers = table, {}
        for name in attributes:
            role, found = f"attribute {name}", columns.CUSTOMER.candidates(table.header, name)
            if len(found) != 1:
                template = (
                    "The model is personalised by {name}, so the list needs one column of that name. It has "
                    "{names}. Add or rename the column, or change {personalizeBy}."
                )
                names = ", ".join(map(quoted, table.header[:40]))
                raise Invalid(Message(template, name=quoted(name), names=names), "missing_column")
            table.columns[role] = found[0]
            self._readers[name] = role, lru_cache(4096, typed=True)(partial(_attribute, table.numbers(role)))

    def rows(self, quietly: bool = False) -> Iterator[Customer]:
        table = self.table
        for number, cells in table.data_rows(["customer"], quietly):
            customer = table.read("customer", identifier, number, cells)
            if not customer:
                raise table.lacks_id("customer", number, cells)
            values = {name: table.read(*reader, number, cells) for name, reader in self._readers.items()}
            known = {name: value for name, value in values.items() if value is not None}
            yield Customer(customer, known, cells[: len(table.header)])


def _attribute(numbers: Numbers, cell: str) -> str | float | bool | None:
    """A cell as the JSON value that a caller would send to score. A code such as 01234 stays text."""
    text = unguard(unwrap(tidy(cell)))
    if not text or text in DASHES:
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    number = rough_number(text)
    if number is None or abs(number) >= 1e15 or re.match(r"0\d|\+", text):
        return identifier(cell)
    number = numbers.amount(cell if cell.strip() == text else text) or 0.0
    return int(number) if number.is_integer() else number
