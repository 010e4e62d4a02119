"""Remembering which outcomes a list brought, and undoing it as a whole."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction

from models_app.catalog.audit import audit
from models_app.catalog.locks import lock, lock_models
from models_app.catalog.model_queries import unknown_model
from models_app.catalog.repair_events import announce, note_repaired
from models_app.core import clock
from models_app.core.accounting import IMPRESSION, DecisionState, Rules
from models_app.core.progress import Progress, no_progress
from models_app.core.wording import counted
from models_app.db import sql
from models_app.errors import Conflict, NotFound
from models_app.ledger import queries
from models_app.ledger.silence import BATCH
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, ListedOutcome, Outcome, UploadedList
from models_app.repairs.resuming import ABANDONED, resume
from models_app.repairs.snapshots import take_snapshot
from models_app.serving.respond import Receipt
from models_app.transfers.learning import Learning

State = UploadedList.State


@transaction.atomic
def begin_list(model: AlgorithmModel, name: str, rows: int, actor: str) -> UploadedList:
    """The same file again, as after a crash, goes on with the same list."""
    model, digest = lock(model), queries.hash_key(name)
    upload = model.uploaded_lists.filter(digest=digest, state=State.COUNTED).first()
    if upload is None:
        upload = UploadedList.objects.create(model=model, digest=digest, rows=rows, created_by=actor)
        audit(model, actor, "outcome-list", f"{upload}: {counted(rows, 'row')}.")
    return upload


def remember(upload: UploadedList, receipts: Sequence[Receipt]) -> None:
    """Call it in respond's transaction. A duplicate joins the list only if it came by another list."""
    if not UploadedList.objects.filter(pk=upload.pk, state=State.COUNTED).exists():
        raise Conflict("already_undone", f"{upload} was undone while it was being stored.")
    repeated = [receipt["interactionId"] for receipt in receipts if receipt["status"] == "duplicate"]
    listed = ListedOutcome.objects.filter(outcome_id__in=repeated).values_list("outcome_id", flat=True)
    shared = {id_.hex for id_ in listed}
    rows = [
        (upload.pk, receipt["recommendationId"], receipt["interactionId"])
        for receipt in receipts
        if receipt["status"] != "duplicate" or receipt["interactionId"] in shared
    ]
    writes = sql.Writes()
    writes.insert(ListedOutcome, ("upload_id", "decision_id", "outcome_id"), rows, "ON CONFLICT DO NOTHING")
    writes.run()


def get_list(model: AlgorithmModel, list_id: str) -> UploadedList:
    is_valid = list_id.isdecimal() and len(list_id) < 19
    upload = model.uploaded_lists.filter(pk=list_id).first() if is_valid else None
    if upload is None:
        newest = ", ".join(map(str, model.uploaded_lists.order_by("-pk").values_list("pk", flat=True)[:10]))
        text = f"Model {model.key} has no outcome list {list_id[:40]!r}. Its newest are: {newest or 'none'}."
        raise NotFound("unknown_list", text)
    return upload


def undo_list(
    model: AlgorithmModel, list_id: str, actor: str, dry_run: bool, progress: Progress = no_progress
) -> dict[str, Any]:
    with transaction.atomic():
        model = lock(model)
        upload = get_list(model, list_id)
        if upload.state == State.UNDONE:
            raise Conflict("already_undone", f"{upload} has been undone already.")
        if upload.state == State.COUNTED and upload.pruned and not upload.listed.exists():
            raise Conflict("cannot_undo", f"{upload} cannot be undone: all of its outcomes have been pruned.")
        if upload.state == State.COUNTED and not dry_run:
            upload.state = State.UNDOING
            upload.save()
            snapshot = take_snapshot(model, "undo-outcome-list")
            audit(model, actor, "undo-outcome-list", f"Undid outcome list {upload.pk}.", snapshot)
    undoing = _Undoing(upload, dry_run)
    undoing.finish(progress)
    counts = {"removed": undoing.removed, "kept": undoing.kept, "pruned": upload.pruned}
    return {
        "model": model.key,
        "listId": str(upload.pk),
        "dryRun": dry_run,
        **counts,
        **undoing.learning.result(),
    }


def finish_undoing_lists(*, idle: timedelta = ABANDONED) -> None:
    """Works for a while on those whose process stopped half-way."""
    unfinished = UploadedList.objects.filter(state=State.UNDOING)
    resume(unfinished, lambda upload, until: _Undoing(upload, dry_run=False).finish(no_progress, until), idle)


class _Undoing:
    """Each batch of decisions is one transaction. Any number of processes may work on a list at once."""

    def __init__(self, upload: UploadedList, dry_run: bool) -> None:
        self.upload, self.dry_run = upload, dry_run
        self.learning = Learning(upload.model)
        self.removed = self.kept = 0

    def finish(self, progress: Progress, deadline: float = math.inf) -> bool:
        """Says whether nothing was left by the deadline."""
        ordered = self.upload.listed.order_by("decision_id").values_list("decision_id", flat=True)
        size, last = ordered.count(), UUID(int=0)
        while ids := list(ordered.filter(decision_id__gt=last)[:BATCH]):
            self._undo(ids)
            last = ids[-1]
            progress((self.removed + self.kept) / size)
            if time.monotonic() >= deadline:
                return False
        if not self.dry_run:
            self._close()
        return True

    @transaction.atomic
    def _close(self) -> None:
        upload = self.upload
        lock_models(ids=[upload.model_id])
        if UploadedList.objects.filter(pk=upload.pk, state=State.UNDOING).update(state=State.UNDONE):
            announce(upload.model_id, "undo-outcome-list", upload.pk)

    @transaction.atomic
    def _undo(self, ids: list[UUID]) -> None:
        upload = self.upload
        models = lock_models(ids=[upload.model_id])
        if not models:
            raise unknown_model(upload.model.key)
        listed = upload.listed.filter(decision_id__in=ids)
        own = set(listed.values_list("outcome_id", flat=True))
        others = ListedOutcome.objects.filter(outcome_id__in=own).exclude(upload=upload)
        leaving = own - set(others.values_list("outcome_id", flat=True))
        staying: dict[str, list[Outcome]] = defaultdict(list)
        removed: dict[str, list[str]] = defaultdict(list)
        for outcome in Outcome.objects.filter(decision_id__in=ids).defer("details").order_by("id"):
            if outcome.id in leaving:
                removed[outcome.decision_id.hex].append(outcome.id.hex)
                self.removed += 1
            else:
                staying[outcome.decision_id.hex].append(outcome)
        self.kept += len(own - leaving)
        writer, decisions = LedgerWriter(models), queries.read_decisions(removed)
        self.learning.add(decisions, -1)
        for decision in decisions:
            writer.open(decision)
            _recount(decision, staying[decision.id], models[upload.model_id].rules)
        self.learning.add(decisions)
        if not self.dry_run:
            writer.save()
            Outcome.objects.filter(id__in=leaving).delete()
            note_repaired("undo-outcome-list", upload.pk, decisions, removed)
            listed.delete()
            upload.save(update_fields=["touched_at"])


def _recount(decision: DecisionState, outcomes: list[Outcome], rules: Rules) -> None:
    """Makes a decision what it would be had it only ever had these outcomes."""
    decision.reward, decision.due_at = 0.0, None if decision.paused else rules.first_due(decision.decided_at)
    decision.impressed = decision.settled = decision.not_presented = False
    for outcome in outcomes:
        if outcome.reason in ("early", "late"):
            decision.impressed |= outcome.name == IMPRESSION and outcome.reason == "late"
            continue
        name = outcome.name if outcome.name in rules.names else ""  # The model may have dropped it since.
        effect = rules.read(name, outcome.reward if name else outcome.reward or 0.0, outcome.conversion_value)
        if outcome.worth is not None:
            effect = effect._replace(value=outcome.worth)
        # It was in time when it came, whatever the window is now.
        rules.apply(
            decision, effect, happened_at=decision.decided_at, now=clock.to_micros(outcome.received_at)
        )
    decision.answered = bool(outcomes)
    if decision.due_at is not None and decision.due_at <= clock.now():
        decision.settle()
