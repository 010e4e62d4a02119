"""Records which outcomes came from an uploaded list, so that the whole upload can be undone."""

from typing import Any
from uuid import UUID

from django.db import transaction

from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.core.accounting import DecisionState, Rules
from models_app.core.progress import Progress, no_progress
from models_app.core.wording import counted
from models_app.db import sql
from models_app.errors import Conflict, NotFound
from models_app.ledger import queries
from models_app.models import AlgorithmModel, ListedOutcome, UploadedList
from models_app.models.history import RepairRun
from models_app.repairs.list_undo import UndoList
from models_app.repairs.runner import BATCH
from models_app.repairs.snapshots import take_snapshot
from models_app.serving.respond import ListResult
from models_app.transfers.learning import Learning

State = UploadedList.State


@transaction.atomic
def begin_list(model: AlgorithmModel, key: str, file_name: str, rows: int, actor: str) -> UploadedList:
    """Creates the upload's record. Sending the same file again, as after a crash, reuses that record."""
    model, digest = lock(model), queries.hash_key(key)
    upload = model.uploaded_lists.filter(digest=digest, state=State.COUNTED).first()
    if upload is None:
        upload = model.uploaded_lists.create(digest=digest, file_name=file_name, rows=rows, created_by=actor)
        audit(model, actor, "outcome-list", f"{upload}: {counted(rows, 'row')}.")
    return upload


def link_outcomes(upload: UploadedList, result: ListResult) -> None:
    """Links a batch's outcomes to the upload. Call it in respond's transaction.

    A duplicate is linked only if another upload stored it, so an undo never deletes what the API received.
    """
    if not UploadedList.objects.filter(pk=upload.pk, state=State.COUNTED).exists():
        raise Conflict("already_undone", f"{upload} was undone while it was being stored.")
    listed = ListedOutcome.objects.filter(outcome_id__in=[id_ for _, id_ in result.repeated])
    shared = {id_.hex for id_ in listed.values_list("outcome_id", flat=True)}
    rows = [
        (upload.pk, *ids) for ids in (*result.stored, *(ids for ids in result.repeated if ids[1] in shared))
    ]
    writes = sql.Writes()
    writes.insert(ListedOutcome, ("upload_id", "decision_id", "outcome_id"), rows, "ON CONFLICT DO NOTHING")
    writes.run()


def get_list(model: AlgorithmModel, list_id: str) -> UploadedList:
    is_valid = list_id.isdecimal() and len(list_id) < 19
    upload = model.uploaded_lists.filter(pk=list_id).first() if is_valid else None
    if upload is None:
        newest = ", ".join(map(str, model.uploaded_lists.order_by("-pk")[:10])).replace("Outcome list ", "")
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
            model.file_answers.filter(used_at__gte=upload.created_at).delete()  # They may be what was wrong.
            snapshot = take_snapshot(model, "undo-outcome-list")
            audit(model, actor, "undo-outcome-list", f"Undid outcome list {upload.pk}.", snapshot)
        unsaved = RepairRun(model=model, subject_id=upload.pk)
        undoing = _ReportedUndo(unsaved) if dry_run else _ReportedUndo.start(model, upload.pk)
    undoing.watch(progress)
    if dry_run:
        undoing.preview()
    else:
        undoing.finish()
    counts = {"removed": undoing.removed, "kept": undoing.kept, "pruned": upload.pruned}
    return {
        "model": model.key,
        "listId": str(upload.pk),
        "dryRun": dry_run,
        **counts,
        **undoing.learning.result(),
    }


class _ReportedUndo(UndoList):
    """An undo that also tallies each offer's counts before and after, and reports its progress."""

    def watch(self, progress: Progress) -> None:
        self.learning, self._progress, self._size = Learning(self.run.model), progress, self.listed.count()

    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        self.learning.add(decisions, -1)
        super().change(decisions, rules)
        self.learning.add(decisions)

    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        self._progress((self.removed + self.kept) / max(self._size, 1))
        return super().next_ids(after, limit)

    def preview(self) -> None:
        """A dry run: goes through the batches in memory, and stores nothing."""
        rules, last = self.run.model.settings.rules(), UUID(int=0)
        while ids := self.next_ids(last, BATCH):
            self.change(queries.read_decisions([id_.hex for id_ in ids]), rules)
            last = ids[-1]
