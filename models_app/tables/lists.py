"""Reads a campaign's list of customers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from models_app.core import limit_wording
from models_app.core.audiences import Audience
from models_app.core.ids import tidy
from models_app.errors import Invalid, Message
from models_app.tables import columns
from models_app.tables.cells import DASHES, identifier, quoted, unguard, unwrap
from models_app.tables.measures import MISSING
from models_app.tables.numbers import Numbers, rough_number, truth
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
    """A table's customers. Each name that the model personalises by, or that an audience has, is a column."""

    def __init__(
        self, table: Table, attributes: Sequence[str], audiences: Mapping[str, dict[str, Any]] = {}
    ) -> None:
        """`audiences` is by offer."""
        refuse_an_id_as_heading(table)
        self.table, self._readers, self._audiences = table, {}, audiences
        self._unmatched = {offer: Audience(audience) for offer, audience in audiences.items()}
        for name in dict.fromkeys([*attributes, *(name for each in audiences.values() for name in each)]):
            role, found = f"attribute {name}", columns.CUSTOMER.candidates(table.header, name)
            if len(found) == 1:
                table.columns[role] = found[0]
                conditions = [each[name] for each in audiences.values() if name in each]
                reader = _AttributeReader(table.numbers(role), conditions)
                self._readers[name] = role, lru_cache(4096, typed=True)(reader.read)
            elif name in attributes:
                raise self._lacks(name, "The model is personalised by {name}", "{personalizeBy}")

    def _lacks(self, name: str, why: str, setting: str, **values: str) -> Invalid:
        template = (
            f"{why}, so the list needs one column of that name. It has {{names}}. Add or rename the column, "
            f"or change {setting}."
        )
        names = ", ".join(map(quoted, self.table.header[:40]))
        return Invalid(Message(template, name=quoted(name), names=names, **values), "missing_column")

    def check_audiences(self) -> None:
        """Refuses a list that lacks an audience's column. After `rows`, it notes those that none meet."""
        for offer, audience in self._audiences.items():
            for name in (name for name in audience if name not in self._readers):
                why = "The audience of {offer} goes by {name}"
                raise self._lacks(name, why, "the audience", offer=quoted(offer))
        for offer in list(self._unmatched)[:10]:
            who = limit_wording.audience(self._audiences[offer])
            text = "No row is in the audience of {offer}, where {who}. Check how the list writes those."
            self.table.notes.append(Message(text, offer=quoted(offer), who=who))

    def rows(self, quietly: bool = False) -> Iterator[Customer]:
        table = self.table
        for number, cells in table.data_rows(["customer"], quietly):
            customer = table.read("customer", identifier, number, cells)
            if not customer:
                raise table.lacks_id("customer", number, cells)
            values = {name: table.read(*reader, number, cells) for name, reader in self._readers.items()}
            known = {name: value for name, value in values.items() if value is not None}
            if self._unmatched and not quietly:
                self._unmatched = {
                    offer: each for offer, each in self._unmatched.items() if each.unmet(known)
                }
            yield Customer(customer, known, cells[: len(table.header)])


class _AttributeReader:
    """A cell has no type, so what the audiences ask of its column settles how it is read."""

    def __init__(self, numbers: Numbers, conditions: list[Any]) -> None:
        listed = [value for each in conditions if isinstance(each, list) for value in each]
        self._numbers, self._is_amount = numbers, bool(conditions) and not listed
        self._is_flag = any(isinstance(value, bool) for value in listed)
        self._listed = {str(value).strip().casefold() for value in listed if type(value) in (str, int)}
        self._padded = {code.lstrip("0"): code for code in self._listed if re.fullmatch(r"0+[1-9]\d*", code)}

    def read(self, cell: str) -> str | float | bool | None:
        text = unguard(unwrap(tidy(cell)))
        if text.casefold() in self._listed:  # such as the version 1.10, which is not the number 1.1
            return _attribute(self._numbers, cell) if re.fullmatch(r"\d+|true|false", text.lower()) else text
        if code := self._padded.get(text):
            raise ValueError(
                f"may be an audience's {quoted(code)}, without its leading zero. Format the column as text, "
                "or list both in the audience"
            )
        if self._is_flag and (said := {"1": True, "0": False}.get(text, truth(text))) is not None:
            return said
        if self._is_amount and text.lower() not in MISSING:
            if text and text not in DASHES and rough_number(text.removesuffix("%")) is None:
                raise ValueError("is not a number, and an audience has a range for it. Correct or empty it")
            return _number(self._numbers, cell, text)
        return _attribute(self._numbers, cell)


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
    return _number(numbers, cell, text)


def _number(numbers: Numbers, cell: str, text: str) -> float | None:
    number = numbers.amount(cell if cell.strip() == text else text)
    return int(number) if number is not None and number.is_integer() else number
