"""Prunes a model's oldest decisions, a few whole periods at a time.

One transaction seals those periods, adds the decisions to the pruned totals and deletes them. So a decision
is either stored or gone, and respond, the repairs and `verify` have no state in between to allow for.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, QuerySet

from models_app.catalog.due import note_change
from models_app.catalog.live import LiveModels
from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.accounting import DecisionState, exclusion
from models_app.db import sql
from models_app.db.batches import delete_by_id
from models_app.learning.lease import Lease
from models_app.learning.period_queries import first_id_at, next_boundary
from models_app.learning.periods import mark_stale, mark_stale_periods, period_from, rebuild_periods
from models_app.learning.sealing import Seal
from models_app.learning.standings import read_standing
from models_app.ledger import fingerprints, queries
from models_app.ledger.fingerprints import Fingerprint
from models_app.ledger.outcome_records import about_decision
from models_app.ledger.pruned_totals import Sums, add_to_pruned
from models_app.ledger.wait_counts import LOCKED_SHARD, add_to_wait_counts
from models_app.ledger.writer import LedgerWriter
from models_app.models import (
    AlgorithmModel,
    Decision,
    Level,
    ListedOutcome,
    Outcome,
    Period,
    Pruning,
    RetractedDecision,
    Retraction,
)
from models_app.models.due import Due
from models_app.models.fields import MatchField
from models_app.retention.batches import BATCH, stored_ids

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


def prune_decisions(lease: Lease, model: AlgorithmModel, edge: int, cutoff: int) -> bool:
    """Prunes the decisions made before `edge`. Returns False if that has to wait.

    Their outcomes go too, except those received since `cutoff`, which stay as orphans.
    """
    _end_waits(lease, model, edge)
    _close_periods(lease, model, edge)
    with lease.write():
        # A long repair goes through the ledger in batches, and must find it whole.
        if (
            not may_prune(lock_models(ids=[model.pk]), model)
            or model.repair_runs.exists()
            or _is_dirty(model, edge)
        ):
            return False
        ids = [id_.hex for id_ in stored_ids(model).filter(id__lt=first_id_at(edge))]
        if ids:
            _prune(model, ids, cutoff)
        sealed_below = max(first_id_at(edge), Seal.of(model).below)
        Pruning.objects.filter(model=model).update(cursor=edge, sealed_below=sealed_below)
    return True


def _end_waits(lease: Lease, model: AlgorithmModel, edge: int) -> None:
    """Settles the decisions whose wait is longer than the retention, since no outcome can reach them now."""
    waiting = stored_ids(model).filter(id__lt=first_id_at(edge), due_at__gt=clock.now())
    if waiting.exists():
        with lease.write():
            if may_prune(locked := lock_models(ids=[model.pk]), model):
                writer = LedgerWriter(locked)
                for decision in queries.read_decisions([id_.hex for id_ in waiting]):
                    writer.open(decision)
                    decision.settle()
                writer.save()


def _close_periods(lease: Lease, model: AlgorithmModel, edge: int) -> None:
    """Makes `edge` the end of a period, and brings the periods before it to their final state."""
    stop = first_id_at(edge)
    starts = _periods_to_seal(model, edge).order_by("-first_id").values_list("first_id", flat=True)
    last = starts.first()
    must_split = last and model.decisions.filter(id__gte=stop, id__lt=next_boundary(model, last)).exists()
    if not (must_split or _is_dirty(model, edge)):
        return
    mark_stale_periods(lease, math.inf)
    note_change(model.pk)  # the line above used up the dirty marks, which also ask for the next refresh
    # Any rebuild needs a period that starts at the edge. Without one, the last period would take in decisions
    # that are scored meanwhile, and they would be summed a second time after it is sealed.
    if last := starts.first():
        with lease.write():
            mark_stale([period_from(model, last), period_from(model, stop)])
        rebuild_periods(lease, read_standing(model.pk), math.inf, before=UUID(int=stop.int + 1))


def _periods_to_seal(model: AlgorithmModel, edge: int) -> QuerySet[Period]:
    unsealed = model.periods.filter(level=Level.DECISIONS, first_id__gte=Seal.of(model).below)
    return unsealed.filter(first_id__lt=first_id_at(edge))


def _is_dirty(model: AlgorithmModel, edge: int) -> bool:
    """Whether a period before `edge` lacks a change to its decisions, or counts one as still waiting."""
    marks = Due.objects.filter(model=model, at=Due.AT_ONCE, second__lte=(edge - 1) // clock.SECOND)
    outdated = _periods_to_seal(model, edge).exclude(stale_since=None, due_at=None)
    return marks.exists() or outdated.exists()


def prune_orphans(model: AlgorithmModel, cutoff: int) -> bool:
    """Deletes a batch of the outcomes that outlived their decisions. Returns whether more may be left."""
    old = model.outcomes.orphans().filter(id__lt=first_id_at(cutoff)).order_by("id")
    if not old.exists():
        return False
    with transaction.atomic():
        if not may_prune(lock_models(ids=[model.pk]), model):
            return False
        if ids := [id_.hex for id_ in old.values_list("id", flat=True)[:BATCH]]:
            delete_by_id(Outcome, ids)
            _note_pruned(model, ids[-1], outcomes=F("outcomes") + len(ids))
    return len(ids) == BATCH


def may_prune(locked: LiveModels, model: AlgorithmModel) -> bool:
    """False if the model was deleted, or its retention changed, after `model` was read for the cutoff."""
    return model.pk in locked and locked[model.pk].config.retention == model.settings.retention


def _prune(model: AlgorithmModel, ids: list[str], cutoff: int) -> None:
    decisions, outcomes = queries.read_decisions(ids), _outcomes(model, ids)
    add_to_pruned(_totals(decisions))
    _stop_awaiting(decisions)
    fingerprints.remember(model.pk, _fingerprints(model, decisions, outcomes))
    _drop_references(model, ids, outcomes)
    young = clock.lowest_id(cutoff)
    old = [outcome.id for outcome in outcomes if outcome.id < young]
    _orphan([outcome for outcome in outcomes if outcome.id >= young], decisions)
    delete_by_id(Outcome, old)
    delete_by_id(Decision, ids)
    _note_pruned(
        model, max([ids[-1], *old]), decisions=F("decisions") + len(ids), outcomes=F("outcomes") + len(old)
    )


def _stop_awaiting(decisions: list[DecisionState]) -> None:
    """Takes unanswered decisions that have no due time out of the wait counts, which never fold those."""
    buckets = Counter(
        (each.model_id, each.arm_id, each.epoch, each.wait_bucket)
        for each in decisions
        if each.wait_bucket and each.due_at is None
    )
    writes = sql.Writes()
    add_to_wait_counts(writes, {bucket: -count for bucket, count in buckets.items()}, LOCKED_SHARD)
    writes.run()


def _orphan(outcomes: list[_Outcome], decisions: list[DecisionState]) -> None:
    """Copies their decisions' facts into outcomes that stay, since the feed may still have to show them."""
    by_id, rows = {decision.id: decision for decision in decisions}, []
    for outcome in outcomes:
        about = about_decision(by_id[outcome.decision_id])
        about["state"]["reset"] = about["state"]["epoch"] = None  # a later reset or undo cannot update these
        # The unique `key` is replaced, so that it blocks no new outcome. Fingerprints now catch a resend.
        rows.append(Outcome(id=outcome.id, key=outcome.id, pruned_decision=about))
    Outcome.objects.bulk_update(rows, ["key", "pruned_decision"], batch_size=100)


def _outcomes(model: AlgorithmModel, ids: list[str]) -> list[_Outcome]:
    rows = sql.select(_OUTCOMES, ids, ids[0], ids[-1])
    listed = sql.select(_LISTED, [row[0] for row in rows]) if model.uploaded_lists.exists() else []
    listed_ids = {id_ for (id_,) in listed}
    return [_Outcome._make((*row, row[0] in listed_ids)) for row in rows]


def _note_pruned(model: AlgorithmModel, newest_id: str, **counts: object) -> None:
    before = clock.instant_of(newest_id) + 1
    Pruning.objects.filter(model=model).update(**counts)
    AlgorithmModel.objects.filter(pk=model.pk).exclude(pruned_before__gte=before).update(pruned_before=before)


def _totals(decisions: list[DecisionState]) -> dict[tuple[int, int], Sums]:
    """Sums the pulls by arm and epoch. Earlier epochs are included, since their reset can be undone."""
    rewards = defaultdict(list)
    for decision in decisions:
        if (decision.settled or decision.due_at) and exclusion(decision, decision.epoch) is None:
            rewards[decision.arm_id, decision.epoch].append(decision.reward)
    return {key: Sums.of(each) for key, each in rewards.items()}


def _fingerprints(
    model: AlgorithmModel, decisions: list[DecisionState], outcomes: list[_Outcome]
) -> Iterator[Fingerprint]:
    """Hashes of the customers and idempotency keys being deleted, by which respond refuses a late resend.

    An outcome that was sent with a recommendation id needs none, since that id is then unknown.
    """
    subjects = {}
    for decision in decisions:
        if decision.customer_id is not None and decision.joinable:
            subjects[decision.id] = subject = fingerprints.customer_subject(model.uid, decision.customer_id)
            yield Fingerprint(subject, fingerprints.decision_tag(decision.arm_id, decision.impressed))
    for outcome in outcomes:
        if outcome.key not in ("", outcome.id) and (
            outcome.is_listed or outcome.matched_by != "recommendation"
        ):
            yield fingerprints.of_key(outcome.key)
        if outcome.is_listed and (outcome.name or outcome.reward) and outcome.decision_id in subjects:
            yield Fingerprint(subjects[outcome.decision_id], fingerprints.listed_tag(outcome.name))


def _drop_references(model: AlgorithmModel, ids: list[str], outcomes: list[_Outcome]) -> None:
    """Deletes the rows that point at these decisions: scores' idempotency keys, and the records for undoing.

    Each retraction and uploaded list counts the records that it loses, so that its undo can report them.
    """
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
