"""Forgetting customers, while their decisions still count."""

from django.db import transaction
from typing_extensions import TypedDict

from models_app.catalog.audit import audit
from models_app.catalog.locks import lock_models
from models_app.catalog.model_queries import models_within
from models_app.catalog.repair_events import announce_if_noted, note_repaired
from models_app.core.clock import SECOND, to_micros
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.core.wording import counted
from models_app.db.batches import delete_in_batches, shrinking
from models_app.ledger import fingerprints
from models_app.ledger.queries import read_decisions
from models_app.models import (
    AlgorithmModel,
    Decision,
    Outcome,
    RefusedOutcome,
    RepairedBatch,
    Retraction,
    StaleSecond,
)
from models_app.repairs.retractions import finish_every_retraction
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
    """Removes these ids and what was stored with them. If it is cut short, sending it again finishes it."""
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
        finish_every_retraction()  # they find their decisions by these ids
    for model_id in models.values_list("id", flat=True):
        decisions = Decision.objects.filter(model_id=model_id, customer_id__in=ids)
        erased["decisions"] += decisions.count()
        erased["outcomes"] += Outcome.objects.filter(decision__in=decisions).count()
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


def _erase_in(model_id: int, ids: set[str], retractions: list[int]) -> None:
    # Under the lock, or a respond in flight would write back the customer that it read.
    for batch in shrinking(Decision.objects.filter(model_id=model_id, customer_id__in=ids)):
        with transaction.atomic():
            lock_models(ids=[model_id])
            Outcome.objects.filter(decision_id__in=batch).update(details=None)
            decisions = Decision.objects.filter(id__in=batch)
            # Their periods are rebuilt without the attributes, and the model is fitted again.
            seconds = {to_micros(at) // SECOND for at in decisions.values_list("decided_at", flat=True)}
            stale = (StaleSecond(model_id=model_id, second=second) for second in seconds)
            StaleSecond.objects.bulk_create(stale, ignore_conflicts=True)
            decisions.update(customer_id=None, attributes=None, details=None)
            note_repaired("erase", None, read_decisions([id_.hex for id_ in batch]))
    if RepairedBatch.objects.filter(model=model_id, event=None).exists():  # spares other models the lock
        with transaction.atomic():
            lock_models(ids=[model_id])
            announce_if_noted(model_id, "erase")
    # After the decisions, since pruning one that still has its customer leaves a fingerprint.
    for model in AlgorithmModel.objects.filter(pk=model_id, pruned_before__isnull=False):
        with transaction.atomic():
            lock_models(ids=[model_id])
            fingerprints.forget(model_id, {fingerprints.customer_subject(model.uid, id_) for id_ in ids})
    for retraction_id in retractions:
        with transaction.atomic():
            lock_models(ids=[model_id])
            for retraction in Retraction.objects.filter(pk=retraction_id):
                retraction.customer_ids = [id_ for id_ in retraction.customer_ids if id_ not in ids]
                retraction.save(update_fields=["customer_ids"])
