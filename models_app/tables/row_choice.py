"""Sorts cells into yes, no and states such as "paid", and keeps the rows that the `only` rules name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from models_app.core.ids import tidy
from models_app.errors import Invalid, Message
from models_app.tables.cells import DASHES, quoted
from models_app.tables.headings import plain_name
from models_app.tables.numbers import rough_number, truth
from models_app.tables.times import looks_dated

YES, NO, ANY = "yes", "no", "*"
#: A column with more different states than this is free text.
MOST_STATES = 12
_CODE_OR_ADDRESS = re.compile(r"\d{3}|@|#\d")


@lru_cache(maxsize=4096)
def state(cell: str) -> str:
    """NO for a blank, false or 0. YES for true, or any other number, date, link or code. Else the text."""
    text = tidy(cell)
    number = rough_number(text.removesuffix("%"))
    if not text or text in DASHES or truth(text) is False or number == 0:
        return NO
    is_yes = truth(text) or number or is_date_or_link(text) or _CODE_OR_ADDRESS.search(text)
    return YES if is_yes else text.casefold()


def is_date_or_link(cell: str) -> bool:
    """Whether a cell holds a date or a link, as a report gives for those who clicked."""
    return looks_dated(cell) or cell.startswith(("http://", "https://", "/"))


class RowChoice:
    """Rules such as "Status=paid". A row counts if it has one of the values in each column that is named."""

    def __init__(self, header: Sequence[str], rules: Sequence[str]) -> None:
        self.values: dict[int, set[str]] = defaultdict(set)
        for rule in rules:
            index, value = parse_rule(header, rule)
            self.values[index].add(tidy(value).casefold())
        self.limits = {index: values for index, values in self.values.items() if ANY not in values}
        #: By column, the states for which rows were left out.
        self.left_out: dict[int, set[str]] = {index: set() for index in self.limits}

    def keeps(self, cells: Sequence[str]) -> bool:
        is_kept = True
        for index, values in self.limits.items():
            if tidy(cells[index]).casefold() not in values and state(cells[index]) not in values:
                is_kept = False
                if len(self.left_out[index]) <= MOST_STATES:
                    self.left_out[index].add(state(cells[index]))
        return is_kept


def parse_rule(header: Sequence[str], rule: str) -> tuple[int, str]:
    for index, heading in enumerate(header):  # A heading may itself hold an equals sign.
        if heading and rule.startswith(f"{heading}="):
            return index, rule[len(heading) + 1 :]
    name, equals, value = rule.partition("=")
    found = [i for i, heading in enumerate(header) if heading and plain_name(heading) == plain_name(name)]
    if not equals or len(found) != 1:
        text = "{only} takes one of the table's columns and a value, such as 'Status=paid', and not {rule}."
        raise Invalid(Message(text, rule=quoted(rule)), "missing_column")
    return found[0], value
