"""A campaign's lists: the customers to send to, and what they did."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

from models_app.core.accounting import NEGATIVE, NEUTRAL, NOT_PRESENTED, POSITIVE, REFUND
from models_app.errors import Invalid, Message
from models_app.tables import columns, headings
from models_app.tables.answers import NO, YES, is_trace
from models_app.tables.cells import DASHES, TOTAL_LABEL, identifier, quoted, tidy, unguard, unwrap
from models_app.tables.columns import ColumnRole, missing_column
from models_app.tables.doubts import Currencies, Doubts, Watched, ask
from models_app.tables.headings import plain_name, topic
from models_app.tables.numbers import Numbers, rough_number
from models_app.tables.table import Row, Table, is_blank, is_filler

CUSTOMER_ROLES = [columns.CUSTOMER.needed()]
ASSIGNED = ("offerId", "recommendationId")
_NO_SUCCESS = frozenset((*NEGATIVE, *NEUTRAL, NOT_PRESENTED, REFUND))


def _data_rows(table: Table, id_roles: list[str], quietly: bool) -> Iterator[tuple[int, Row]]:
    """Rows without the totals and notes that reports put among them."""
    at = [table.columns[role] for role in id_roles if role in table.columns]
    for number, cells in table.rows(quietly):
        ids = [cells[index] for index in at]
        if any(TOTAL_LABEL.fullmatch(cell.strip()) for cell in (cells if is_filler(ids) else ids)):
            reason = "total"
        elif is_filler(cells):
            reason = "blank"
        elif is_filler(ids) and is_blank(cells[1:]):
            reason = "note"
        else:
            yield number, cells
            continue
        if not quietly:
            table.skip(number, reason, cells)


def _refuse_an_id_as_heading(table: Table) -> None:
    """Choosing the first id of a list with no header as its column would lose that customer."""
    if "customer" not in table.columns:
        return
    index, shape = table.columns["customer"], partial(re.sub, r"\d+", "0")
    heading = table.header[index]
    if re.search(r"\d", heading) and any(
        shape(row[index].strip()) == shape(heading) for row in table.sample()
    ):
        raise Invalid(f"{quoted(heading)} looks like an id, and not a heading. Add a header row.")


def find_customer_column(table: Table) -> None:
    table.find_columns()
    _refuse_an_id_as_heading(table)
    for name in table.header:
        if plain_name(name) in map(plain_name, ASSIGNED):
            raise Invalid(
                f"The table already has a column {quoted(name)}, so it looks assigned. "
                "For a new wave, remove its offerId and recommendationId columns.",
                "already_assigned",
            )


class Customer(NamedTuple):
    id: str
    attributes: dict[str, Any]
    cells: Row


class CustomerList:
    """`attributes` are the names that the model is personalised by. Each must be a column."""

    def __init__(self, table: Table, attributes: Sequence[str]) -> None:
        find_customer_column(table)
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
        for number, cells in _data_rows(table, ["customer"], quietly):
            customer = table.read("customer", identifier, number, cells)
            if not customer:
                raise table.lacks_id("customer", number, cells)
            values = {name: table.read(*reader, number, cells) for name, reader in self._readers.items()}
            known = {name: value for name, value in values.items() if value is not None}
            yield Customer(customer, known, cells[: len(table.header)])


def _attribute(numbers: Numbers, cell: str) -> str | float | bool | None:
    """A cell as a program would send it to score. A code such as 01234 stays text."""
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


class OutcomeRow(NamedTuple):
    """One row of outcomes. With no `name` and a `reward` of 0, it says that nothing happened."""

    row: int
    recommendation: str
    customer: str
    offer: str
    name: str
    reward: float | None
    moment: datetime | None
    event: str
    lacks_zone: bool = False

    @property
    def is_nothing(self) -> bool:
        return not self.name and self.reward == 0


def outcome_roles(outcome: str | None, binary: bool) -> list[ColumnRole]:
    # A mail tool's "Subject" is no offer id, and with a customer the offer is optional.
    offer = replace(columns.OFFER, ranks=columns.OFFER.ranks[:2])
    reward = columns.outcome_flag(outcome) if binary else columns.AMOUNTS
    ids = [columns.RECOMMENDATION, columns.CUSTOMER, offer]
    return [
        *ids,
        columns.OUTCOME,
        reward,
        columns.outcome_time(outcome or (None if binary else "convert")),
        columns.EVENT,
    ]


class OutcomeList:
    """`outcome` names the rows that do not name their own. `known` are the model's outcome names."""

    def __init__(self, table: Table, outcome: str | None, binary: bool, known: Collection[str]) -> None:
        table.find_columns()
        _refuse_an_id_as_heading(table)
        found = table.columns
        if "recommendation" not in found and "customer" not in found:
            lack = "looks like the recommendation id or the customer"
            raise missing_column(lack, table.header, "recommendation", "customer")
        if not outcome and "outcome-column" not in found and "reward" not in found:
            template = "The table does not say what these customers did. Set {outcome}, to click for example."
            raise Invalid(Message(template))
        self.table, self.binary, self.known = table, binary, known
        self._rewards, self._times = table.numbers("reward"), table.times("time")
        heading = table.header[found["reward"]] if "reward" in found else ""
        # Under "Clicks", 3 means that the customer clicked. Under "reward", it is the reward itself.
        self._is_flag = binary and plain_name(heading) != "reward"
        implied = headings.measure(heading) or self._known_name(plain_name(heading).removeprefix("unique"))
        self.outcome = outcome or (implied if implied in POSITIVE else "" if binary else "convert")
        self._about = _topic_of(self.outcome or heading)
        #: Nothing but its place in the list says that a row reports the outcome.
        self._is_bare = not {"reward", "outcome-column"} & found.keys()
        # Under "Clicked at", an empty cell is a customer who did not click.
        timed = topic(table.header[found["time"]].replace("/", " ")) if "time" in found else None
        self._time_tells = self._is_bare and timed is not None and timed == self._about

    def is_success(self, row: OutcomeRow) -> bool:
        if row.name:
            return row.name in self.known and row.name not in _NO_SUCCESS
        return bool(row.reward)

    def check(self) -> None:
        """Reads every row, and asks about the columns that could change which of them are successes."""
        table = self.table
        watches_time = self._is_bare and "time" in table.columns and not self._time_tells
        doubts = Doubts(table, [table.columns["time"]] if watches_time else [])
        currencies = None if self.binary else Currencies(table)
        for number, cells in _data_rows(table, ["recommendation", "customer"], quietly=False):
            row = self._row(number, cells)
            if currencies and row.reward:
                currencies.check(number, cells)
            if self.is_success(row):
                doubts.see(number, cells, _topic_of(row.name) if row.name else self._about)
        if self._is_bare:
            self._check_bare(doubts)
        doubts.check_taken_back(is_event_log="outcome-column" in table.columns)
        if not {"time"} & {*table.columns, *table.choices.columns}:
            doubts.check_undated()

    def _check_bare(self, doubts: Doubts) -> None:
        """Every row is about to report the outcome, which is wrong if some column says who did not."""
        told = self.table.choices.columns
        watched = [column for column in doubts.columns if not headings.casts_doubt(column.heading)]
        own = [column for column in watched if column.about and column.about == self._about]
        is_proven = self._time_tells or any(column.counts.keys() == {YES} for column in own)
        for column in watched:
            said = self._other_outcome(column)
            if said and "outcome-column" not in told:
                doubt = f"{column.place(said)} it looks as if not every row is a {self.outcome}."
                raise ask(doubt, "outcome-column", "every row is")
            if "reward" in told:
                continue
            if (column in own and NO in column.counts) or (column.is_mark and not is_proven):
                doubt = f"{column.place(NO)} it looks as if not every row is a {self.outcome}."
                raise ask(doubt, "reward", "every row is") if self.binary else column.question(doubt, YES)
            could_be_money = rough_number(column.example) and not headings.is_label(column.heading)
            if could_be_money and not self.binary and self._about == headings.CONVERT:
                doubt = f"No column was read as the amount, which {quoted(column.heading)} may be."
                raise ask(doubt, "reward", "the list has no amounts")
        if "reward" in told:  # The user has said that every row is one.
            doubts.columns = [column for column in doubts.columns if column not in own]

    def _other_outcome(self, column: Watched) -> str | None:
        """In a column that names what happened, such as Clicked or Sent, an answer other than ours."""
        named = {said: headings.measure(said) or self._known_name(said) for said in column.counts}
        others = [said for said, name in named.items() if name not in (self.outcome, self._about)]
        events = {*self.known, headings.OPEN, headings.PULLS}
        return others[0] if others and events & set(named.values()) else None

    def _known_name(self, text: str) -> str:
        """Mail tools write "Clicked" or "Clicks" for click."""
        name = text.lower()
        forms = (name.replace(" ", "_").removesuffix(end) for end in ("", "s", "d", "ed"))
        return name if name in self.known else next((form for form in forms if form in self.known), name)

    def rows(self) -> Iterator[OutcomeRow]:
        for number, cells in _data_rows(self.table, ["recommendation", "customer"], quietly=True):
            yield self._row(number, cells)

    def _reward(self, cell: str) -> float | None:
        return (
            1.0
            if self._is_flag and (is_trace(cell) or cell in ("x", "X", "✓"))
            else self._rewards.amount(cell)
        )

    def _row(self, number: int, cells: Row) -> OutcomeRow:
        table = self.table

        def id_in(role: str) -> str:
            return table.read(role, identifier, number, cells) if role in table.columns else ""

        name, reward = self._known_name(id_in("outcome-column")), None
        if "reward" in table.columns:
            reward = table.read("reward", self._reward, number, cells)
            if self.binary and reward is not None and (reward < 0 or (reward > 1 and not self._is_flag)):
                raise table.fault("reward", number, cells, "is outside 0 to 1, this model's range of rewards")
            if not reward and (not name or (self._is_flag and reward == 0)):
                name, reward = "", 0.0
            elif reward and self._is_flag and reward >= 1:
                reward = None if name or self.outcome else 1.0
        moment = table.read("time", self._times.moment, number, cells) if "time" in table.columns else None
        if self._time_tells and moment is None:
            reward = 0.0
        if not name and reward != 0:
            name = self.outcome
        if not name and reward is None:
            reward = 0.0
        recommendation, customer, offer = map(id_in, ("recommendation", "customer", "offer"))
        if not name and reward == 0:
            moment = None  # Nothing happened, so nothing was early or late.
        lacks_zone = moment is not None and self._times.lacks_zone(cells[table.columns["time"]])
        event = id_in("event")
        return OutcomeRow(number, recommendation, customer, offer, name, reward, moment, event, lacks_zone)


def _topic_of(name: str) -> str | None:
    about = topic(name)
    return headings.CONVERT if about == headings.AMOUNT else about
