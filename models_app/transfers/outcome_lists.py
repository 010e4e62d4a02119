"""Reports a table of outcomes: matches each row to a decision, and then sends it through respond.

Respond recognises a repeated outcome for the same decision as a duplicate, so lists may overlap. A list
never opens a decision.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from django.db import transaction

from models_app.catalog.locks import lock_models
from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress
from models_app.errors import KaireonError, Message
from models_app.ledger.queries import read_decisions
from models_app.models import AlgorithmModel, UploadedList
from models_app.repairs.resuming import catch_up_on_silence
from models_app.schemas.traffic import InvalidOutcome, OutcomeRequest, read_outcome
from models_app.serving.respond import ListResult, Receipt, respond_to_list
from models_app.tables.outcomes import OutcomeList, OutcomeRow
from models_app.tables.reading import reading
from models_app.tables.table import MAX_LISTED, Options, Table
from models_app.tables.wording import as_data
from models_app.transfers.assign import silence_notes
from models_app.transfers.campaign_queries import KnownDecision
from models_app.transfers.learning import Learning
from models_app.transfers.list_matching import DecisionFinder, Found, Miss, order_key
from models_app.transfers.list_refunds import ListedRefunds
from models_app.transfers.list_undo import begin_list, link_outcomes

#: A row, and the id of its decision.
Joined = tuple[OutcomeRow, str]


def respond_from_file(
    table: Table, options: Options, actor: str, dry_run: bool, progress: Progress
) -> dict[str, Any]:
    model, outcome = get_model(options["model"]), (options.get("outcome") or "").strip().lower() or None
    rules = model.settings.rules()
    if outcome and outcome not in rules.names:
        rules.read(outcome, None, None)  # Refuses it, and lists the known names.
    with reading(table):
        listed = OutcomeList(table, outcome, rules)
        finder, counts = DecisionFinder(model, listed, options), _ReceiptCounts()
    if not dry_run:
        catch_up_on_silence(model)
    key, name = f"{table.source.digest}\0{table.sheet}", options.get("name", "")
    upload = None if dry_run else begin_list(model, key, name, finder.size, actor)
    sender = _Sender(model, upload)
    for batch in finder.batches():
        found = [(row, finder.decision(row, theirs)) for row, theirs in batch]
        found = [(finder.as_stored(row, one), one) for row, one in found]
        for (row, _), result in zip(found, sender.send(found), strict=True):
            counts.add(row, result)
        progress(counts.statuses.total() / finder.size)
    if not dry_run:
        catch_up_on_silence(model)
    is_silence_told = finder.has_silence or listed.has_only_measures
    table.notes += [*finder.notes(), *counts.notes(), *([] if is_silence_told else silence_notes(model))]
    return {
        "model": model.key,
        "dryRun": dry_run,
        "listId": upload and str(upload.pk),
        "rows": finder.size,
        "outcome": listed.outcome or None,
        **counts.result(),
        **sender.learning.result(),
        **table.report(),
    }


class _Sender:
    """Sends a batch to respond, in one transaction. With no `upload` it is a dry run, and is rolled back."""

    def __init__(self, model: AlgorithmModel, upload: UploadedList | None) -> None:
        self.model, self.upload, self.learning = model, upload, Learning(model)
        self._rolled_back: dict[str, list[OutcomeRow]] = defaultdict(list)

    @transaction.atomic
    def send(self, found: list[tuple[OutcomeRow, Found]]) -> list[Receipt | KaireonError | Miss]:
        choices = {each.id for _, one in found if isinstance(one, list) for each in one if each.id}
        ids = choices | {one.id for _, one in found if isinstance(one, KnownDecision)}
        lock_models(ids=[self.model.pk])
        # A dry run rolled back its earlier batches, so replay their outcomes for these decisions first.
        if earlier := [(row, id_) for id_ in ids for row in self._rolled_back.get(id_, ())]:
            self._respond(earlier)
        refunds = ListedRefunds(choices, continuous=self.model.continuous)
        placed = [
            (row, refunds.place(row, one) if isinstance(one, list) else _id_of(one)) for row, one in found
        ]
        receipts = iter(self._store([(row, one) for row, one in placed if isinstance(one, str)]))
        return [one if isinstance(one, Miss) else next(receipts) for _, one in placed]

    def _store(self, joined: list[Joined]) -> list[Receipt | KaireonError]:
        ids = {id_ for _, id_ in joined}
        self.learning.add(read_decisions(ids), -1)
        result = self._respond(joined)
        self.learning.add(read_decisions(ids))
        if self.upload:
            link_outcomes(self.upload, result)
            return result.receipts
        for (row, id_), receipt in zip(joined, result.receipts, strict=True):
            if not isinstance(receipt, KaireonError) and receipt["status"] != "duplicate":
                self._rolled_back[id_].append(row)
        transaction.set_rollback(True)
        return result.receipts

    def _respond(self, joined: list[Joined]) -> ListResult:
        return respond_to_list([_report(self.model, row, id_) for row, id_ in joined])


def _id_of(found: KnownDecision | Miss) -> str | Miss:
    return found if isinstance(found, Miss) else found.id


def _report(model: AlgorithmModel, row: OutcomeRow, decision: str) -> OutcomeRequest | InvalidOutcome:
    # A reward with no outcome name is keyed by its value, so that a 1 can follow an earlier list's 0.
    key = order_key(model, row) if row.name or row.reward is None else f"file:{decision}:{row.reward}"
    amount = "conversionValue" if row.name and model.continuous else "reward"
    what = {
        "outcome": row.name or None,
        amount: row.reward,
        "measures": row.measures,
        "timestamp": row.moment,
    }
    return read_outcome({"recommendationId": decision, "modelKey": model.uid, "idempotencyKey": key, **what})


class _ReceiptCounts:
    STATUSES = ("recorded", "duplicate", "ignored", "unmatched", "rejected")

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.problems: list[dict[str, Any]] = []
        self.problem_count, self.has_unknown_names = 0, False

    def add(self, row: OutcomeRow, receipt: Receipt | KaireonError | Miss) -> None:
        if isinstance(receipt, Miss):
            self._problem(row, "ignored" if receipt.status == "early" else "unmatched", receipt.why)
            if receipt.status == "early":
                self.reasons["early"] += 1
        elif isinstance(receipt, KaireonError):
            self.has_unknown_names |= receipt.code == "unknown_outcome"
            self._problem(row, "rejected", receipt)
        else:
            self.statuses[receipt["status"]] += 1
            if receipt["status"] == "ignored":
                self.reasons[str(receipt["reason"])] += 1

    def _problem(self, row: OutcomeRow, status: str, why: str | Message | KaireonError) -> None:
        self.statuses[status] += 1
        self.problem_count += 1
        if len(self.problems) < MAX_LISTED:
            id_ = row.recommendation or row.customer
            self.problems.append({"row": row.row, "id": id_, "status": status, "message": as_data(why)})

    def notes(self) -> Iterator[str | Message]:
        if self.statuses["unmatched"] == self.statuses.total():
            yield "No row matched. The customer column must hold the same ids as the list that was assigned."
        if self.has_unknown_names:
            yield Message("Some events are not outcomes of this model. If one should count, use {map}.")
        if self.reasons["late"]:
            yield Message(
                "{count:,} outcomes came later than {attributionSeconds} allows. They count only if a time "
                "column shows that they happened within it. If this list is stored, undo it first.",
                count=self.reasons["late"],
            )

    def result(self) -> dict[str, Any]:
        counts = {status: self.statuses[status] for status in self.STATUSES}
        problems = {
            "problems": sorted(self.problems, key=itemgetter("row")),
            "problemCount": self.problem_count,
        }
        return {**counts, "ignoredBecause": dict(self.reasons), **problems}
