"""A campaign's lists: the customers to send to, and what they did."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from models_app.core.accounting import POSITIVE
from models_app.errors import Invalid, Message
from models_app.tables import columns
from models_app.tables.cells import TOTAL_LABEL, identifier, quoted
from models_app.tables.columns import ColumnRole, missing_column, plain_name
from models_app.tables.numbers import says_no
from models_app.tables.table import Row, Table, is_blank, is_filler

CUSTOMER_ROLES = [columns.CUSTOMER.needed()]
ASSIGNED = ("offerId", "recommendationId")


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


def find_customer_column(table: Table) -> None:
    table.find_columns()
    for name in table.header:
        if plain_name(name) in map(plain_name, ASSIGNED):
            raise Invalid(
                f"The table already has a column {quoted(name)}, so it looks assigned. "
                "For a new wave, remove its offerId and recommendationId columns.",
                "already_assigned",
            )


def read_customers(table: Table, quietly: bool = False) -> Iterator[tuple[str, Row]]:
    for number, cells in _data_rows(table, ["customer"], quietly):
        customer = table.read("customer", identifier, number, cells)
        if not customer:
            raise table.lacks_id("customer", number, cells)
        yield customer, cells[: len(table.header)]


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

    @property
    def is_nothing(self) -> bool:
        return not self.name and self.reward == 0


def outcome_roles(outcome: str | None, binary: bool) -> list[ColumnRole]:
    # A mail tool's "Subject" is no offer id, and with a customer the offer is optional.
    offer = replace(columns.OFFER, ranks=columns.OFFER.ranks[:2])
    reward = columns.outcome_flag(outcome) if binary else columns.AMOUNTS
    ids = [columns.RECOMMENDATION, columns.CUSTOMER, offer]
    return [*ids, columns.OUTCOME, reward, columns.TIME, columns.EVENT]


def _unread(table: Table, index: int, number: int, outcome: str, role: str) -> Invalid:
    doubt = (
        f"Row {number}, column {quoted(table.header[index])}: it looks as if not every row is a {outcome}."
    )
    remedy = f"Choose that column with {{{role}}}, or set {{{role}}} to none if every row is."
    return Invalid(Message("{doubt} " + remedy, doubt=doubt), "ambiguous_column")


class OutcomeList:
    """`outcome` names the rows that do not name their own. `known` are the model's outcome names."""

    def __init__(self, table: Table, outcome: str | None, binary: bool, known: Collection[str]) -> None:
        table.find_columns()
        found = table.columns
        if "recommendation" not in found and "customer" not in found:
            lack = "looks like the recommendation id or the customer"
            raise missing_column(lack, table.header, "recommendation", "customer")
        if not outcome and "outcome-column" not in found and "reward" not in found:
            template = "The table does not say what these customers did. Set {outcome}, to click for example."
            raise Invalid(Message(template))
        self.table, self.binary, self.known = table, binary, known
        self._rewards, self._times = table.numbers("reward"), table.times("time")
        heading = plain_name(table.header[found["reward"]]) if "reward" in found else ""
        # Under "Clicks", 3 means that the customer clicked. Under "reward", it is the reward itself.
        self._is_flag = binary and heading != "reward"
        implied = self._known_name(heading.replace("conversion", "convert").removeprefix("unique"))
        self.outcome = outcome or (implied if implied in POSITIVE else "" if binary else "convert")
        if outcome and not {"reward", "outcome-column"} & found.keys():
            self._refuse_unread_answers(outcome)

    def _refuse_unread_answers(self, outcome: str) -> None:
        """Every row is about to report `outcome`, which is wrong if some column says who did not."""
        table, told = self.table, self.table.choices.columns
        unread = [i for i in range(len(table.header)) if i not in table.columns.values()]
        flags = [i for i in unread if "reward" not in told and columns.tells_of(table.header[i], outcome)]
        events = [i for i in unread if "outcome-column" not in told and columns.is_status(table.header[i])]
        if not flags and not events:
            return
        is_named: dict[int, set[bool]] = {index: set() for index in events}
        for number, cells in _data_rows(table, ["recommendation", "customer"], quietly=True):
            for index in flags:
                if says_no(cells[index]):
                    raise _unread(table, index, number, outcome, "reward")
            for index in events:
                is_named[index].add(self._known_name(cells[index].strip()) == outcome)
                if len(is_named[index]) == 2:
                    raise _unread(table, index, number, outcome, "outcome-column")

    def _known_name(self, text: str) -> str:
        """Mail tools write "Clicked" or "Clicks" for click."""
        name = text.lower()
        forms = (name.replace(" ", "_").removesuffix(end) for end in ("", "s", "d", "ed"))
        return name if name in self.known else next((form for form in forms if form in self.known), name)

    def rows(self, quietly: bool = False) -> Iterator[OutcomeRow]:
        for number, cells in _data_rows(self.table, ["recommendation", "customer"], quietly):
            yield self._row(number, cells)

    def _row(self, number: int, cells: Row) -> OutcomeRow:
        table = self.table

        def id_in(role: str) -> str:
            return table.read(role, identifier, number, cells) if role in table.columns else ""

        name, reward = self._known_name(id_in("outcome-column")), None
        if "reward" in table.columns:
            reward = table.read("reward", self._rewards.amount, number, cells)
            if self.binary and reward is not None and (reward < 0 or (reward > 1 and not self._is_flag)):
                raise table.fault("reward", number, cells, "is outside 0 to 1, this model's range of rewards")
            if not reward and (not name or (self._is_flag and reward == 0)):
                name, reward = "", 0.0
            elif reward and self._is_flag and reward >= 1:
                reward = None if name or self.outcome else 1.0
        if not name and reward != 0:
            name = self.outcome
        if not name and reward is None:
            reward = 0.0
        recommendation, customer, offer = map(id_in, ("recommendation", "customer", "offer"))
        moment = table.read("time", self._times.moment, number, cells) if "time" in table.columns else None
        return OutcomeRow(number, recommendation, customer, offer, name, reward, moment, id_in("event"))
