"""Reads a table of outcomes, such as a mail tool's click report or a shop's orders."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from models_app.core.accounting import NEGATIVE, NEUTRAL, NOT_PRESENTED, POSITIVE, REFUND, Rules
from models_app.errors import Invalid, Message
from models_app.tables import columns, headings
from models_app.tables.cells import identifier, quoted
from models_app.tables.columns import NO_COLUMN, ColumnRole
from models_app.tables.contents import Column, Kind
from models_app.tables.doubts import Currencies, Doubts
from models_app.tables.headings import CONVERT, OPEN, OPT_OUTS, PULLS, plain_name, topic
from models_app.tables.lists import refuse_an_id_as_heading
from models_app.tables.measures import MeasureColumns
from models_app.tables.reading import ask_for_column, likely_columns, require
from models_app.tables.row_choice import MOST_STATES, NO, is_date_or_link, state
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table
from models_app.tables.times import looks_dated

_IDS = ("recommendation", "customer")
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
    measures: dict[str, float] | None = None

    @property
    def is_nothing(self) -> bool:
        return not self.name and self.reward == 0

    @property
    def tells_only_measures(self) -> bool:
        return bool(self.measures) and not (self.name or self.reward)


def outcome_roles(outcome: str | None, binary: bool) -> list[ColumnRole]:
    # A mail tool's "Subject" is no offer id, and with a customer the offer is optional.
    offer = replace(columns.OFFER, tiers=columns.OFFER.tiers[:2])
    reward = columns.outcome_flag(outcome) if binary or outcome in OPT_OUTS else columns.AMOUNTS
    ids = [columns.RECOMMENDATION, columns.CUSTOMER, offer]
    time = columns.outcome_time(outcome or (None if binary else "convert"))
    return [*ids, columns.OUTCOME, reward, time, columns.EVENT]


class OutcomeList:
    """`outcome` names the rows that do not name their own. `rules` are the model's."""

    def __init__(self, table: Table, outcome: str | None, rules: Rules) -> None:
        self.table, self.known = table, rules.names
        self.binary = binary = not rules.continuous
        self._mapped = dict(map(self._pair, table.choices.map))
        self.name_of = lru_cache(maxsize=1024)(self._name_of)
        found = table.columns
        self._measures = MeasureColumns(table, rules.measures.values())
        if not found.keys() & _IDS:
            require(table, columns.CUSTOMER)
        refuse_an_id_as_heading(table)
        self._ask_what_happened(outcome)
        is_untold = not outcome and not {"outcome-column", "reward"} & found.keys()
        # "Clicked at" tells of an outcome too.
        self.has_only_measures = (
            is_untold and bool(self._measures.indices) and not topic(table.heading("time"))
        )
        if is_untold and not self.has_only_measures:
            outcome = self._ask_for_the_outcome()
        heading = table.heading("reward")
        # Under "Clicks", 3 means that the customer clicked. Under "reward", it is the reward itself.
        self._is_flag = (binary or outcome in OPT_OUTS) and plain_name(heading) != "reward"
        implied = headings.measure(heading) or self.name_of(plain_name(heading).removeprefix("unique"))
        self.outcome = outcome or (implied if implied in POSITIVE else "" if binary else CONVERT)
        self.outcome = "" if self.has_only_measures else self.outcome
        self._about = headings.outcome_topic(self.outcome or heading)
        # "Purchased" may hold the date of the purchase, which can be before the send.
        may_be_dated = (
            self.outcome and self._is_flag and heading and table.is_unassigned("time", "outcome-column")
        )
        if is_dated := bool(may_be_dated) and any(map(looks_dated, table.column("reward").cells)):
            found["time"] = found.pop("reward")
        self._ask_for_time_and_order()
        #: No reward or outcome column: every row reports the outcome, unless its time cell says otherwise.
        self._is_bare = not {"reward", "outcome-column"} & found.keys()
        # Under "Clicked at", an empty cell is a customer who did not click.
        timed = topic(table.heading("time").replace("/", " "))
        self._time_tells = self._is_bare and (is_dated or (timed is not None and timed == self._about))
        table.says_what_happened = self._time_tells or not self._is_bare
        self._rewards, self._times = table.numbers("reward"), table.times("time")

    def _pair(self, rule: str) -> tuple[str, str]:
        said, _, name = rule.rpartition("=")
        if not said or name.strip().lower() not in self.known:
            text = "{map} takes an event and one of the outcomes {names}, as in 'Clicked Email=click'."
            raise Invalid(Message(text, names=", ".join(self.known)))
        return said.strip().lower(), name.strip().lower()

    def _ask_for_the_outcome(self) -> str:
        said = [column.topic for column in self.table.unread() if column.topic]
        is_of_opt_outs = said and set(said) <= set(OPT_OUTS) and "time" not in self.table.columns
        guess = said[0] if is_of_opt_outs else "click" if self.binary else CONVERT
        text = "The table does not say what these customers did. Set {outcome}, to {guess} for example."
        self.table.ask("outcome", Message(text, guess=guess), guess)
        return guess

    def _ask_what_happened(self, outcome: str | None) -> None:
        """For a list with no reward or outcome column: asks about one that holds events' names, or money."""
        table = self.table
        if table.is_unassigned("reward", "outcome-column"):
            named = (column for column in table.unread() if self._names_events(column, outcome))
            likely = [column for column in named if not table.ignores(column.heading)]
            why = f"Perhaps not every row reports {outcome or 'a success'}."
            ask_for_column(table, columns.OUTCOME, likely, why, "every row does")
            if not (likely or self.binary) and outcome in (None, CONVERT):
                likely = likely_columns(table, columns.AMOUNTS)
                ask_for_column(table, columns.AMOUNTS, likely, unless="the list has no amounts")

    def _names_events(self, column: Column, outcome: str | None) -> bool:
        names = {headings.measure(cell) or self.name_of(cell) for cell in set(column.cells)}
        if headings.is_detail(column.heading):  # Under "Newsletter", "Unsubscribed" describes a customer.
            names -= {*OPT_OUTS}
        return len(names) <= MOST_STATES and names != {outcome} and bool(names & {*self.known, OPEN, PULLS})

    def _ask_for_time_and_order(self) -> None:
        """Asks about unread dates and ids, which could show that an outcome is too old, or a second one."""
        table = self.table
        unread = [column for column in table.unread() if column.cells and not headings.warns(column.heading)]
        if table.is_unassigned("time"):
            dated = [c for c in unread if self._may_say_when(c) and not table.ignores(c.heading)]
            why = "Outcomes from before the send must not count."
            ask_for_column(table, columns.outcome_time(None), dated, why, "no column says when they happened")
        if not self.binary and table.is_unassigned("event"):
            ids = [column for column in unread if column.cells[0][0] == "#" or column.heading.lower() == "id"]
            why = "An order's id tells a second purchase from a repeated row."
            ask_for_column(table, columns.EVENT, ids, why, "there is no such column")

    def _may_say_when(self, column: Column) -> bool:
        if column.kind != Kind.DATES or headings.is_detail(column.heading):
            return False
        if column.topic or self._about == CONVERT:
            return self._about in (CONVERT, column.topic)
        # Beside a count of clicks, or with gaps, such a date is likelier to be the customer's own.
        return "reward" not in self.table.columns and len(column.cells) == len(self.table.sample)

    def is_success(self, row: OutcomeRow) -> bool:
        if row.name:
            return row.name in self.known and row.name not in _NO_SUCCESS
        return bool(row.reward)

    def check(self) -> None:
        """Reads every row, and asks about the columns that could change which of them are successes."""
        table, is_unproven = self.table, not self.table.says_what_happened
        watched = [table.columns["time"]] if is_unproven and "time" in table.columns else []
        doubts, measured = Doubts(table, self._about, watched), self._measures.indices
        currencies = Currencies(table, not self.binary, measured)
        # With no column to say who did, a list of everyone would make a harm of each row.
        harm = is_unproven and (self.outcome in OPT_OUTS or (self.binary and self.outcome == REFUND))
        orders: dict[int, tuple[int, int]] = {}
        for number, cells in table.data_rows(_IDS):
            row = self._row(number, cells)
            if row.measures:
                currencies.see(number, cells, only=measured)
            elif self.has_only_measures:
                table.skip(number, "no measure", cells)
            if row.reward and not self.binary:
                currencies.see(number, cells)
                self._check_one_order(row, cells, orders)
            if harm or self.is_success(row):
                doubts.see(cells, headings.outcome_topic(row.name) if row.name else self._about)
            elif self.binary and row.is_nothing:  # Among orders, such rows are further items.
                doubts.see_failure(cells)
        if self.has_only_measures and table.sample and next(self.rows(), None) is None:
            raise unreadable("No row has a measure, or says what happened. Export it again.")
        currencies.ask()
        turned_off = NO_COLUMN in map(table.choices.columns.get, ("reward", "outcome-column"))
        doubts.ask(self.outcome if is_unproven and not turned_off else "", self._is_bare and turned_off)
        table.notes += self._notes()

    def _notes(self) -> Iterator[Message]:
        if self.has_only_measures:
            yield Message("The list reports only measures. If its rows are an outcome too, set {outcome}.")
        for column in self.table.unread():
            name = headings.measure(column.heading) or headings.time_of(column.heading)
            if name in OPT_OUTS and name != self.outcome and any(state(c) != NO for c in column.cells):
                template = "{heading} was not read. To record it too, report this file with {outcome} {name}."
                yield Message(template, heading=quoted(column.heading), name=name)

    def _check_one_order(self, row: OutcomeRow, cells: Row, seen: dict[int, tuple[int, int]]) -> None:
        """Asks about different rows that would count as one order. `seen` has each order's first row."""
        order = hash((row.event or (row.recommendation, row.customer, row.reward), row.name))
        content, amount = seen.setdefault(order, (hash(tuple(cells)), hash(row.reward)))
        if content == hash(tuple(cells)):
            return
        if row.event and not self.table.choices.amounts:
            template = (
                "Row {row} gives the order {order} a second amount. Set {amounts} to per-row if its rows "
                "add up, or to per-order if each repeats its total."
            )
            guess = "per-order" if amount == hash(row.reward) else "per-row"
            self.table.ask("amounts", Message(template, row=row.row, order=quoted(row.event)), guess)
        elif not row.event and self.table.is_unassigned("event"):
            template = (
                "Row {row} has an earlier row's customer and amount. An order id tells if it is new. Choose "
                "that column with {event}, or set it to none if such rows are one order."
            )
            self.table.ask("event", Message(template, row=row.row))

    def _name_of(self, text: str) -> str:
        """Maps a mail tool's "Clicked" or "Clicked Email" to the model's "click". Others are lower-cased."""
        name = text.lower()
        forms = (name.replace(" ", "_").removesuffix(end) for end in ("", "s", "d", "ed"))
        known = (
            form
            for form in (self._mapped.get(name), name, *forms, headings.measure(text))
            if form in self.known
        )
        return next(known, None) or name

    def rows(self) -> Iterator[OutcomeRow]:
        items: Counter[tuple[str, str]] = Counter()
        for number, cells in self.table.data_rows(_IDS, quietly=True):
            row = self._row(number, cells)
            if row.event and self.table.choices.amounts == "per-row":  # Each item gets a key of its own.
                items[order := (row.event, row.name)] += 1
                row = row._replace(event=f"{row.event}/{items[order]}") if items[order] > 1 else row
            if row.measures or not self.has_only_measures:
                yield row

    def _reward(self, cell: str) -> float | None:
        if self._is_flag and (is_date_or_link(cell) or cell in ("x", "X", "✓")):
            return 1.0
        return self._rewards.amount(cell)

    def _row(self, number: int, cells: Row) -> OutcomeRow:
        table = self.table

        def id_in(role: str) -> str:
            return table.read(role, identifier, number, cells) if role in table.columns else ""

        name, reward = self.name_of(id_in("outcome-column")), None
        if "reward" in table.columns:
            reward = table.read("reward", self._reward, number, cells)
            reward = abs(reward) if reward and name == REFUND else reward  # Tills write them as negative.
            if self.binary and reward is not None and (reward < 0 or (reward > 1 and not self._is_flag)):
                raise table.fault("reward", number, cells, "is outside 0 to 1, this model's range of rewards")
            if not reward and (not name or (self._is_flag and reward == 0 and name not in OPT_OUTS)):
                name, reward = "", 0.0
            elif self._is_flag and reward == 0:  # An unsubscribe's own row, beside a count of clicks.
                reward = None
            elif reward and self._is_flag and reward >= 1:
                reward = None if name or self.outcome else 1.0
        moment = table.read("time", self._times.moment, number, cells) if "time" in table.columns else None
        if self._time_tells and moment is None:
            reward = 0.0
        if not name and reward != 0:
            name = self.outcome
        if not name and reward is None and not self.has_only_measures:
            reward = 0.0
        recommendation, customer, offer = map(id_in, ("recommendation", "customer", "offer"))
        measures = self._measures.read(number, cells) if self._measures.indices else None
        if not name and reward == 0 and not measures:
            moment = None  # Nothing happened, so nothing was early or late.
        lacks_zone = moment is not None and self._times.lacks_zone(cells[table.columns["time"]])
        event = id_in("event")
        return OutcomeRow(
            number, recommendation, customer, offer, name, reward, moment, event, lacks_zone, measures
        )
