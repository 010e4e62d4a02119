"""Erases customers' ids and data. Their decisions and outcomes stay, and still count."""

from collections.abc import Iterable, Set
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from typing_extensions import TypedDict

from models_app.catalog.audit import audit
from models_app.catalog.due import mark_dirty
from models_app.catalog.locks import lock_models
from models_app.catalog.model_queries import models_within
from models_app.catalog.repair_events import announce_if_noted, note_repaired
from models_app.catalog.usage import forget_customers
from models_app.core.heavy_visitors import address_name
from models_app.core.ids import folded
from models_app.core.limits import EVERYONE
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.core.wording import counted
from models_app.db import sql
from models_app.db.batches import in_batches
from models_app.ledger import fingerprints
from models_app.ledger.customers import Visits, find_orphans, find_visits, likely_to_have, stored_spellings
from models_app.ledger.queries import read_decisions
from models_app.models import (
    AlgorithmModel,
    Decision,
    Diagnosis,
    FileAnswers,
    Outcome,
    RefusedOutcome,
    RepairedBatch,
    Retraction,
    Usage,
)
from models_app.models.history import RepairRun
from models_app.repairs.resuming import finish_repairs
from models_app.repairs.retractions import ApplyRetraction
from models_app.repairs.stored_files import drop_files, find_answers, find_holders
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
    """Clears these ids, with their attributes and details. If it is cut short, a second call finishes.

    An e-mail address is erased in any letter case, as an uploaded list is matched. Other ids are exact.
    """
    ids = set(map(folded, body.customer_ids))
    refusals, holders = _find_refusals(ids, scope), find_holders(body.customer_ids, scope)
    answers = find_answers(body.customer_ids, scope)
    erased: Erased = {
        "decisions": 0,
        "outcomes": 0,
        "retractions": 0,
        "refusals": len(refusals),
        "files": len(holders.idle) + len(answers),
        "filesInUse": len(holders.in_use),
        "dryRun": body.dry_run,
    }
    if not body.dry_run:
        # A retraction that is under way may still have to find decisions by these ids.
        finish_repairs(RepairRun.objects.filter(action=ApplyRetraction.action))
    for model_id in likely_to_have(models_within(scope), ids).values_list("id", flat=True):
        for visits in find_visits(model_id, stored_spellings(model_id, ids)):
            erased["decisions"] += len(visits.all)
            erased["outcomes"] += Outcome.objects.filter(decision__in=visits.own).count()
            if not body.dry_run:
                _erase_visits(model_id, visits)
    # Pruned rows come second, since pruning can make more until the decisions are erased.
    for model_id, uid in _with_other_traces(scope).values_list("id", "uid"):
        orphans, retractions = find_orphans(model_id, ids), _find_retractions(model_id, ids)
        erased["outcomes"] += len(orphans)
        erased["retractions"] += len(retractions)
        if not body.dry_run:
            forget_customers(model_id, uid, ids)
            _announce(model_id)
            _erase_pruned(model_id, ids, orphans)
            _erase_from_retractions(model_id, ids, retractions)
    if not body.dry_run:
        drop_files(holders.idle)
        FileAnswers.objects.filter(pk__in=answers).delete()
        for batch in in_batches(refusals):
            RefusedOutcome.objects.filter(pk__in=batch).delete()
        summary = f"Erased {counted(len(ids), 'customer')} from {counted(erased['decisions'], 'decision')}"
        files = f", and deleted {counted(erased['files'], 'stored file')}" if erased["files"] else ""
        limit = f" It reached only {', '.join(scope.patterns)}." if scope.patterns else ""
        audit(None, actor, "erase", f"{summary}{files}.{limit}")
    return erased


def controls_with(customer_ids: Iterable[str]) -> list[AlgorithmModel]:
    """The models with a control group that have these customers' decisions.

    Its interval groups decisions by customer, so an erasure can move it.
    """
    ids = set(map(folded, customer_ids))
    likely = likely_to_have(AlgorithmModel.objects.order_by("key"), ids)
    controlled = (model for model in likely if model.settings.control)
    return [model for model in controlled if any(find_visits(model.pk, stored_spellings(model.pk, ids)))]


def _with_other_traces(scope: Scope) -> QuerySet[AlgorithmModel]:
    """The models that hold customers outside their decisions, or have a repair to announce."""
    traces: list[QuerySet[Any]] = [
        Outcome.objects.orphans(),
        Retraction.objects.filter(customer_ids__isnull=False),
        Usage.objects.filter(customer__gt=EVERYONE),
        RepairedBatch.objects.filter(event=None),
    ]
    has_any = Q(pruned_before__isnull=False)  # fingerprints
    for rows in traces:
        has_any |= Q(Exists(rows.filter(model=OuterRef("pk"))))
    return models_within(scope).filter(has_any)


def _find_refusals(ids: Set[str], scope: Scope) -> list[int]:
    """A refusal may have no model, and only a key without a limit reaches those."""
    refusals = RefusedOutcome.objects.exclude(customer_id=None)
    if scope.patterns:
        refusals = refusals.filter(model__in=models_within(scope))
    rows = refusals.values_list("id", "customer_id").iterator()
    return [id_ for id_, customer in rows if folded(str(customer)) in ids]


def _find_retractions(model_id: int, ids: Set[str]) -> list[int]:
    named = Retraction.objects.filter(model_id=model_id, customer_ids__isnull=False)
    rows = named.values_list("id", "customer_ids")
    return [id_ for id_, customers in rows if not ids.isdisjoint(map(folded, customers or ()))]


@transaction.atomic
def _erase_visits(model_id: int, visits: Visits) -> None:
    # Under the lock, or a respond in flight would write back the customer that it read.
    lock_models(ids=[model_id])
    Outcome.objects.filter(decision__in=visits.own).update(details=None)
    Decision.objects.filter(id__in=visits.own).update(customer_id=None)
    decisions = Decision.objects.filter(id__in=visits.all)
    decisions.update(attributes=None, details=None)
    _erase_addresses(model_id, decisions)
    decisions.exclude(browser_address=None).update(browser_address=0)
    _drop_findings_about_visitors(model_id, decisions)
    # Their periods are rebuilt without the attributes, and the model is fitted again.
    writes, erased = sql.Writes(), read_decisions(visits.all)
    mark_dirty(writes, erased)
    writes.run()
    note_repaired("erase", None, erased)


def _erase_addresses(model_id: int, decisions: QuerySet[Decision]) -> None:
    """Takes these decisions' addresses out of the retractions that name them."""
    names = set(map(address_name, decisions.values_list("browser_address", flat=True)))
    for retraction in Retraction.objects.filter(model_id=model_id, browser_addresses__isnull=False):
        if not names.isdisjoint(named := retraction.browser_addresses):
            retraction.browser_addresses = [name for name in named if name not in names]
            retraction.save(update_fields=["browser_addresses"])


def _announce(model_id: int) -> None:
    if RepairedBatch.objects.filter(model=model_id, event=None).exists():  # no lock if nothing changed
        with transaction.atomic():
            lock_models(ids=[model_id])
            announce_if_noted(model_id, "erase")


def _drop_findings_about_visitors(model_id: int, erased: QuerySet[Decision]) -> None:
    """A heavy visitor's finding holds their id or address. The next diagnosis may raise it again."""
    stored = Diagnosis.objects.filter(model=model_id)
    stored.update(lease=None)  # stops a refresh that has read the customers, and would store them
    if erased.exclude(set_aside=None).exists():
        for findings in stored.values_list("findings", flat=True):
            stored.update(findings=[each for each in findings if each["code"] != "heavy_visitor"])


def _erase_pruned(model_id: int, ids: Set[str], orphans: list[Outcome]) -> None:
    for batch in in_batches(orphans, 100):
        for orphan in batch:
            orphan.pruned_decision["customerId"] = None
        with transaction.atomic():
            lock_models(ids=[model_id])
            Outcome.objects.bulk_update(batch, ["pruned_decision"])
            Outcome.objects.filter(id__in=[orphan.pk for orphan in batch]).update(details=None)
    for model in AlgorithmModel.objects.filter(pk=model_id, pruned_before__isnull=False):
        for batch in in_batches([fingerprints.customer_subject(model.uid, id_) for id_ in ids]):
            with transaction.atomic():
                lock_models(ids=[model_id])
                fingerprints.forget(model_id, batch)


def _erase_from_retractions(model_id: int, ids: Set[str], retractions: list[int]) -> None:
    for retraction_id in retractions:
        with transaction.atomic():
            lock_models(ids=[model_id])
            for retraction in Retraction.objects.filter(pk=retraction_id):
                retraction.customer_ids = [id_ for id_ in retraction.customer_ids if folded(id_) not in ids]
                retraction.save(update_fields=["customer_ids"])
