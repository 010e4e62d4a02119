"""Asks the user about unread columns that could change the counts, such as "Refunded".

A reader passes every row that it would count as a success to `UnreadColumns`, and runs the checks before it
stores anything.
"""

from collections import Counter
from dataclasses import dataclass, field

from babel.numbers import get_currency_symbol

from models_app.errors import Invalid, Message
from models_app.tables import headings
from models_app.tables.answers import NO, YES, Question, answer, is_date_or_link
from models_app.tables.cells import quoted
from models_app.tables.headings import CONVERT
from models_app.tables.numbers import currency, truth
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table
from models_app.tables.times import looks_dated

#: A column with more distinct values than this is free text, and only its empty cells are tallied.
_MOST_ANSWERS = 12
#: How many rows without a success are kept, to compare with the successes.
KEPT_FAILURES = 1000


def ask(issue: str, role: str, otherwise: str) -> Invalid:
    """An error that the user resolves by choosing a column for `role`, or "none" if `otherwise` holds."""
    remedy = f"Choose that column with {{{role}}}, or set {{{role}}} to none if {otherwise}."
    return Invalid(Message("{issue} " + remedy, issue=issue), "ambiguous_column")


@dataclass
class ColumnTally:
    """A tally of one unread column's values, as `answer` classifies them, over the successful rows."""

    index: int
    heading: str
    counts: Counter[str] = field(default_factory=Counter)
    #: For each answer, the number and cell of the first row that gave it.
    first: dict[str, tuple[int, str]] = field(default_factory=dict)
    #: Whether every yes was a word or a 1, and none a count, a date or a link.
    is_flag: bool = True

    def __post_init__(self) -> None:
        self.about = headings.outcome_topic(self.heading)

    @property
    def example(self) -> str:
        """The first cell that said yes."""
        return self.first.get(YES, (0, ""))[1].strip()

    @property
    def is_yes_or_no(self) -> bool:
        return self.counts.keys() == {YES, NO}

    @property
    def is_free_text(self) -> bool:
        return len(self.first) > _MOST_ANSWERS

    def see(self, number: int, cell: str) -> None:
        if self.is_free_text and cell.strip():
            return
        said = answer(cell)
        self.counts[said] += 1
        self.first.setdefault(said, (number, cell))
        if said == YES and self.is_flag:
            self.is_flag = cell.strip() == "1" or bool(truth(cell))

    def location(self, said: str) -> str:
        return f"Row {self.first[said][0]}, column {quoted(self.heading)}:"

    def question(self, issue: str, example: str | None = None) -> Question:
        seen = ", ".join(f"{quoted(said)} ({count:,})" for said, count in self.counts.most_common())
        text = f"{issue} Among the rows that would count, the column {quoted(self.heading)} has {seen}."
        usual = (said for said, _ in self.counts.most_common() if not headings.disqualifies(said))
        return Question(text, self.heading, sorted(self.counts), example or next(usual, "paid"))


class UnreadColumns:
    def __init__(self, table: Table, also: list[int] | None = None) -> None:
        self.table = table
        unknown = [index for index in table.unread() if not headings.is_trait(table.header[index])]
        self.columns = [ColumnTally(index, table.header[index]) for index in [*unknown, *(also or [])]]
        self._topics: set[str | None] = set()
        self._failures: list[Row] = []

    def see(self, number: int, cells: Row, about: str | None) -> None:
        """Tallies a row that is a success. `about` is its outcome's topic, such as click."""
        self._topics.add(about)
        for column in self.columns:
            # "Click URL" is rightly empty in a row that reports a purchase.
            if column.about not in self._topics or column.about in (about, None):
                column.see(number, cells[column.index])

    def see_failure(self, cells: Row) -> None:
        if len(self._failures) < KEPT_FAILURES:
            self._failures.append(cells)

    def _is_unknown_flag(self, column: ColumnTally) -> bool:
        """Whether a yes/no column with an unknown heading might say which successes are real.

        If it varies among the failures too, it describes the customer instead.
        """
        is_understood = headings.measure(column.heading) or headings.is_loss(column.heading)
        among_failures = {answer(cells[column.index]) for cells in self._failures}
        return column.is_flag and not is_understood and not among_failures >= {YES, NO}

    def check_taken_back(self, *, is_event_log: bool = False) -> None:
        """Raises a `Question` if a column may invalidate some successes, as bot clicks or refunds do."""
        for column in self.columns:
            if column.is_free_text:
                continue
            said = column.counts.keys()
            is_word = truth(column.example) is not None
            if headings.disqualifies(column.heading) and YES in said and not headings.is_id(column.heading):
                if is_word or NO in said or column.about or is_date_or_link(column.example):
                    raise column.question("Some successes may not be real.", NO)
            elif any(_takes_back(text) for text in said):
                raise column.question("Some successes may not be real.")
            elif CONVERT in self._topics and headings.is_status(column.heading) and len(said) > 1:
                raise column.question("Some orders may not have been paid.")
            elif column.about and column.about in self._topics and NO in said and len(said) > 1:
                raise column.question("Two columns disagree on what happened.", YES)
            elif column.is_yes_or_no and (is_event_log or self._is_unknown_flag(column)):
                usual = max((NO, YES), key=column.counts.__getitem__)
                raise column.question("A column that is not understood divides the rows in two.", usual)

    def check_undated(self) -> None:
        """Asks about an unread date column, since it might show that outcomes predate the mailing."""
        for column in self.columns:
            could_show_it = CONVERT in self._topics or (column.about and column.about in self._topics)
            if could_show_it and looks_dated(column.example):
                issue = f"The column {quoted(column.heading)} holds dates, and older outcomes must not count."
                raise ask(issue, "time", "it does not say when the outcome happened")


def _takes_back(said: str) -> bool:
    """Whether a cell is a status such as "partially refunded", rather than free text with such a word."""
    return (
        len(headings.words(said)) <= 2
        and headings.disqualifies(said)
        and "@" not in said
        and "test" not in said
    )


class Currencies:
    """Refuses to sum amounts in different currencies, named in the amount's cell or in another column."""

    def __init__(self, table: Table) -> None:
        self.table = table
        unread = table.unread()
        sample = table.sample() if unread else []
        named = [i for i in unread if _names_currencies([cells[i].strip() for cells in sample])]
        self._titled = [index for index in unread if headings.is_currency_column(table.header[index])]
        self._first: dict[int, tuple[int, str] | None] = dict.fromkeys([*named, *self._titled])
        if "reward" in table.columns:
            self._first[table.columns["reward"]] = None

    def check(self, number: int, cells: Row) -> None:
        """Raises if this row's currency differs from that of the first row that named one."""
        for index, first in self._first.items():
            cell = cells[index]
            unit = currency(cell.upper() if len(cell) == 3 else cell)
            if not unit and index in self._titled:
                unit = cell.strip().title()  # a name, such as Euro
            if not unit:
                continue
            if first is None:
                self._first[index] = number, unit
            elif unit != first[1] and _sign(unit) != _sign(first[1]):
                heading = self.table.header[index]
                issue = (
                    f"Column {quoted(heading)} has {first[1]} in row {first[0]} and {unit} in row {number}. "
                    "Amounts in two currencies cannot be summed, so convert them to one."
                )
                if index == self.table.columns.get("reward"):
                    raise unreadable(issue)
                raise Question(issue, heading, [first[1], unit], first[1])


def _names_currencies(cells: list[str]) -> bool:
    filled = [cell.upper() for cell in cells if answer(cell) != NO]
    return sum(currency(cell) == cell for cell in filled) > 0.9 * len(filled)


def _sign(unit: str) -> str:
    return get_currency_symbol(unit, "en_US").removeprefix("US")
