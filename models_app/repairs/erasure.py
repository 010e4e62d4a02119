"""Erases customers' ids and data. Their decisions and outcomes stay, and still count."""

from typing import Any

from django.db import transaction
from typing_extensions import TypedDict

from models_app.catalog.audit import audit
from models_app.catalog.due import mark_dirty
from models_app.catalog.locks import lock_models
from models_app.catalog.model_queries import models_within
from models_app.catalog.repair_events import announce_if_noted, note_repaired
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.core.wording import counted
from models_app.db import sql
from models_app.db.batches import delete_in_batches, shrinking
from models_app.ledger import fingerprints
from models_app.ledger.queries import read_decisions
from models_app.models import AlgorithmModel, Decision, Outcome, RefusedOutcome, RepairedBatch, Retraction
from models_app.models.history import RepairRun
from models_app.repairs.resuming import finish_repairs
from models_app.repairs.retractions import ApplyRetraction
from models_app.repairs.stored_files import drop_files, find_holders
from models_app.schemas.repairs import Erase


class Erased(TypedDict):
    decisions: int
    outcomes: int
    retractions: int
    refusals: int
    files: int
    filesInUse: int
    dryRun: bool


def erase_customers(*, body: Erase, actor: str, scope: Scope = EVERY_MODEL) -> Erased:
    """Clears these ids, with their attributes and details. If it is cut short, a second call finishes."""
    ids = set(body.customer_ids)
    models = models_within(scope)
    refusals = RefusedOutcome.objects.filter(customer_id__in=ids, model__in=models)
    holders = find_holders(ids, scope)
    erased: Erased = {
        "decisions": 0,
        "outcomes": 0,
        "retractions": 0,
        "refusals": refusals.count(),
        "files": len(holders.idle),
        "filesInUse": len(holders.in_use),
        "dryRun": body.dry_run,
    }
    if not body.dry_run:
        # A retraction that is under way may still have to find decisions by these ids.
        finish_repairs(RepairRun.objects.filter(action=ApplyRetraction.action))
    for model_id in models.values_list("id", flat=True):
        decisions = Decision.objects.filter(model_id=model_id, customer_id__in=ids)
        erased["decisions"] += decisions.count()
        erased["outcomes"] += Outcome.objects.filter(decision__in=decisions).count()
        erased["outcomes"] += len(_orphans(model_id, ids))
        named = Retraction.objects.filter(model_id=model_id, customer_ids__isnull=False)
        retractions = [retraction.pk for retraction in named if ids.intersection(retraction.customer_ids)]
        erased["retractions"] += len(retractions)
        if not body.dry_run:
            _erase_in(model_id, ids, retractions)
    if not body.dry_run:
        drop_files(holders.idle)
        delete_in_batches(refusals)
        summary = f"Erased {counted(len(ids), 'customer')} from {counted(erased['decisions'], 'decision')}"
        files = f", and deleted {counted(erased['files'], 'stored file')}" if erased["files"] else ""
        limit = f" It reached only {', '.join(scope.patterns)}." if scope.patterns else ""
        audit(None, actor, "erase", f"{summary}{files}.{limit}")
    return erased


def _orphans(model_id: int, customer_ids: set[str]) -> list[Any]:
    """These customers' outcomes that outlived their decisions."""
    orphans = Outcome.objects.orphans().filter(model=model_id).only("pruned_decision")
    return [each for each in orphans.iterator() if (each.pruned_decision or {})["customerId"] in customer_ids]


def _erase_in(model_id: int, ids: set[str], retractions: list[int]) -> None:
    # Under the lock, or a respond in flight would write back the customer that it read.
    for batch in shrinking(Decision.objects.filter(model_id=model_id, customer_id__in=ids)):
        with transaction.atomic():
            lock_models(ids=[model_id])
            Outcome.objects.filter(decision_id__in=batch).update(details=None)
            Decision.objects.filter(id__in=batch).update(customer_id=None, attributes=None, details=None)
            # Their periods are rebuilt without the attributes, and the model is fitted again.
            writes, erased = sql.Writes(), read_decisions([id_.hex for id_ in batch])
            mark_dirty(writes, erased)
            writes.run()
            note_repaired("erase", None, erased)
    if RepairedBatch.objects.filter(model=model_id, event=None).exists():  # no lock if nothing changed
        with transaction.atomic():
            lock_models(ids=[model_id])
            announce_if_noted(model_id, "erase")
    # Fingerprints and orphans come second, since pruning can make more until the decisions are erased.
    for model in AlgorithmModel.objects.filter(pk=model_id, pruned_before__isnull=False):
        with transaction.atomic():
            lock_models(ids=[model_id])
            fingerprints.forget(model_id, {fingerprints.customer_subject(model.uid, id_) for id_ in ids})
            for orphan in _orphans(model_id, ids):
                orphan.pruned_decision["customerId"] = orphan.details = None
                orphan.save(update_fields=["pruned_decision", "details"])
    for retraction_id in retractions:
        with transaction.atomic():
            lock_models(ids=[model_id])
            for retraction in Retraction.objects.filter(pk=retraction_id):
                retraction.customer_ids = [id_ for id_ in retraction.customer_ids if id_ not in ids]
                retraction.save(update_fields=["customer_ids"])
