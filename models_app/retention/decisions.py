"""Prunes a model's oldest decisions. One transaction deletes a batch and stores all that stays of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, QuerySet

from models_app.catalog.live import LiveModels
from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.accounting import PRUNED, DecisionState, exclusion
from models_app.core.slots import MAX_SLOTS
from models_app.db import sql
from models_app.db.batches import delete_by_id
from models_app.health.period_queries import first_id_at, live_decisions
from models_app.health.remnants import keep_remnants
from models_app.ledger import fingerprints, queries
from models_app.ledger.fingerprints import Fingerprint
from models_app.ledger.pruned_totals import Sums, add_to_pruned
from models_app.ledger.writer import LedgerWriter
from models_app.models import (
    AlgorithmModel,
    BalanceRepair,
    Decision,
    ListedOutcome,
    Outcome,
    Pruning,
    RetractedDecision,
    Retraction,
    SilenceBacklog,
    UploadedList,
)
from models_app.models.fields import MatchField

#: As many as a bulk call, which holds the model's lock for about as long.
BATCH = 1000
_IDS = f"""SELECT HEX(d.id) FROM models_app_decision d
    WHERE d.model_id = $bigint AND d.id >= $uuid AND d.id < $uuid AND d.epoch <> {PRUNED}
    ORDER BY d.id LIMIT $bigint"""
# The range keeps PostgreSQL on the index while the table has no statistics.
_OUTCOMES = f"""SELECT HEX(o.id), HEX(o.decision_id), o.key, o.name, {MatchField.SQL}, o.reward
    FROM models_app_outcome o WHERE o.decision_id AMONG $uuid AND o.decision_id BETWEEN $uuid AND $uuid"""
_LISTED = "SELECT HEX(l.outcome_id) FROM models_app_listedoutcome l WHERE l.outcome_id AMONG $uuid"


class _Outcome(NamedTuple):
    id: str
    decision_id: str
    key: str
    name: str
    matched_by: str
    reward: float | None
    is_listed: bool


def prune_decisions(model: AlgorithmModel, cutoff: int) -> bool:
    """Prunes one batch from before this time. Returns whether more may be left."""
    if not _ids(model, _cursor(model), cutoff, 1):
        return False
    with transaction.atomic():
        models = lock_models(ids=[model.pk])
        if not may_prune(models, model) or _is_being_repaired(model):
            return False
        ids, is_full = _batch(model, cutoff)
        if ids:
            _prune(model, ids, cutoff, LedgerWriter(models))
    return is_full


def prune_late_outcomes(model: AlgorithmModel, cutoff: int) -> bool:
    """Deletes a batch of the outcomes that outlived their decisions, and each decision with its last."""
    edge = min(cutoff, first_live_time(model) or cutoff)
    old = stored_outcomes(model).filter(received_at__lt=edge, id__lt=first_id_at(edge))
    if not old.exists():
        return False
    with transaction.atomic():
        if not may_prune(lock_models(ids=[model.pk]), model):
            return False
        found = dict(old.filter(decision__epoch=PRUNED).values_list("id", "decision_id")[:BATCH])
        if found:
            Outcome.objects.filter(id__in=found).delete()
            kept_for = Outcome.objects.filter(decision=OuterRef("pk"))
            Decision.objects.filter(~Exists(kept_for), id__in=set(found.values())).delete()
            _note_pruned(model, max(found).hex, outcomes=F("outcomes") + len(found))
    return len(found) == BATCH


def may_prune(locked: LiveModels, model: AlgorithmModel) -> bool:
    """Not if the model has gone, or its retention has changed since the cutoff was worked out."""
    return model.pk in locked and locked[model.pk].config.retention == model.settings.retention


def first_live_id(model: AlgorithmModel) -> str | None:
    """The oldest decision that is yet to be pruned."""
    found = sql.select(_IDS, model.pk, clock.lowest_id(_cursor(model)), queries.LAST_ID, 1)
    return found[0][0] if found else None


def stored_outcomes(model: AlgorithmModel) -> QuerySet[Outcome]:
    cursor = Pruning.objects.filter(model=model).values_list("outcomes_cursor", flat=True).first()
    return model.outcomes.filter(received_at__gte=cursor or 0).oldest_first()


def first_live_time(model: AlgorithmModel) -> int | None:
    id_ = first_live_id(model)
    return clock.instant_of(id_) if id_ else None


def _cursor(model: AlgorithmModel) -> int:
    return Pruning.objects.filter(model=model).values_list("cursor", flat=True).first() or 0


def _ids(model: AlgorithmModel, start: int, stop: int, limit: int) -> list[str]:
    return [
        id_ for (id_,) in sql.select(_IDS, model.pk, clock.lowest_id(start), clock.lowest_id(stop), limit)
    ]


def _is_being_repaired(model: AlgorithmModel) -> bool:
    """Work that goes through the ledger in batches must find it whole. It ends soon, even after a crash."""
    retracting = (Retraction.State.APPLYING, Retraction.State.UNDOING)
    return (
        AlgorithmModel.objects.filter(pk=model.pk)
        .filter(
            Exists(model.retractions.filter(state__in=retracting))
            | Exists(model.repairs.filter(state=BalanceRepair.State.UNDOING))
            | Exists(model.uploaded_lists.filter(state=UploadedList.State.UNDOING))
            | Exists(SilenceBacklog.objects.filter(model=model))
        )
        .exists()
    )


def _batch(model: AlgorithmModel, cutoff: int) -> tuple[list[str], bool]:
    """All decisions up to some instant that no ranked list spans, and whether the cutoff was not reached."""
    ids = _ids(model, _cursor(model), cutoff, BATCH)
    if not ids:
        return [], False
    last = edge = clock.instant_of(ids[-1])
    while True:
        after = live_decisions(model).filter(
            id__gte=first_id_at(edge + 1), id__lt=first_id_at(edge + MAX_SLOTS), rank__gt=1
        )
        slots = [(clock.instant_of(id_.hex), rank or 1) for id_, rank in after.values_list("id", "rank")]
        if not (spanning := [instant for instant, rank in slots if instant - rank < edge]):
            return sorted({*ids, *_ids(model, last, edge + 1, 2**31)}), len(ids) == BATCH
        edge = max(spanning)


def _prune(model: AlgorithmModel, ids: list[str], cutoff: int, writer: LedgerWriter) -> None:
    decisions = queries.read_decisions(ids)
    # No outcome can count any more, so silence that is still due is certain.
    if due := [decision for decision in decisions if decision.due_at is not None]:
        for decision in due:
            writer.open(decision)
            decision.settle()
        writer.save()
    outcomes = _outcomes(model, ids)
    keep_remnants(model, ids)
    add_to_pruned(_totals(decisions))
    fingerprints.remember(model.pk, _fingerprints(model, decisions, outcomes))
    _drop_references(model, ids, outcomes)

    # The feed has yet to give out a young outcome, and reads its offer and customer from its decision.
    young = clock.lowest_id(cutoff)
    staying = {outcome.decision_id for outcome in outcomes if outcome.id >= young}
    old = [outcome.id for outcome in outcomes if outcome.id < young]
    delete_by_id(Outcome, old)
    delete_by_id(Decision, [id_ for id_ in ids if id_ not in staying])
    Decision.objects.filter(id__in=staying).update(
        epoch=PRUNED, claimable=False, eligible_set=None, attributes=None, details=None
    )
    counts = {"decisions": F("decisions") + len(ids), "outcomes": F("outcomes") + len(old)}
    _note_pruned(model, max([ids[-1], *old]), cursor=clock.instant_of(ids[-1]) + 1, **counts)


def _outcomes(model: AlgorithmModel, ids: list[str]) -> list[_Outcome]:
    rows = sql.select(_OUTCOMES, ids, ids[0], ids[-1])
    listed = sql.select(_LISTED, [row[0] for row in rows]) if model.uploaded_lists.exists() else []
    listed_ids = {id_ for (id_,) in listed}
    return [_Outcome._make((*row, row[0] in listed_ids)) for row in rows]


def _note_pruned(model: AlgorithmModel, newest_id: str, **progress: object) -> None:
    before = clock.instant_of(newest_id) + 1
    oldest = map(clock.to_micros, stored_outcomes(model).values_list("received_at", flat=True)[:1])
    Pruning.objects.filter(model=model).update(outcomes_cursor=min([before, *oldest]), **progress)
    AlgorithmModel.objects.filter(pk=model.pk).exclude(pruned_before__gte=before).update(pruned_before=before)


def _totals(decisions: list[DecisionState]) -> dict[tuple[int, int], Sums]:
    """Those of earlier epochs too, since their reset can be undone."""
    rewards = defaultdict(list)
    for decision in decisions:
        if decision.settled and exclusion(decision, decision.epoch) is None:
            rewards[decision.arm_id, decision.epoch].append(decision.reward)
    return {place: Sums.of(each) for place, each in rewards.items()}


def _fingerprints(
    model: AlgorithmModel, decisions: list[DecisionState], outcomes: list[_Outcome]
) -> Iterator[Fingerprint]:
    """An outcome that named its decision needs none: sent again, it finds that decision gone."""
    subjects = {}
    for decision in decisions:
        if decision.customer_id is not None and decision.joinable:
            subjects[decision.id] = subject = fingerprints.customer_subject(model.uid, decision.customer_id)
            yield Fingerprint(subject, fingerprints.decision_tag(decision.arm_id, decision.impressed))
    for outcome in outcomes:
        if outcome.key and (outcome.is_listed or outcome.matched_by != "recommendation"):
            yield fingerprints.of_key(outcome.key)
        if outcome.is_listed and (outcome.name or outcome.reward) and outcome.decision_id in subjects:
            yield Fingerprint(subjects[outcome.decision_id], fingerprints.listed_tag(outcome.name))


def _drop_references(model: AlgorithmModel, ids: list[str], outcomes: list[_Outcome]) -> None:
    """Retry keys go. Retractions and uploaded lists note how much their undo can no longer reach."""
    span = {"decision_id__gte": ids[0], "decision_id__lte": ids[-1]}
    model.score_keys.filter(**span).delete()
    standing = model.retractions.filter(state=Retraction.State.APPLIED, pruned__lt=F("decisions"))
    covered = RetractedDecision.objects.filter(
        retraction__in=list(standing.values_list("id", flat=True)), **span
    )
    listed = ListedOutcome.objects.filter(outcome_id__in=[each.id for each in outcomes if each.is_listed])
    for rows, owner, owners in (
        (covered, "retraction_id", model.retractions),
        (listed, "upload_id", model.uploaded_lists),
    ):
        if counts := list(rows.values_list(owner).annotate(count=Count("*")).order_by()):
            for id_, count in counts:
                owners.filter(pk=id_).update(pruned=F("pruned") + count)
            rows.delete()
