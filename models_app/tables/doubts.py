"""Columns that are not read, but could change the counts. Each is a question for the user, never a guess.

A reader shows `Doubts` every row that it would count as a success, and asks before it stores any.
"""

from collections import Counter
from dataclasses import dataclass, field

from babel.numbers import get_currency_symbol

from models_app.errors import Invalid, Message
from models_app.tables import headings
from models_app.tables.answers import NO, YES, Question, answer, is_trace
from models_app.tables.cells import quoted
from models_app.tables.headings import CONVERT
from models_app.tables.numbers import currency, truth
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table
from models_app.tables.times import looks_dated

#: A column with more distinct answers holds names or free text, and is watched only for empty cells.
_MOST_ANSWERS = 12
#: Of the rows that are no success, this many are kept, to compare with those that are.
KEPT_FAILURES = 1000


def ask(doubt: str, role: str, otherwise: str) -> Invalid:
    """A refusal that the user answers by choosing a role's column, or none."""
    remedy = f"Choose that column with {{{role}}}, or set {{{role}}} to none if {otherwise}."
    return Invalid(Message("{doubt} " + remedy, doubt=doubt), "ambiguous_column")


@dataclass
class Watched:
    """What an unread column holds in the rows that are successes."""

    index: int
    heading: str
    counts: Counter[str] = field(default_factory=Counter)
    #: For each answer, the first row that gave it, and its cell.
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

    def place(self, said: str) -> str:
        return f"Row {self.first[said][0]}, column {quoted(self.heading)}:"

    def question(self, doubt: str, example: str | None = None) -> Question:
        seen = ", ".join(f"{quoted(said)} ({count:,})" for said, count in self.counts.most_common())
        text = f"{doubt} Among the rows that would count, the column {quoted(self.heading)} has {seen}."
        usual = (said for said, _ in self.counts.most_common() if not headings.casts_doubt(said))
        return Question(text, self.heading, sorted(self.counts), example or next(usual, "paid"))


class Doubts:
    def __init__(self, table: Table, also: list[int] | None = None) -> None:
        self.table = table
        unknown = [index for index in table.unread() if not headings.is_trait(table.header[index])]
        self.columns = [Watched(index, table.header[index]) for index in [*unknown, *(also or [])]]
        self._topics: set[str | None] = set()
        self._failures: list[Row] = []

    def see(self, number: int, cells: Row, about: str | None) -> None:
        """Takes a row that is a success. `about` is its topic, such as click."""
        self._topics.add(about)
        for column in self.columns:
            # "Click URL" is rightly empty in a row that reports a purchase.
            if column.about not in self._topics or column.about in (about, None):
                column.see(number, cells[column.index])

    def see_failure(self, cells: Row) -> None:
        if len(self._failures) < KEPT_FAILURES:
            self._failures.append(cells)

    def _is_unknown_flag(self, column: Watched) -> bool:
        """A flag that also divides those who did nothing describes the customer, and not the success."""
        is_understood = headings.measure(column.heading) or headings.is_loss(column.heading)
        among_failures = {answer(cells[column.index]) for cells in self._failures}
        return column.is_flag and not is_understood and not among_failures >= {YES, NO}

    def check_taken_back(self, *, is_event_log: bool = False) -> None:
        """Asks about a column that could take a success back: a robot's click, or a refunded order."""
        for column in self.columns:
            if column.is_free_text:
                continue
            said = column.counts.keys()
            is_word = truth(column.example) is not None
            if headings.casts_doubt(column.heading) and YES in said and not headings.is_id(column.heading):
                if is_word or NO in said or column.about or is_trace(column.example):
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
        """What happened before the send must not count, so no date that could show it is passed over."""
        for column in self.columns:
            could_show_it = CONVERT in self._topics or (column.about and column.about in self._topics)
            if could_show_it and looks_dated(column.example):
                doubt = f"The column {quoted(column.heading)} holds dates, and older outcomes must not count."
                raise ask(doubt, "time", "it does not say when the outcome happened")


def _takes_back(said: str) -> bool:
    """Whether a cell is a state such as "partially refunded", and not a sentence or a name with that word."""
    return (
        len(headings.words(said)) <= 2
        and headings.casts_doubt(said)
        and "@" not in said
        and "test" not in said
    )


class Currencies:
    """Amounts in different currencies are never summed. A cell or a column of its own can name one."""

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
        """Takes a row that has an amount."""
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
                doubt = (
                    f"Column {quoted(heading)} has {first[1]} in row {first[0]} and {unit} in row {number}. "
                    "Amounts in two currencies cannot be summed, so convert them to one."
                )
                if index == self.table.columns.get("reward"):
                    raise unreadable(doubt)
                raise Question(doubt, heading, [first[1], unit], first[1])


def _names_currencies(cells: list[str]) -> bool:
    filled = [cell.upper() for cell in cells if answer(cell) != NO]
    return sum(currency(cell) == cell for cell in filled) > 0.9 * len(filled)


def _sign(unit: str) -> str:
    return get_currency_symbol(unit, "en_US").removeprefix("US")
