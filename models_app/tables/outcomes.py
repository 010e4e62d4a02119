"""Reads a table of outcomes, such as a mail tool's click report or a shop's orders."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from models_app.core.accounting import NEGATIVE, NEUTRAL, NOT_PRESENTED, POSITIVE, REFUND
from models_app.errors import Invalid, Message
from models_app.tables import columns, headings
from models_app.tables.ambiguities import ColumnTally, Currencies, UnreadColumns, ask
from models_app.tables.answers import NO, YES, is_date_or_link
from models_app.tables.cells import identifier, quoted
from models_app.tables.columns import ColumnRole, missing_column
from models_app.tables.headings import plain_name, topic
from models_app.tables.lists import data_rows, refuse_an_id_as_heading
from models_app.tables.numbers import rough_number
from models_app.tables.table import Row, Table
from models_app.tables.times import looks_dated

_NO_SUCCESS = frozenset((*NEGATIVE, *NEUTRAL, NOT_PRESENTED, REFUND))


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
    offer = replace(columns.OFFER, tiers=columns.OFFER.tiers[:2])
    reward = columns.outcome_flag(outcome) if binary else columns.AMOUNTS
    ids = [columns.RECOMMENDATION, columns.CUSTOMER, offer]
    time = columns.outcome_time(outcome or (None if binary else "convert"))
    return [*ids, columns.OUTCOME, reward, time, columns.EVENT]


class OutcomeList:
    """`outcome` names the rows that do not name their own. `known` are the model's outcome names."""

    def __init__(self, table: Table, outcome: str | None, binary: bool, known: Collection[str]) -> None:
        table.find_columns()
        refuse_an_id_as_heading(table)
        found = table.columns
        if "recommendation" not in found and "customer" not in found:
            lack = "looks like the recommendation id or the customer"
            raise missing_column(lack, table.header, "recommendation", "customer")
        if not outcome and "outcome-column" not in found and "reward" not in found:
            template = "The table does not say what these customers did. Set {outcome}, to click for example."
            raise Invalid(Message(template))
        self.table, self.binary, self.known = table, binary, known
        heading = table.header[found["reward"]] if "reward" in found else ""
        # Under "Clicks", 3 means that the customer clicked. Under "reward", it is the reward itself.
        self._is_flag = binary and plain_name(heading) != "reward"
        implied = headings.measure(heading) or self._known_name(plain_name(heading).removeprefix("unique"))
        self.outcome = outcome or (implied if implied in POSITIVE else "" if binary else "convert")
        self._about = headings.outcome_topic(self.outcome or heading)
        timed = topic(table.header[found["time"]].replace("/", " ")) if "time" in found else None
        # "Purchased" may hold the date of the purchase, which can be before the send.
        is_dated = bool(self.outcome) and self._is_flag and self._holds_the_time()
        if is_dated:
            found["time"] = found.pop("reward")
        #: No reward or outcome column: every row reports the outcome, unless its time cell says otherwise.
        self._is_bare = not {"reward", "outcome-column"} & found.keys()
        # Under "Clicked at", an empty cell is a customer who did not click.
        self._time_tells = self._is_bare and (is_dated or (timed is not None and timed == self._about))
        self._rewards, self._times = table.numbers("reward"), table.times("time")

    def _holds_the_time(self) -> bool:
        table = self.table
        settled = {*table.columns, *table.choices.columns}
        if "reward" not in table.columns or {"time", "outcome-column"} & settled:
            return False
        return any(looks_dated(cells[table.columns["reward"]]) for cells in table.sample())

    def is_success(self, row: OutcomeRow) -> bool:
        if row.name:
            return row.name in self.known and row.name not in _NO_SUCCESS
        return bool(row.reward)

    def check(self) -> None:
        """Reads every row, and asks about the columns that could change which of them are successes."""
        table = self.table
        watches_time = self._is_bare and "time" in table.columns and not self._time_tells
        unread = UnreadColumns(table, [table.columns["time"]] if watches_time else [])
        currencies = None if self.binary else Currencies(table)
        orders: dict[int, int] = {}
        for number, cells in data_rows(table, ["recommendation", "customer"], quietly=False):
            row = self._row(number, cells)
            if currencies and row.reward:
                currencies.check(number, cells)
                if "event" not in table.choices.columns:
                    self._check_one_order(row, cells, orders)
            if self.is_success(row):
                unread.see(number, cells, headings.outcome_topic(row.name) if row.name else self._about)
            else:
                unread.see_failure(cells)
        if self._is_bare:
            self._check_bare(unread)
        unread.check_taken_back(is_event_log="outcome-column" in table.columns)
        if "time" not in {*table.columns, *table.choices.columns}:
            unread.check_undated()

    def _check_bare(self, unread: UnreadColumns) -> None:
        """With no outcome or reward column, every row counts. Asks if another column suggests otherwise."""
        told = self.table.choices.columns
        watched = [column for column in unread.columns if not headings.disqualifies(column.heading)]
        own = [column for column in watched if column.about and column.about == self._about]
        is_proven = self._time_tells or any(column.counts.keys() == {YES} for column in own)
        for column in watched:
            said = None if column.is_free_text else self._other_outcome(column)
            if said and "outcome-column" not in told:
                issue = f"{column.location(said)} it looks as if not every row is a {self.outcome}."
                raise ask(issue, "outcome-column", "every row is")
            if "reward" in told:
                continue
            answers = column.counts.keys()
            if column in own and YES in answers and len(answers) > 1 and NO not in answers:
                raise column.question(f"It looks as if not every row is a {self.outcome}.", YES)
            nobody_was_lost = headings.is_loss(column.heading) and answers == {NO}
            if NO in answers and (column in own or not (is_proven or nobody_was_lost)):
                issue = f"{column.location(NO)} it looks as if not every row is a {self.outcome}."
                raise ask(issue, "reward", "every row is") if self.binary else column.question(issue, YES)
            could_be_money = rough_number(column.example) and not headings.is_label(column.heading)
            if could_be_money and not self.binary and self._about == headings.CONVERT:
                issue = f"No column was read as the amount, which {quoted(column.heading)} may be."
                raise ask(issue, "reward", "the list has no amounts")
        if not is_proven and not {"reward", "outcome-column"} & told.keys():
            self._check_right_list([column for column in watched if column.counts])
        if "reward" in told:  # The user has confirmed that every row is the outcome.
            answered = [column for column in watched if column in own or column.is_yes_or_no]
            unread.columns = [column for column in unread.columns if column not in answered]

    def _check_right_list(self, watched: list[ColumnTally]) -> None:
        """Asks if the columns suggest a list of some other event, such as opens or bounces."""
        for column in watched:
            if headings.is_status(column.heading) and len(column.counts) > 1:
                raise column.question(f"Perhaps not every row is a {self.outcome}.")
            about = headings.measure(column.heading) or headings.time_of(column.heading)
            is_loss = headings.is_loss(column.heading) or all(map(headings.is_loss, column.counts))
            if about in headings.SUCCESSES - {self._about} or (is_loss and NO not in column.counts):
                issue = f"The list has {quoted(column.heading)}, and no column for {self.outcome}."
                raise ask(issue, "reward", f"every row is a {self.outcome}")

    def _check_one_order(self, row: OutcomeRow, cells: Row, seen: dict[int, int]) -> None:
        """Refuses rows that would be merged as one order, but differ. `seen` holds hashes of earlier rows."""
        if row.event:
            if seen.setdefault(hash((row.event, row.name)), hash(row.reward)) != hash(row.reward):
                template = (
                    "Row {row} gives the order {order} a second amount, and an order counts once. Choose the "
                    "order's total with {reward}, or a column with an id for each row with {event}."
                )
                raise Invalid(Message(template, row=row.row, order=quoted(row.event)), "ambiguous_column")
            return
        order, whole = hash((row.recommendation, row.customer, row.name, row.reward)), hash(tuple(cells))
        if seen.setdefault(order, whole) != whole:
            issue = f"Row {row.row} has an earlier row's customer and amount. An order id tells if it is new."
            raise ask(issue, "event", "such rows are one order")

    def _other_outcome(self, column: ColumnTally) -> str | None:
        """If the column holds event names, such as Clicked or Sent, the first that is not `self.outcome`."""
        named = {said: headings.measure(said) or self._known_name(said) for said in column.counts}
        others = [said for said, name in named.items() if name not in (self.outcome, self._about)]
        events = {*self.known, headings.OPEN, headings.PULLS}
        return others[0] if others and events & set(named.values()) else None

    def _known_name(self, text: str) -> str:
        """Maps a mail tool's "Clicked" or "Clicks" to the model's "click". Unknown names are lower-cased."""
        name = text.lower()
        forms = (name.replace(" ", "_").removesuffix(end) for end in ("", "s", "d", "ed"))
        return name if name in self.known else next((form for form in forms if form in self.known), name)

    def rows(self) -> Iterator[OutcomeRow]:
        for number, cells in data_rows(self.table, ["recommendation", "customer"], quietly=True):
            yield self._row(number, cells)

    def _reward(self, cell: str) -> float | None:
        if self._is_flag and (is_date_or_link(cell) or cell in ("x", "X", "✓")):
            return 1.0
        return self._rewards.amount(cell)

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
