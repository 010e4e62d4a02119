"""Reads past results to import: a table of totals, a table with a row per impression, or a model's JSON."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from models_app.core.balances import Balance, Corrections
from models_app.core.wording import counted
from models_app.errors import Message, TooLarge
from models_app.schemas.types import MAX_ARMS, MAX_COUNT
from models_app.tables import columns, headings, history_questions
from models_app.tables.cells import MAYBE_TOTAL_LABEL, TOTAL_LABEL, identifier, quoted
from models_app.tables.columns import ColumnRole
from models_app.tables.doubts import Currencies, Doubts
from models_app.tables.features import (
    FeatureColumns,
    FeaturesByOffer,
    claim_feature_columns,
    suggest_features,
)
from models_app.tables.history_questions import Line
from models_app.tables.numbers import number_text
from models_app.tables.offer_lists import lists_only_offers, note_unread
from models_app.tables.questions import Unanswered
from models_app.tables.reading import ask_about_rivals, require
from models_app.tables.source import Source, undecodable, unreadable
from models_app.tables.strata import Strata
from models_app.tables.table import Row, Table, is_blank, is_filler, no_rows

MAX_JSON_BYTES = 32 * 2**20
#: So many rows of totals are compared with each other.
_COMPARED_LINES = 10_000
_TOO_MANY = "is past a model's 10,000 offers. Check {offer}"


@dataclass(slots=True)
class Totals:
    """One offer's sums. `squares`, of squared rewards, is None if the file does not give it."""

    pulls: int = 0
    reward: float = 0.0
    squares: float | None = 0.0


def history_roles(binary: bool) -> list[ColumnRole]:
    reward = columns.SUCCESSES if binary else columns.AMOUNTS_OR_COUNTS
    return [columns.OFFER.needed(), columns.PULLS, reward.needed(), *([] if binary else [columns.SQUARES])]


class History(NamedTuple):
    balances: dict[str, Balance]
    features: FeaturesByOffer
    is_uneven: bool = False
    has_results: bool = True


def prepare(table: Table) -> None:
    """Call it before `reading`. Whether the table needs a reward is known only after that."""
    table.roles = [replace(role, required=False) if role.name == "reward" else role for role in table.roles]
    claim_feature_columns(table)


def _read_offers(table: Table) -> History:
    table.columns.pop("pulls", None)
    features, offers = FeatureColumns(table), {}
    for number, cells in table.data_rows(["offer"]):
        if not (offer := table.read("offer", identifier, number, cells)):
            raise table.lacks_id("offer", number, cells)
        offers[offer] = Balance()
        if len(offers) > MAX_ARMS:
            raise table.fault("offer", number, cells, Message(_TOO_MANY))
        features.see(offer, number, cells)
    if not offers:
        raise no_rows()
    note_unread(table)
    return History(offers, features.of(list(offers)), has_results=False)


def read_history(table: Table, binary: bool) -> History:
    """With no column of pulls, every row is one pull. With no reward either, the table only lists offers."""
    if "reward" not in table.columns:
        if table.sample and lists_only_offers(table):
            return _read_offers(table)
        require(table, history_roles(binary)[2], "the table only lists offers" * table.is_unassigned("pulls"))
    history_questions.check_export_can_be_summed(table)
    history_questions.check_reward_column(table, binary)
    if table.is_unassigned("pulls"):
        history_questions.ask_if_rows_are_totals(table)
        ask_about_rivals(table, history_roles(binary)[2])  # Totals have more of them.
    reader = _HistoryReader(table, binary)
    balances, is_uneven = reader.read(), reader.strata.are_uneven()
    suggest_features(table)
    return History(balances, reader.features.of(list(balances)), is_uneven)


class _HistoryReader:
    def __init__(self, table: Table, binary: bool) -> None:
        self.table, self.binary = table, binary
        self.has_totals = "pulls" in table.columns
        self.pulls, self.rewards, self.squares = map(table.numbers, ("pulls", "reward", "squares"))
        heading = table.heading("reward")
        self.is_rate, self.is_percent = headings.is_rate(heading), "percent" in headings.words(heading)
        self.arms: dict[str, Totals] = {}
        self.maybe_totals: set[str] = set()  # offers named like totals, whose every row is checked
        self.rows = self.last_pulls = self.last_total_at = 0
        self.correcting = [role.name for role in columns.CORRECTIONS if role.name in table.columns]
        self.corrections: dict[str, Counter[str]] = defaultdict(Counter)  # by offer and role
        self.lines: list[Line] = []
        self.strata, self.features = Strata(table), FeatureColumns(table)
        self.currencies = Currencies(table, matter=not binary)
        self.about = headings.outcome_topic(heading)
        self.doubts = Doubts(table, self.about)
        # A recipient who clicked three times is one success, as in a list of outcomes. "ID" may be anything.
        names_recipients = any(columns.CUSTOMER.knows(h) and h.lower() != "id" for h in table.header)
        self.is_one_each = binary and not self.has_totals and names_recipients
        self.successes = 0  # rows with a reward
        self.unnamed: tuple[int, Row] | None = None
        self.footnotes: dict[str, tuple[int, Row]] = {}  # possible footnotes since the last data row

    def read(self) -> dict[str, Balance]:
        table, arms = self.table, self.arms
        for number, cells in table.rows():
            offer = table.read("offer", identifier, number, cells)
            if offer not in arms or offer in self.maybe_totals:
                if not self._admit(offer, number, cells):
                    continue
            elif self.footnotes:
                self.footnotes.clear()
            pulls, reward, squares = self._counts(number, cells)
            arm = arms[offer]
            if pulls > 1 and (pulls, reward) == (arm.pulls, arm.reward) and _has_total_label(cells):
                table.skip(number, "total", cells)  # an offer's own subtotal
                continue
            self._note(offer, number, cells, pulls, reward)
            self.features.see(offer, number, cells)
            waiting = self._note_corrections(offer, number, cells) if self.correcting else 0
            self.strata.see(offer, pulls + waiting, reward, cells)
            arm.pulls += pulls
            arm.reward += reward
            arm.squares = None if squares is None or arm.squares is None else arm.squares + squares
            self.rows += 1
            self.last_pulls = pulls
        self._finish()
        return self._corrected()

    def _note_corrections(self, offer: str, number: int, cells: Row) -> int:
        """Adds up a row's corrections, and returns its waiting decisions."""
        row = {}
        for role in self.correcting:
            if cells[self.table.columns[role]] not in ("", "0"):
                parse = self.rewards.amount if role.endswith("Reward") else self.pulls.count
                row[role] = self.table.read(role, parse, number, cells) or 0
        self.corrections[offer].update(row)
        return int(row.get("waiting", 0))

    def _corrected(self) -> dict[str, Balance]:
        corrections = {offer: Corrections.from_json(self.corrections[offer]) for offer in self.arms}
        notes = self.table.notes
        if waiting := sum(each.waiting for each in corrections.values()):
            decisions = counted(waiting, "decision")
            notes.append(f"{decisions} had no outcome yet at the export, and will count with no reward.")
        if set_aside := sum(each.set_aside_pulls for each in corrections.values()):
            decisions = counted(set_aside, "decision")
            notes.append(f"{decisions} had been set aside as heavy visitors', and will be left out.")
        return {
            offer: corrections[offer].applied_to(Balance(arm.pulls, arm.reward, arm.squares), not self.binary)
            for offer, arm in self.arms.items()
        }

    def _note(self, offer: str, number: int, cells: Row, pulls: int, reward: float) -> None:
        """Keeps what the questions at the end need of a row."""
        if reward:
            self.successes += 1
            self.currencies.see(number, cells)
        if self.has_totals:
            if pulls and len(self.lines) < _COMPARED_LINES:
                self.lines.append(Line(offer, pulls, reward, cells))
        elif reward:
            self.doubts.see(cells, self.about)
        else:
            self.doubts.see_failure(cells)

    def _counts(self, number: int, cells: Row) -> tuple[int, float, float | None]:
        table = self.table
        if self.has_totals:
            pulls = table.read("pulls", self.pulls.count, number, cells) or 0
            reward = table.read("reward", partial(self._total, pulls), number, cells)
        else:
            pulls, reward = 1, table.read("reward", self.rewards.amount, number, cells) or 0.0
        if self.binary and reward < 0:
            raise table.fault("reward", number, cells, "is negative, and this model's rewards are 0 to 1")
        if self.is_one_each:
            reward = min(reward, 1.0)
        if reward and not pulls and not cells[table.columns["pulls"]].strip():
            raise table.fault("pulls", number, cells, "is beside a reward. Fill it in")
        if self.has_totals and "squares" in table.columns:
            return pulls, reward, table.read("squares", self.squares.amount, number, cells)
        return pulls, reward, reward * reward if pulls <= 1 else None

    def _total(self, pulls: int, cell: str) -> float:
        """A row's reward. A percentage is of its pulls."""
        if cell.rstrip().endswith("%") or self.is_percent:
            total = (self.rewards.amount(cell.strip().removesuffix("%") + "%") or 0.0) * pulls
            return round(total) if self.binary else total
        total = (self.rewards.successes if self.binary else self.rewards.amount)(cell) or 0.0
        if total and self.is_rate and pulls > 1:
            raise ValueError(Message("is a rate. Write it as a percentage, or choose a total with {reward}"))
        return total

    def _admit(self, offer: str, number: int, cells: Row) -> bool:
        """Whether a row with a new or total-like name is really an offer's. If so, adds it to `arms`."""
        table = self.table
        if reason := self._why_skip(offer, number, cells):
            table.skip(number, reason, cells)
            if reason == "total":
                self.last_total_at = self.rows
            return False
        if not offer:
            if self.unnamed or not self.has_totals:
                raise table.lacks_id("offer", *(self.unnamed or (number, cells)))
            self.unnamed = number, cells
            return False
        if offer not in self.arms:
            if len(self.arms) == MAX_ARMS:
                raise table.fault("offer", number, cells, Message(_TOO_MANY))
            self.arms[offer] = Totals()
            if MAYBE_TOTAL_LABEL.match(offer):
                self.maybe_totals.add(offer)
            if not self.has_totals and " " in offer and is_blank(cells[1:]):
                self.footnotes[offer] = number, cells
            else:
                self.footnotes.clear()
        return True

    def _why_skip(self, offer: str, number: int, cells: Row) -> str | None:
        at = self.table.columns
        counts = [cells[at[role]] for role in ("pulls", "reward") if role in at]
        labels = [cells[at["offer"]].strip(), cells[0].strip()] if offer else [c.strip() for c in cells]
        if not offer and is_filler(cells):
            return "blank"
        if TOTAL_LABEL.fullmatch(labels[0]) and offer:
            return None if self._is_too_small_for_a_total(offer, number, cells) else "total"
        if not offer and any(MAYBE_TOTAL_LABEL.match(label) for label in labels):
            return "total"
        if offer.lower().endswith(" total") and self._counts(number, cells)[0] == self._pulls_of(offer[:-6]):
            return "total"  # as a pivot table names a subtotal
        if self.rows == self.last_total_at > 0 and re.match(r"(?i)(total:|average$|mean$)", offer):
            return "total"  # one of a block of closing rows
        if self.has_totals and offer.lower() in ("average", "mean") and self._is_the_mean(number, cells):
            return "total"
        if is_blank(counts) and (self.has_totals or (not offer and sum(map(bool, labels)) == 1)):
            return "note"
        could_be = not offer or any(map(MAYBE_TOTAL_LABEL.match, labels))
        return "total" if self.has_totals and could_be and self._adds_up(number, cells) else None

    def _pulls_of(self, offer: str) -> int | None:
        return self.arms[offer].pulls if self.has_totals and offer in self.arms else None

    def _is_too_small_for_a_total(self, offer: str, number: int, cells: Row) -> bool:
        """A bare "Total" with fewer pulls than the row above it is an offer of that name."""
        is_bare = self.has_totals and offer.lower() == "total"
        return is_bare and 0 < self._counts(number, cells)[0] < self.last_pulls

    def _sum(self, role: str) -> float:
        return sum(getattr(arm, role) for arm in self.arms.values())

    def _adds_up(self, number: int, cells: Row) -> bool:
        """Whether a row's counts are the sums of the offers' rows so far."""
        pulls, reward, _ = self._counts(number, cells)
        is_unnamed = is_filler([cells[self.table.columns["offer"]]])
        # A report leaves the total of its results empty when they are of several kinds.
        lacks_reward = is_unnamed and is_filler([cells[self.table.columns["reward"]]])
        has_the_reward = lacks_reward or abs(reward - self._sum("reward")) < 0.5
        return self.rows > (0 if is_unnamed else 1) and 0 < pulls == self._sum("pulls") and has_the_reward

    def _is_the_mean(self, number: int, cells: Row) -> bool:
        """Whether a row's pulls, perhaps rounded, are the mean of the offers' rows so far."""
        pulls = self.table.read("pulls", self.rewards.successes, number, cells) or 0
        return self.rows > 1 and abs(pulls - self._sum("pulls") / self.rows) <= 0.5

    def _finish(self) -> None:
        table = self.table
        if self.unnamed:  # Some reports put their total first, with no label.
            if not self._adds_up(*self.unnamed):
                raise table.lacks_id("offer", *self.unnamed)
            table.skip(self.unnamed[0], "total", self.unnamed[1])
        for offer, (number, cells) in self.footnotes.items():
            del self.arms[offer]
            table.skip(number, "note", cells)
        if not self.arms:
            raise no_rows()
        for offer in sorted(self.maybe_totals & self.arms.keys())[:5]:
            table.notes.append(f"{quoted(offer)} was taken as an offer. If it is a total, remove its row.")
        if self.rewards.assumption:
            table.notes.append(self.rewards.assumption)
        if not self.has_totals and self.rows == len(self.arms):
            table.notes.append(Message("Each row was taken as one pull. If they are totals, set {pulls}."))
        self._ask()
        for offer, arm in self.arms.items():
            self._check(offer, arm)

    def _ask(self) -> None:
        table = self.table
        self.currencies.ask()
        if not self.has_totals:
            self.doubts.ask()
            # A heading with no topic, such as "reward", may be a rating that everyone gives.
            if self.about and self.successes == self.rows > 1 and table.is_unassigned("pulls"):
                text = "Every row is a success. Choose the pulls with {pulls}, or none if nobody is left out."
                table.ask("pulls", Message(text))
        elif not set(table.header) >= columns.OF_AN_EXPORT:
            history_questions.ask_about_totals(table, self.lines)

    def _check(self, offer: str, arm: Totals) -> None:
        names = {role: quoted(self.table.heading(role)) for role in self.table.columns}
        if max(arm.pulls, abs(arm.reward)) > MAX_COUNT:
            raise unreadable(f"The offer {quoted(offer)} sums to more than 1e15, the largest count allowed.")
        if (self.binary and arm.reward > arm.pulls) or (arm.reward and not arm.pulls):
            pulls = f"in column {names['pulls']}" if self.has_totals else "rows, as no column gives the pulls"
            total = f"{quoted(offer)} sums to {number_text(arm.reward)} in column {names['reward']}"
            template = (
                "The offer {total}, on only {count} {unit}. Correct the file, or check {reward} and {pulls}. "
                "Amounts such as revenue need a model with continuous rewards."
            )
            raise unreadable(Message(template, total=total, count=arm.pulls, unit=pulls))


def _has_total_label(cells: Row) -> bool:
    return any(TOTAL_LABEL.fullmatch(cell.strip()) for cell in cells)


def read_model(source: Source) -> dict[str, Any]:
    """A model's JSON, as the API or an export gave it."""
    if source.size > MAX_JSON_BYTES:
        raise TooLarge("file_too_large", "A model's JSON is at most 32 MB. Import larger data as a table.")
    try:
        with source.text() as file:
            body = json.loads(text := file.read(), object_pairs_hook=_without_repeats)
    except UnicodeError as error:
        raise undecodable() from error
    except (ValueError, RecursionError) as error:
        raise unreadable(
            f"The file is not valid JSON: {error}. JSON allows no comments, code fences or closing commas."
        ) from error
    if doubt := source.doubt_about(text.split('"')):
        raise Unanswered([doubt])
    if "modelState" not in body:
        raise unreadable("The JSON has no modelState. Import the export of a whole model.")
    return body


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for key, value in pairs:
        if key in body:
            raise unreadable(f"The JSON has the key {quoted(key)} twice in one object. Remove one.")
        body[key] = value
    return body
