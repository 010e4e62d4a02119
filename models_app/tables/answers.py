"""Reads cells as yes or no, and filters rows by the user's `only` rules."""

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


@lru_cache(maxsize=4096)
def answer(cell: str) -> str:
    """Classifies a cell: NO if blank, false or 0; YES if true, a number, a date or a link; else its text."""
    text = tidy(cell)
    number = rough_number(text.removesuffix("%"))
    if not text or text in DASHES or truth(text) is False or number == 0:
        return NO
    return YES if truth(text) or number or is_date_or_link(text) else text.casefold()


def is_date_or_link(cell: str) -> bool:
    """Whether a cell holds a date or a link, as a report gives for those who clicked."""
    return looks_dated(cell) or cell.startswith(("http://", "https://", "/"))


class Question(Invalid):
    """An error that the user resolves with the `only` option, by saying which of a column's values count."""

    def __init__(self, issue: str, column: str, values: Sequence[str], example: str | None) -> None:
        remedy = "Say which rows count with {only}, such as {example}, or {every} for all of them."
        if example is None:
            remedy = "If every row counts, say so with {only} {every}."
        choices = {"example": quoted(f"{column}={example}"), "every": quoted(f"{column}={ANY}")}
        super().__init__(Message("{issue} " + remedy, issue=issue, **choices), "ambiguous_column")
        self.column, self.values = column, [value for value in values if "\0" not in value]


class RowChoice:
    """Rules such as "Status=paid". A row counts if it has one of the values in each column that is named."""

    def __init__(self, header: Sequence[str], rules: Sequence[str]) -> None:
        self.values: dict[int, set[str]] = defaultdict(set)
        for rule in rules:
            index, value = _parse(header, rule)
            self.values[index].add(tidy(value).casefold())
        self.limits = {index: values for index, values in self.values.items() if ANY not in values}

    def keeps(self, cells: Sequence[str]) -> bool:
        return all(
            tidy(cells[index]).casefold() in values or answer(cells[index]) in values
            for index, values in self.limits.items()
        )


def _parse(header: Sequence[str], rule: str) -> tuple[int, str]:
    for index, heading in enumerate(header):  # A heading may itself hold an equals sign.
        if heading and rule.startswith(f"{heading}="):
            return index, rule[len(heading) + 1 :]
    name, equals, value = rule.partition("=")
    found = [i for i, heading in enumerate(header) if heading and plain_name(heading) == plain_name(name)]
    if not equals or len(found) != 1:
        text = "{only} takes one of the table's columns and a value, such as 'Status=paid', and not {rule}."
        raise Invalid(Message(text, rule=quoted(rule)), "missing_column")
    return found[0], value
