"""Asks about the unread columns that could change which rows count, such as an order's status.

The test is what a column does, in any language: it divides the successes into a few groups, and is not known
as a mere detail. Warning words such as "refunded" only add to that.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from babel.numbers import get_currency_symbol

from models_app.core.accounting import REFUND
from models_app.errors import Message
from models_app.tables import headings
from models_app.tables.cells import quoted
from models_app.tables.headings import CONVERT, warns
from models_app.tables.numbers import currency, truth
from models_app.tables.questions import Question
from models_app.tables.row_choice import MOST_STATES, NO, YES, is_date_or_link, state
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table
from models_app.tables.times import looks_dated

#: How many rows without a success are compared with the successes.
COMPARED_FAILURES = 1000
SHOWN_AS = {NO: "empty, no or 0", YES: "yes or filled"}


def ask_which_rows(
    table: Table, index: int, issue: str, values: Iterable[str], keep: Collection[str], is_minor: bool = False
) -> None:
    """Asks which of a column's `values` count. `keep` is the guess, and a minor doubt's is that all do."""
    heading = table.header[index]
    if table.header.index(heading) != index and not is_minor:  # A rule would go to the first.
        raise unreadable(f"Two columns are named {quoted(heading)}. Rename one.")
    rules = [("only", f"{heading}={value}") for value in keep or ["VALUE"]]
    values = [value for value in dict.fromkeys([*keep, *values]) if "\0" not in value]
    guess = [("ignore_others", True)] if is_minor else rules
    question = Question("only", Message("{issue}", issue=issue), guess, heading, values, is_minor)
    table.questions.setdefault(("only", heading), question)


@dataclass
class Tally:
    """One unread column's states, among the successes and among the failures."""

    index: int
    heading: str
    counts: Counter[str] = field(default_factory=Counter)
    among_failures: set[str] = field(default_factory=set)
    example: str = ""  # the first cell that said yes
    is_flag: bool = True  # every yes was a word or a 1, and none a count, a date or a link

    def __post_init__(self) -> None:
        self.about, self.is_status = headings.outcome_topic(self.heading), headings.is_status(self.heading)

    @property
    def is_free_text(self) -> bool:
        return len(self.counts) > MOST_STATES

    @property
    def divides(self) -> bool:
        """Whether it sorts the rows into a few groups. Many values that never repeat are names."""
        groups = len(self.counts)
        return (
            1 < groups <= (MOST_STATES if self.is_status or self.counts.total() > groups else MOST_STATES / 2)
        )

    @property
    def states(self) -> list[str]:
        """The commonest first."""
        return sorted(self.counts, key=lambda said: (-self.counts[said], said != NO))[:MOST_STATES]

    def see(self, cell: str) -> None:
        cell = cell.strip()
        if cell and self.is_free_text:
            return
        said = cell if self.is_status and cell.isdigit() else state(cell)  # A status may be a number.
        self.counts[said] += 1
        if said == YES and self.is_flag:
            self.example, self.is_flag = cell, cell == "1" or bool(truth(cell))


class Doubt(NamedTuple):
    why: str
    keep: Collection[str] = ()  # the states that probably count
    is_minor: bool = False


class Doubts:
    """Takes each row with `see` or `see_failure`. `about` is the topic of the reward, such as click."""

    def __init__(self, table: Table, about: str | None, also: Iterable[int] = ()) -> None:
        self.table, self.about = table, about
        unread = [column.index for column in table.unread() if not headings.is_detail(column.heading)]
        self.columns = [Tally(index, table.header[index]) for index in [*unread, *also]]
        self._own = [column for column in self.columns if about and column.about == about]
        self._topics: set[str | None] = set()
        self._failures = 0

    def see(self, cells: Row, about: str | None) -> None:
        self._topics.add(about)
        for column in self.columns:
            # "Click URL" is rightly empty in a row that reports a purchase.
            if column.about not in self._topics or column.about in (about, None):
                column.see(cells[column.index])

    def see_failure(self, cells: Row) -> None:
        self._failures += 1
        for column in self.columns if self._failures <= COMPARED_FAILURES else self._own:
            if len(column.among_failures) <= MOST_STATES:
                column.among_failures.add(state(cells[column.index]))

    def ask(self, unproven: str = "", is_confirmed: bool = False) -> None:
        """`unproven` is the outcome that each row is taken for, if no column says so.

        `is_confirmed` means that the user has said that every row is one.
        """
        if any(column.counts.keys() == {YES} for column in self._own):
            unproven = ""
        for column in filter(lambda column: column.counts, self.columns):
            doubt = None if unproven == REFUND else self._warning(column)
            if not doubt and not (is_confirmed and column.counts.keys() <= {YES, NO}):
                doubt = (unproven and self._not_the_outcome(column, unproven)) or self._division(column)
            if doubt and not self.table.ignores(column.heading, has_warning=not doubt.is_minor):
                seen = "; ".join(
                    f"{SHOWN_AS.get(s, quoted(s))} in {column.counts[s]:,}" for s in column.states
                )
                issue = f"{doubt.why} Of the rows that would count, {quoted(column.heading)} is {seen}."
                values = [YES, NO] if column.is_free_text else column.states
                ask_which_rows(self.table, column.index, issue, values, doubt.keep, doubt.is_minor)

    def _warning(self, column: Tally) -> Doubt | None:
        said = column.states
        if warns(column.heading) and not headings.is_id(column.heading) and said != [NO]:
            is_event = YES in said and (
                truth(column.example) or column.about or is_date_or_link(column.example)
            )
            if NO in said or is_event:
                return Doubt("Some successes may not be real.", [NO])
        is_aside, paid = headings.is_aside(column.heading), list(filter(headings.is_paid, said))
        # An order whose parcel is pending has been paid for.
        fine = [each for each in said if not is_warning_state(each) or (is_aside and each == "pending")]
        if not column.is_free_text and fine != said:
            return Doubt("Some successes may not be real.", paid if paid and not is_aside else fine)
        if CONVERT in self._topics and column.is_status and not is_aside and said not in (paid, [NO]):
            return Doubt("Some orders may not have gone through.", paid)
        return None

    def _not_the_outcome(self, column: Tally, outcome: str) -> Doubt | None:
        """For a list that may hold those who did nothing too, or be one of opens or bounces."""
        said, is_loss = column.counts.keys(), headings.is_loss(column.heading)
        other = headings.measure(column.heading) or headings.time_of(column.heading)
        is_of_losses = (is_loss and NO not in said) or all(map(headings.is_loss, said))
        is_its_own = self.about in {column.about, *map(headings.topic, said)} - {None}
        if other in headings.SUCCESSES - {self.about} or (is_of_losses and not is_its_own):
            return Doubt(f"The list has no column for {outcome}, and may be of something else.")
        if NO in said and not ((is_loss or warns(column.heading)) and len(said) == 1):
            keep = [each for each in said if each != NO and not column.is_free_text] or [YES]
            return Doubt(f"Perhaps not every row reports {outcome}.", keep)
        if column.divides:
            return Doubt(f"Perhaps not every row reports {outcome}.", {YES} & said)
        return None

    def _division(self, column: Tally) -> Doubt | None:
        said = column.states
        if column.about and column.about in self._topics and "reward" not in self.table.choices.columns:
            is_count = (
                column.about != CONVERT and YES in column.among_failures and not looks_dated(column.example)
            )
            if (NO in said and (len(said) > 1 or column.about != CONVERT)) or is_count:
                return Doubt(
                    "Two columns disagree on what happened.", [YES], is_minor=column.about == CONVERT
                )
        is_other_event = headings.is_outcome(column.heading) and column.about not in self._topics
        # A column that varies among the failures too describes the customer.
        if not column.divides or is_other_event or len(column.among_failures) > 1:
            return None
        is_yes_or_no = set(said) == {YES, NO}
        if is_yes_or_no and column.is_flag:
            return Doubt("A column divides the successes, and may say which are real.", is_minor=True)
        is_state = not is_yes_or_no or looks_dated(column.example)
        if CONVERT in self._topics and is_state and not headings.is_aside(column.heading):
            return Doubt("A column divides the orders, and may say which went through.", is_minor=True)
        return None


def is_warning_state(said: str) -> bool:
    """Whether a cell is a state such as "partially refunded", rather than free text with such a word."""
    return len(headings.words(said)) <= 2 and warns(said) and "test" not in said


class Currencies:
    """Refuses to sum amounts in different currencies, named in the amount's cell or in another column.

    They `matter` if the reward is an amount. In the columns of `measures` they always do.
    """

    def __init__(self, table: Table, matter: bool = True, measures: Collection[int] = ()) -> None:
        self.table, unread = table, table.unread()
        self._titled = [column.index for column in unread if headings.is_currency_column(column.heading)]
        watched = [*self._titled, *(column.index for column in unread if _names_currencies(column.cells))]
        watched += [table.columns["reward"]] if "reward" in table.columns else []
        self._summed = {table.columns.get("reward"), *measures}
        #: By column, the first row that named each currency.
        self._rows: dict[int, dict[str, int]] = {
            index: {} for index in (*(watched if matter else ()), *measures)
        }

    def see(self, number: int, cells: Row, only: Collection[int] = ()) -> None:
        for index in only or self._rows:
            rows = self._rows[index]
            cell = cells[index]
            name = cell.strip().title() if index in self._titled else ""  # such as Euro
            if (unit := currency(cell.upper() if len(cell) == 3 else cell) or name) and len(rows) < 50:
                rows.setdefault(unit, number)

    def ask(self) -> None:
        for index, rows in self._rows.items():
            if len({get_currency_symbol(unit, "en_US").removeprefix("US") for unit in rows}) > 1:
                units = " and ".join(f"{unit} in row {number}" for unit, number in rows.items())
                issue = (
                    f"Column {quoted(self.table.header[index])} has {units}. Amounts in two currencies "
                    "cannot be summed, so convert them to one."
                )
                if index in self._summed:
                    raise unreadable(issue)
                ask_which_rows(self.table, index, issue, rows, list(rows)[:1])


def _names_currencies(cells: list[str]) -> bool:
    filled = [cell.upper() for cell in cells if state(cell) != NO]
    return sum(currency(cell) == cell for cell in filled) > 0.9 * len(filled)
