"""Taking decisions out of the counts, and putting them back."""

import math
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Q, QuerySet, Sum

from models_app.catalog.audit import audit
from models_app.catalog.locks import lock, lock_models
from models_app.catalog.model_queries import unknown_model
from models_app.catalog.repair_events import announce, note_repaired
from models_app.core import clock
from models_app.core.accounting import exclusion
from models_app.core.slots import decision_ids
from models_app.core.wording import counted
from models_app.db import sql
from models_app.errors import Conflict, Invalid, NotFound
from models_app.ledger import queries
from models_app.ledger.search import find_decisions
from models_app.ledger.silence import BATCH
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, Arm, Decision, RetractedDecision, Retraction
from models_app.models.counting import COUNTED, SINCE_RESET, not_excluded
from models_app.repairs.resuming import ABANDONED, resume
from models_app.repairs.snapshots import take_snapshot
from models_app.schemas.repairs import Retract
from models_app.schemas.types import MAX_BULK_ITEMS

State = Retraction.State
_UNFINISHED = (State.APPLYING, State.UNDOING)
_PROGRESS = ("state", "cursor", "decisions", "awaiting", "removed", "returned", "arms")
_LOOK_AHEAD = 20 * BATCH


def retract(*, model: AlgorithmModel, body: Retract, actor: str) -> Retraction:
    """Retracts the matching decisions made so far. With dryRun, the result is unsaved."""
    retraction = Retraction(
        model=model,
        start=body.start,
        end=body.end,
        customer_ids=body.customer_ids,
        offer_ids=body.offer_ids,
        recommendation_ids=body.recommendation_ids and _decisions_named(model, body.recommendation_ids),
        created_by=actor,
    )
    matching = _matching(retraction)
    if body.dry_run:
        _note_reach(retraction)
        return _preview(retraction, matching)
    with transaction.atomic():
        retraction.model = model = lock(model)
        snapshot = take_snapshot(model, "retraction")
        retraction.last_id = model.decisions.order_by("-id").values_list("id", flat=True).first()
        _note_reach(retraction)
        retraction.save()
        audit(model, actor, "retraction", f"Retraction {retraction.pk}: {describe(retraction)}.", snapshot)
    return _finish(retraction)


def undo_retraction(*, model: AlgorithmModel, retraction_id: str, actor: str) -> Retraction:
    with transaction.atomic():
        model = lock(model)
        retraction = get_retraction(model, retraction_id)
        check_undoable(retraction)
        if retraction.state == State.APPLYING:  # it ends here, with what it has covered so far
            announce(model.pk, "retraction", retraction.pk)
        if retraction.state != State.UNDOING:
            snapshot = take_snapshot(model, "undo-retraction")
            retraction.state, retraction.undone_at = State.UNDOING, clock.utcnow()
            retraction.returned = 0
            retraction.save()
            audit(
                model,
                actor,
                "undo-retraction",
                f"Undid retraction {retraction.pk}: {describe(retraction)}.",
                snapshot,
            )
    return _finish(retraction)


def check_undoable(retraction: Retraction) -> None:
    if retraction.state == State.UNDONE:
        when = f"{retraction.undone_at:%Y-%m-%d %H:%M:%S} UTC"
        raise Conflict("already_undone", f"Retraction {retraction.pk} has been undone already, at {when}.")
    if retraction.is_all_pruned:
        text = f"Retraction {retraction.pk} cannot be undone: all of its decisions have been pruned."
        raise Conflict("cannot_undo", text)


def finish_retractions(*, idle: timedelta = ABANDONED) -> None:
    """Works for a while on those whose process stopped half-way."""
    unfinished = Retraction.objects.filter(state__in=_UNFINISHED)
    resume(
        unfinished, lambda retraction, deadline: _finish(retraction, deadline).state not in _UNFINISHED, idle
    )


def finish_every_retraction() -> None:
    """However long that takes."""
    for retraction in Retraction.objects.filter(state__in=_UNFINISHED).select_related("model"):
        with suppress(NotFound):  # its model was deleted meanwhile
            _finish(retraction)


def get_retraction(model: AlgorithmModel, retraction_id: str) -> Retraction:
    valid = retraction_id.isdecimal() and len(retraction_id) < 19
    retraction = model.retractions.filter(pk=retraction_id).first() if valid else None
    if retraction is None:
        raise NotFound("unknown_retraction", f"Model {model.key} has no retraction {retraction_id[:40]!r}.")
    return retraction


def describe(retraction: Retraction) -> str:
    """The filters in words, naming no customer."""
    parts = ["decisions"]
    if retraction.start:
        parts.append(f"from {retraction.start:%Y-%m-%d %H:%M:%S} UTC")
    if retraction.end:
        parts.append(f"to {retraction.end:%Y-%m-%d %H:%M:%S} UTC")
    if retraction.customer_ids is not None:
        parts.append(f"of {counted(len(retraction.customer_ids), 'customer')}")
    if offers := retraction.offer_ids:
        parts.append(f"for {', '.join(offers) if len(offers) <= 5 else f'{len(offers)} offers'}")
    if ids := retraction.recommendation_ids:
        parts.append(f"with the id {ids[0]}" if len(ids) == 1 else f"among {len(ids):,} recommendation ids")
    return " ".join(parts)


def _matching(retraction: Retraction) -> QuerySet[Decision]:
    return find_decisions(
        retraction.model,
        start=retraction.start,
        end=retraction.end,
        customer_ids=retraction.customer_ids,
        offer_ids=retraction.offer_ids,
        ids=retraction.recommendation_ids,
    )


def _note_reach(retraction: Retraction) -> None:
    """Notes if the filters could match decisions that have been pruned."""
    horizon, ids = retraction.model.pruned_before, retraction.recommendation_ids
    if horizon is None or (retraction.start and retraction.start >= horizon):
        return
    if ids is None or any(clock.was_made_before(id_, clock.to_micros(horizon)) for id_ in ids):
        retraction.pruned_before = horizon


def _decisions_named(model: AlgorithmModel, ids: list[str]) -> list[str]:
    """With a list's id replaced by its slots'. A mistyped id is refused, or it would go on counting."""
    possible = list(map(decision_ids, ids))
    stored = queries.read_decisions({id_ for each in possible for id_ in each})
    known = {decision.id for decision in stored if decision.model_id == model.pk}
    horizon = clock.to_micros(model.pruned_before) if model.pruned_before else None
    for index, each in enumerate(possible):
        if known.isdisjoint(each) and clock.was_made_before(each[0], horizon):
            known.add(each[0])  # it matches nothing, and the retraction says why
        elif known.isdisjoint(each):
            text = f"model {model.key} has no decision {ids[index]}."
            raise NotFound("unknown_recommendation", text, field=("recommendationIds", index))
    if len(known) > MAX_BULK_ITEMS:
        raise Invalid(
            f"name at most {MAX_BULK_ITEMS:,} decisions, counting each slot.", field="recommendationIds"
        )
    return [id_ for each in possible for id_ in each if id_ in known]


def _preview(retraction: Retraction, matching: QuerySet[Decision]) -> Retraction:
    groups = matching.values_list("arm__offer_id").annotate(
        Count("id"),
        pulls=Count("id", filter=COUNTED),
        total=Sum("reward", filter=COUNTED, default=0.0),
        awaiting=Count("id", filter=Q(settled=False) & SINCE_RESET & not_excluded()),
    )
    for offer_id, decisions, pulls, reward, awaiting in groups:
        retraction.awaiting += awaiting
        retraction.decisions += decisions
        retraction.removed[offer_id] = [pulls, reward]
    for arm in retraction.model.arms.all():
        pulls, reward = retraction.removed.get(arm.offer_id, (0, 0.0))
        retraction.arms[arm.offer_id] = {"before": _counts(arm, 0, 0), "after": _counts(arm, -pulls, -reward)}
    return retraction


def _counts(arm: Arm, pulls: int, reward: float) -> dict[str, Any]:
    pulls += arm.pulls
    return {"pulls": pulls, "totalReward": arm.total_reward + reward if pulls else 0.0}


def _finish(retraction: Retraction, deadline: float = math.inf) -> Retraction:
    """Works until nothing is left or the deadline is past. Any number of processes may do this at once."""
    while retraction.state in _UNFINISHED:
        # The search can be slow, so it runs outside the lock, and _advance checks that it still holds.
        ids = _remaining(retraction)
        for start in range(0, len(ids) or 1, BATCH):
            if not _advance(retraction, ids[start : start + BATCH]):
                break
            if time.monotonic() >= deadline:
                return retraction
    return retraction


def _remaining(retraction: Retraction) -> list[UUID]:
    if retraction.state == State.UNDOING:
        return list(retraction.covered.values_list("decision_id", flat=True)[:_LOOK_AHEAD])
    span = _matching(retraction).filter(id__gt=retraction.cursor or UUID(int=0))
    span = span.filter(id__lte=retraction.last_id or UUID(int=0))
    return list(span.order_by("id").values_list("id", flat=True)[:_LOOK_AHEAD])


@transaction.atomic
def _advance(retraction: Retraction, ids: list[UUID]) -> bool:
    """Applies or undoes one batch, or closes the retraction. False if another process got there first."""
    models = lock_models(ids=[retraction.model_id])
    if not models:
        raise unknown_model(retraction.model.key)
    writer = LedgerWriter(models)
    expected = (retraction.state, retraction.cursor)
    retraction.refresh_from_db(fields=[*_PROGRESS, "undone_at"])
    if (retraction.state, retraction.cursor) != expected:
        return False
    if not ids:
        _close(retraction)
    elif retraction.state == State.APPLYING:
        _cover(retraction, ids, writer)
    else:
        covered = retraction.covered.filter(decision_id__in=ids)
        decisions = queries.read_decisions([id_.hex for id_ in covered.values_list("decision_id", flat=True)])
        for decision in decisions:
            writer.open(decision)
            decision.retractions -= 1
        retraction.returned = (retraction.returned or 0) + sum(arm.pulls for arm in writer.save().values())
        note_repaired("undo-retraction", retraction.pk, decisions)
        covered.delete()
    retraction.save(update_fields=[*_PROGRESS, "touched_at"])
    return True


def _cover(retraction: Retraction, ids: list[UUID], writer: LedgerWriter) -> None:
    decisions = queries.read_decisions([id_.hex for id_ in ids])
    for decision in decisions:
        writer.open(decision)
        retraction.awaiting += not decision.settled and exclusion(decision, decision.arm_epoch) is None
        decision.retractions += 1
    offers = {decision.arm_id: decision.offer_id for decision in decisions}
    for arm_id, change in writer.save().items():
        pulls, reward = retraction.removed.get(offers[arm_id], (0, 0.0))
        retraction.removed[offers[arm_id]] = [pulls - change.pulls, reward - change.reward]
    sql.insert(
        RetractedDecision,
        ("retraction_id", "decision_id"),
        [(retraction.pk, decision.id) for decision in decisions],
    )
    note_repaired("retraction", retraction.pk, decisions)
    retraction.decisions += len(decisions)
    retraction.cursor = ids[-1]


def _close(retraction: Retraction) -> None:
    if retraction.state == State.UNDOING:
        retraction.state = State.UNDONE
        announce(retraction.model_id, "undo-retraction", retraction.pk)
        return
    retraction.state = State.APPLIED
    announce(retraction.model_id, "retraction", retraction.pk)
    for arm in Arm.objects.filter(model_id=retraction.model_id):
        pulls, reward = retraction.removed.get(arm.offer_id, (0, 0.0))
        retraction.arms[arm.offer_id] = {"before": _counts(arm, pulls, reward), "after": _counts(arm, 0, 0)}
