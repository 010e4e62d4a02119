"""Checks that a table of past results means what it seems to. Each raises an error that asks the user."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from models_app.errors import Message
from models_app.tables import columns, headings
from models_app.tables.ambiguities import ask
from models_app.tables.answers import Question
from models_app.tables.cells import quoted
from models_app.tables.numbers import currency, rough_number
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table, is_filler

_SUMS_UP = re.compile(r"(?:all|alle|tous|todos|total|overall|gesamt)\b", re.IGNORECASE)
_MOST_LABELS = 50


def check_export_can_be_summed(table: Table) -> None:
    if any(table.header[index] == "snapshotId" for index in table.unread()):
        raise unreadable(
            "This is an export of snapshots. Each repeats the counts of those before it, so they cannot be "
            "summed. Import the export of the model or of its arms."
        )
    if {"interactionId", "matchedBy"} <= set(table.header):
        raise unreadable(
            "This is an export of outcomes. It lacks the decisions that had none, so every rate would be too "
            "high. Import the export of the model, of its arms or of its decisions."
        )


def _numbers_in(sample: list[Row], index: int) -> list[float]:
    """The numbers in a column of the sample, or [] unless over 90% of its filled cells are numbers."""
    cells = [row[index] for row in sample if not is_filler([row[index]])]
    numbers = [number for number in map(rough_number, cells) if number is not None]
    return numbers if len(numbers) > 0.9 * len(cells) else []


def check_reward_column(table: Table, binary: bool) -> None:
    """Refuses a column of money for a binary model, and a guessed column of counts for a continuous one."""
    index, sample = table.columns["reward"], table.sample()
    about, name = headings.topic(table.header[index]), quoted(table.header[index])
    is_guess = "reward" not in table.choices.columns
    if binary:
        is_amount = about == headings.AMOUNT and not set(_numbers_in(sample, index)) <= {0, 1}
        if (is_guess and is_amount) or any(currency(cells[index]) for cells in sample):
            template = (
                "The column {name} holds amounts, which are not successes. For a new model, set "
                "{continuous}. Otherwise choose the column that counts successes with {reward}."
            )
            raise unreadable(Message(template, name=name))
    elif is_guess and about in headings.SUCCESSES and any(_numbers_in(sample, i) for i in table.unread()):
        template = "The column {name} counts successes, and this model's rewards are amounts. Set {reward}."
        raise unreadable(Message(template, name=name))


def check_rows_are_impressions(table: Table, rows_per_offer: float, has_only_flags: bool) -> None:
    """For a table with no pulls column: asks the user, unless each row is clearly one impression."""
    is_repeated = rows_per_offer >= 2
    if "pulls" in table.choices.columns or (has_only_flags and rows_per_offer >= 30):
        return
    if is_repeated and columns.CUSTOMER.candidates(table.header, None):
        return
    # Totals whose rewards are all 0 or 1 are rare, so then it takes large numbers to suggest them.
    sample, least_mean = table.sample(), 100 if has_only_flags else 1.5
    for index in table.unread():
        heading = table.header[index]
        if headings.is_label(heading) or headings.topic(heading) == headings.AMOUNT:
            continue
        numbers = _numbers_in(sample, index)
        if sum(numbers) > least_mean * len(numbers) and all(map(float.is_integer, numbers)):
            issue = f"The rows may be totals, with their pulls in {quoted(heading)}."
            raise ask(issue, "pulls", "each row is one impression")
    said = headings.words(table.header[table.columns["reward"]])
    is_a_sum = "total" in said and said - {"total", "order", "price"}
    if not has_only_flags and (is_a_sum or not is_repeated):
        raise ask("The rows look like totals, which need a column of pulls.", "pulls", "each row is one")


def names_recipients(table: Table) -> bool:
    """Whether some heading clearly names customers. A bare "ID" is not enough."""
    return any(tier.among(table.header) for tier in columns.CUSTOMER.tiers[:-1])


def check_not_only_successes(table: Table) -> None:
    """Asks about a table in which every row is a success, as it probably omits those who did nothing."""
    if "pulls" not in table.choices.columns:
        issue = "Every row is a success, so no column says how many saw each offer and did nothing."
        raise ask(issue, "pulls", "nobody is left out")


def check_no_offer_is_the_total(table: Table, arms: Mapping[str, tuple[int, float]]) -> None:
    """Asks about an "offer" whose counts are the sum of all the others: it is probably a total row."""
    index, offer = table.columns["offer"], max(arms, key=arms.__getitem__)
    (pulls, reward), sums = arms[offer], [sum(column) for column in zip(*arms.values(), strict=True)]
    adds_up = 2 * pulls == sums[0] and abs(2 * reward - sums[1]) < 0.01
    # Among equal counts, such as 100, 100 and 200, that can be chance. "Total Care" is known as an offer.
    is_chance = len(set(arms.values())) < 3 or not reward or offer.lower().startswith("total ")
    if adds_up and not is_chance and index not in table.kept.values:
        issue = f"{quoted(offer)} has the sums of the other offers. If it is a total, remove its row."
        raise Question(issue, table.header[index], [], None)


class Breakdowns:
    """Detects double counting in a report that gives each offer several rows.

    A report split by device or day may add a subtotal such as "All devices". One split by link or kind of
    conversion repeats the offer's whole pulls in each row.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self._labels: dict[int, set[str]] = {index: set() for index in table.unread()}
        self._summed: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
        self._first_pulls: dict[str, int] = {}
        self._rows: Counter[str] = Counter()
        self._pulls_vary = False

    def see(self, offer: str, pulls: int, cells: Row) -> None:
        """Records a row that has more than one pull."""
        self._rows[offer] += 1
        self._pulls_vary |= self._first_pulls.setdefault(offer, pulls) != pulls
        for index, labels in self._labels.items():
            if _SUMS_UP.match(label := cells[index].strip()):
                self._summed[index, offer][label] += pulls
            elif len(labels) < _MOST_LABELS:
                labels.add(label)

    def check(self, arms: Mapping[str, tuple[int, float]]) -> None:
        for (index, offer), summed in self._summed.items():
            label, pulls = summed.most_common(1)[0]
            if 2 * pulls == arms[offer][0]:
                issue = f"The row {quoted(label)} of {quoted(offer)} is the sum of its other rows."
                raise Question(issue, self.table.header[index], [label, *sorted(self._labels[index])], label)
        repeated = [offer for offer, rows in self._rows.items() if rows > 1]
        if len(repeated) > 1 and not self._pulls_vary:
            self._check_split_by_time(repeated[0])

    def _check_split_by_time(self, offer: str) -> None:
        """Asks about an offer whose rows all have equal pulls, unless they are split by date or the like."""
        header = self.table.header
        splits = [index for index, labels in self._labels.items() if len(labels) > 1]
        if splits and not self.table.kept.values and not any(headings.is_label(header[i]) for i in splits):
            issue = (
                f"Each row of {quoted(offer)} has {self._first_pulls[offer]:,} pulls, which may be the same "
                f"ones for every {quoted(header[splits[0]])}. If so, make them 0 in all of its rows but one."
            )
            raise Question(issue, header[splits[0]], [], None)
