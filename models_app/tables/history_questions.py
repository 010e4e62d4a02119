"""Checks that a table of past results means what it seems to, and asks where it may not."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from models_app.errors import Message
from models_app.tables import columns, headings
from models_app.tables.cells import quoted
from models_app.tables.contents import Column, Kind
from models_app.tables.doubts import ask_which_rows
from models_app.tables.numbers import currency
from models_app.tables.reading import ask_for_column, likely_columns
from models_app.tables.row_choice import NO
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table

_MOST_CHOICES = 50


class Line(NamedTuple):
    """A row of a table of totals."""

    offer: str
    pulls: int
    reward: float
    cells: Row


def check_export_can_be_summed(table: Table) -> None:
    if any(column.heading == "snapshotId" for column in table.unread()):
        what = "snapshots. Each repeats the counts of those before it, so they cannot be summed"
    elif {"interactionId", "matchedBy"} <= set(table.header):
        what = "outcomes. It lacks the decisions that had none, so every rate would be too high"
    else:
        return
    raise unreadable(f"This is an export of {what}. Import the export of the model or of its arms.")


def check_reward_column(table: Table, binary: bool) -> None:
    """Asks about a column of money for a binary model, and a guessed one of counts for a continuous model."""
    column, is_guess = table.column("reward"), "reward" not in table.choices.columns
    is_amount = column.topic == headings.AMOUNT and is_guess and not set(column.numbers) <= {0, 1}
    if binary and (is_amount or any(map(currency, column.cells))):
        template = (
            "The column {name} holds amounts, which are not successes. For a new model, set {continuous}. "
            "Otherwise choose the column that counts successes with {reward}."
        )
        table.ask("continuous", Message(template, name=quoted(column.heading)), True)
    elif not binary and is_guess and column.topic in headings.SUCCESSES:
        why = "The only known column counts successes, and this model's rewards are amounts."
        likely = likely_columns(table, columns.AMOUNTS)
        ask_for_column(table, columns.AMOUNTS, likely and [*likely, column], why)


def ask_if_rows_are_totals(table: Table) -> None:
    """For a table with no column of pulls: asks for one, unless each row is clearly one impression."""
    offers, rewards = table.column("offer").cells, table.column("reward").numbers
    rows_per_offer, has_only_flags = len(offers) / max(len(set(offers)), 1), set(rewards) <= {0, 1}
    is_repeated = rows_per_offer >= 2
    if (has_only_flags and rows_per_offer >= 30) or (
        is_repeated and columns.CUSTOMER.candidates(table.header, None)
    ):
        return
    # Totals whose rewards are all 0 or 1 are rare, so then it takes large numbers to suggest them.
    least = (100 if has_only_flags else 1.5) * len(offers)
    likely = [column for column in likely_columns(table, columns.PULLS) if sum(column.numbers) > least]
    said = headings.words(table.heading("reward"))
    if likely:
        ask_for_column(table, columns.PULLS, likely, "The rows may be totals.", "each row is one impression")
    elif not has_only_flags and (not is_repeated or ("total" in said and said - {"total", "order", "price"})):
        text = "The rows look like totals. Choose their pulls with {pulls}, or set it to none if each is one."
        if not is_repeated:
            text += " If the table only lists offers, set {reward} to none."
        table.ask("pulls", Message(text), "COLUMN")


def ask_about_totals(table: Table, lines: Sequence[Line]) -> None:
    """Asks about rows that may count the same pulls twice, and about offers that may be several."""
    counts = {index for role, index in table.columns.items() if role != "offer"}
    others = [index for index, heading in enumerate(table.header) if heading and index not in counts]
    if sums := _neighbours_sums(lines) or _half_of_all(table, lines, others):
        _ask_about_sums(table, lines, sums, others)
    by_offer: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        by_offer[line.offer].append(line)
    repeated = [theirs for theirs in by_offer.values() if len(theirs) > 1]
    splits = [c for c in table.unread() if any(len(_states(each, c.index) - {NO}) > 1 for each in repeated)]
    names = [column for column in splits if _names_offers(table, lines, column)]
    if names and "offer" not in table.choices.columns:
        why = "Rows of one offer have different names in another column, so they may be different offers."
        ask_for_column(table, columns.OFFER, [table.column("offer"), *names], why)
    has_same_pulls = len(repeated) > 1 and all(len({line.pulls for line in each}) == 1 for each in repeated)
    is_by_time = any(headings.is_label(column.heading) for column in splits)
    if (
        has_same_pulls
        and splits
        and not (is_by_time or table.kept.values or table.ignores(splits[0].heading))
    ):
        first, values = repeated[0][0], sorted(_states(lines, splits[0].index))[:_MOST_CHOICES]
        issue = (
            f"Each row of {quoted(first.offer)} has {first.pulls:,} pulls, which may be the same ones for "
            f"every {quoted(splits[0].heading)}."
        )
        ask_which_rows(table, splits[0].index, issue, values, values[:1])


def _states(lines: Sequence[Line], index: int) -> set[str]:
    return {line.cells[index].strip().casefold() or NO for line in lines}


def _names_offers(table: Table, lines: Sequence[Line], column: Column) -> bool:
    """Whether a column is known to name offers, divides campaigns, or has texts that no two offers share."""
    pairs = {(line.offer, line.cells[column.index]) for line in lines if line.cells[column.index]}
    is_of_groups = any(tier.fits(table.heading("offer")) for tier in columns.OFFER.tiers[-2:])
    is_text = column.kind == Kind.TEXT and not (
        headings.is_label(column.heading) or headings.is_aside(column.heading)
    )
    is_known = columns.OFFER.knows(column.heading) or headings.is_content(column.heading)
    return is_known or (is_text and (is_of_groups or len(pairs) == len({text for _, text in pairs})))


def _neighbours_sums(lines: Sequence[Line]) -> set[int]:
    """The places of the rows that are the sum of those just below or above, as a campaign's is of its ads."""
    pulls = [0, *accumulate(line.pulls for line in lines)]
    rewards = [0, *accumulate(line.reward for line in lines)]
    place, found = {total: at for at, total in enumerate(pulls)}, set()
    for at, line in enumerate(lines):
        below, above = place.get(pulls[at + 1] + line.pulls, 0), place.get(pulls[at] - line.pulls, at)
        for start, end in ((at + 1, below), (above, at)):
            adds_up = 1 < end - start < line.pulls and abs(rewards[end] - rewards[start] - line.reward) < 0.01
            # Among equal counts, such as 100, 100 and 200, that can be chance.
            if adds_up and line.reward and len({part[1:3] for part in lines[start:end]}) > 1:
                found.add(at)
    # In a long table some rows add up by chance, but those are a small part of it.
    return found if 5 * sum(lines[at].pulls for at in found) > pulls[-1] else set()


def _half_of_all(table: Table, lines: Sequence[Line], others: Sequence[int]) -> set[int]:
    """The places of the rows with a value, such as "All devices", that has exactly half of all the counts."""
    pulls, reward = sum(line.pulls for line in lines), sum(line.reward for line in lines)
    for index in others if reward and len({line[1:3] for line in lines}) > 2 else ():
        places: dict[str, set[int]] = defaultdict(set)
        for at, line in enumerate(lines):
            places[line.cells[index].strip()].add(at)
        for half in places.values():
            has_half = 2 * sum(lines[at].pulls for at in half) == pulls and 2 * len(half) < len(lines)
            if has_half and abs(2 * sum(lines[at].reward for at in half) - reward) < 0.01:
                return half
    return set()


def _ask_about_sums(table: Table, lines: Sequence[Line], places: set[int], others: Sequence[int]) -> None:
    sums, parts = (
        [line for at, line in enumerate(lines) if (at in places) == side] for side in (True, False)
    )
    offer = table.columns["offer"]
    telling = [i for i in others if not _states(sums, i) & _states(parts, i) and len(_states(sums, i)) == 1]
    index = min(telling, key=lambda i: len(_states(lines, i)), default=offer)
    # "Total Care" is known as an offer.
    if not table.kept.values.keys() & {index, *telling} and not sums[0].offer.lower().startswith("total "):
        are_offers = {line.offer for line in sums} >= {line.offer for line in parts}
        issue = f"A row of {quoted(sums[0].offer)} has the sums of other rows, which would count twice."
        keep = sorted(_states(sums if are_offers else parts, index))[:_MOST_CHOICES]
        ask_which_rows(table, index, issue, sorted(_states(lines, index))[:_MOST_CHOICES], keep)
