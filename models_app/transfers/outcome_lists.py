"""Reporting a table of outcomes. Each row is tied to a decision here, and then goes through respond.

An outcome that names its decision is a duplicate when it comes again, so lists may overlap.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

from django.db import transaction

from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress
from models_app.errors import KaireonError, Message
from models_app.ledger.queries import hash_key
from models_app.models import AlgorithmModel
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest, read_outcome
from models_app.serving.respond import Receipt, respond_many
from models_app.tables.lists import OutcomeList, OutcomeRow, outcome_roles
from models_app.tables.source import Source
from models_app.tables.table import MAX_LISTED, Choices, Options, Table, no_rows
from models_app.tables.wording import as_data
from models_app.tables.writing import batches
from models_app.transfers.assign import BATCH, count_due_silence, silence_notes
from models_app.transfers.campaign_queries import KnownDecision, decisions_by_customer, earlier_responders

#: What it means when a customer who responded to an earlier wave is listed after a later one.
Repeats = Literal["old", "new"] | None


def respond_from_file(source: Source, options: Options, dry_run: bool, progress: Progress) -> dict[str, Any]:
    model, outcome = get_model(options["model"]), (options.get("outcome") or "").strip().lower() or None
    rules = model.settings.rules()
    if outcome and outcome not in rules.names:
        rules.read(outcome, None, None)  # Refuses it, and lists the known names.
    table = Table(source, outcome_roles(outcome, not model.continuous), Choices.among(options))
    listed = OutcomeList(table, outcome, not model.continuous, rules.names)
    finder = _DecisionFinder(model, listed, options.get("repeats") or None)
    counts = _ReceiptCounts(dry_run)
    if not dry_run:
        count_due_silence()
    for batch in finder.batches(quietly=True):
        joined = [(row, finder.decision(row, theirs)) for row, theirs in batch]
        with transaction.atomic():
            requests = [_report(model, row, id_) for row, id_ in joined if id_]
            receipts = iter(respond_many(requests, join_only=True))
            transaction.set_rollback(dry_run)
        for row, id_ in joined:
            counts.add(row, next(receipts) if id_ else None)
        progress(counts.statuses.total() / finder.size)
    if not dry_run:
        count_due_silence()
    table.notes += [*finder.notes(), *counts.notes(), *([] if finder.has_silence else silence_notes(model))]
    return {"model": model.key, "dryRun": dry_run, "rows": finder.size, **counts.result(), **table.report()}


def _key(model: AlgorithmModel, row: OutcomeRow) -> str | None:
    """An order's own id tells a second purchase from a repeated row. Binary rewards never add up."""
    if row.event and row.name and model.continuous:
        return f"refund:{row.event}" if row.name == "refund" else row.event
    return None


def _report(model: AlgorithmModel, row: OutcomeRow, decision: str) -> OutcomeRequest | InvalidOutcome:
    # A reward with no outcome name is keyed by its value, so that a 1 can follow an earlier list's 0.
    key = _key(model, row) if row.name else f"file:{decision}:{row.reward}"
    amount = "conversionValue" if row.name and model.continuous else "reward"
    what = {"outcome": row.name or None, amount: row.reward, "timestamp": row.moment}
    return read_outcome({"recommendationId": decision, "modelKey": model.uid, "idempotencyKey": key, **what})


class _DecisionFinder:
    """Reads the whole list once when it is made, so that a bad row is found before anything is stored."""

    def __init__(self, model: AlgorithmModel, listed: OutcomeList, repeats: Repeats) -> None:
        self.model, self.listed, self.told = model, listed, repeats
        self.labelled = dict(model.arms.exclude(label="").values_list("label", "offer_id"))
        self.size = self.doubtful = self.too_early = 0
        self.has_silence = False
        returning: set[tuple[str, str]] = set()
        has_new_outcome = False
        for batch in self.batches(quietly=False):
            self.size += len(batch)
            for row, theirs in batch:
                self.has_silence |= row.is_nothing or row.name == "impression"
                if len(theirs) > 1 and not row.is_nothing:
                    doubtful = self._is_doubtful(row, self._of_its_offer(row, theirs))
                    self.doubtful += doubtful
                    has_new_outcome |= not doubtful
                    if any(decision.has(row.name) for decision in theirs[:-1]):
                        returning.add((row.customer, row.name))
        if not self.size:
            raise no_rows()
        # Doubtful rows are taken as repeats if the list has no new outcome, or if it is cumulative: it
        # names everyone who responded to an earlier wave.
        self.repeats = repeats or "old"
        if self.doubtful and not repeats and has_new_outcome:
            is_cumulative = len(returning) >= earlier_responders(model, {name for _, name in returning})
            self.repeats = "old" if is_cumulative else "new"

    def batches(self, quietly: bool) -> Iterator[list[tuple[OutcomeRow, list[KnownDecision]]]]:
        for rows in batches(self.listed.rows(quietly), BATCH):
            customers = {row.customer for row in rows if not row.recommendation}
            known = decisions_by_customer(self.model, customers)
            yield [(row, [] if row.recommendation else known.get(row.customer, [])) for row in rows]

    def _of_its_offer(self, row: OutcomeRow, theirs: list[KnownDecision]) -> list[KnownDecision]:
        offers = (row.offer, self.labelled.get(row.offer))
        return [decision for decision in theirs if not row.offer or decision.offer_id in offers]

    def _is_doubtful(self, row: OutcomeRow, theirs: list[KnownDecision]) -> bool:
        """Whether a row could repeat an earlier wave's outcome just as well as be the newest wave's."""
        if row.moment or row.is_nothing or _key(self.model, row) or not theirs or theirs[-1].has(row.name):
            return False
        return any(decision.has(row.name) for decision in theirs)

    def decision(self, row: OutcomeRow, theirs: list[KnownDecision]) -> str | None:
        if row.recommendation:
            return row.recommendation.lower()
        theirs = self._of_its_offer(row, theirs)
        if not theirs:
            return None
        key = _key(self.model, row)
        for decision in theirs:
            for outcome in decision.outcomes:
                same_moment = row.moment and (outcome.name, outcome.happened_at) == (row.name, row.moment)
                if same_moment or (key and outcome.key == hash_key(key)):
                    return decision.id
        if row.moment:
            return self._at_the_time(row, theirs).id
        if self.repeats == "old" and self._is_doubtful(row, theirs):
            return next(decision.id for decision in reversed(theirs) if decision.has(row.name))
        return theirs[-1].id

    def _at_the_time(self, row: OutcomeRow, theirs: list[KnownDecision]) -> KnownDecision:
        assert row.moment
        # Files often give whole seconds or minutes, cut short.
        slack = timedelta(seconds=0 if row.moment.microsecond else 1 if row.moment.second else 60)
        if before := [decision for decision in theirs if decision.decided_at <= row.moment + slack]:
            return before[-1]
        self.too_early += 1
        return theirs[0]

    def notes(self) -> Iterator[str | Message]:
        if self.doubtful and not self.told:
            reading = "new" if self.repeats == "new" else "repeats, and not counted again"
            other = "old" if self.repeats == "new" else "new"
            yield Message(
                f"{self.doubtful:,} rows are customers who did the same after an earlier wave. They were "
                f"taken as {reading}; the other reading is {{repeats}} {other}. A recommendationId or time "
                "column removes the doubt."
            )
        if self.too_early:
            yield Message(
                f"{self.too_early:,} rows are dated before the customer's first decision, and joined it. "
                "Check {time} and {timezone}."
            )


class _ReceiptCounts:
    STATUSES = ("recorded", "duplicate", "ignored", "unmatched", "rejected")

    def __init__(self, dry_run: bool) -> None:
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.problems: list[dict[str, Any]] = []
        # A dry run undoes each batch, so respond cannot see that a later one repeats it.
        self._seen: set[tuple[str, str, float | None, str]] | None = set() if dry_run else None

    def add(self, row: OutcomeRow, receipt: Receipt | KaireonError | None) -> None:
        if receipt is None or getattr(receipt, "code", None) == "unknown_recommendation":
            self._problem(row, "unmatched", "No decision of this model matches.")
        elif isinstance(receipt, KaireonError):
            self._problem(row, "rejected", receipt)
        elif self._is_repeat(row, receipt):
            self.statuses["duplicate"] += 1
        else:
            self.statuses[receipt["status"]] += 1
            if receipt["status"] == "ignored":
                self.reasons[str(receipt["reason"])] += 1

    def _is_repeat(self, row: OutcomeRow, receipt: Receipt) -> bool:
        if self._seen is None:
            return False
        before = len(self._seen)
        self._seen.add((receipt["recommendationId"], row.name, row.reward, row.event))
        return len(self._seen) == before

    def _problem(self, row: OutcomeRow, status: str, why: str | KaireonError) -> None:
        self.statuses[status] += 1
        if len(self.problems) < MAX_LISTED:
            id_ = row.recommendation or row.customer
            self.problems.append({"row": row.row, "id": id_, "status": status, "message": as_data(why)})

    def notes(self) -> Iterator[str | Message]:
        if self.statuses["unmatched"] == self.statuses.total():
            yield "No row matched. The customer column must hold the same ids as the list that was assigned."
        if self.reasons["late"]:
            yield Message(
                "{count:,} outcomes came later than {attributionSeconds} allows. They count only if a time "
                "column shows that they happened within it.",
                count=self.reasons["late"],
            )

    def result(self) -> dict[str, Any]:
        counts = {status: self.statuses[status] for status in self.STATUSES}
        return {**counts, "ignoredBecause": dict(self.reasons), "problems": self.problems}
