"""Taking decisions out of the counts, and putting them back."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Count, QuerySet, Sum

from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.catalog.repair_events import announce, note_repaired
from models_app.core import clock
from models_app.core.accounting import DecisionState, Rules, exclusion
from models_app.core.slots import decision_ids
from models_app.core.wording import counted, named
from models_app.db import sql
from models_app.errors import Conflict, Invalid, NotFound
from models_app.ledger import queries
from models_app.ledger.search import find_decisions
from models_app.models import AlgorithmModel, Arm, Decision, RetractedDecision, Retraction
from models_app.models.counting import SINCE_RESET, being_pulls, having_result, not_excluded
from models_app.repairs.runner import Gains, LongRepair, add_gains
from models_app.repairs.snapshots import take_snapshot
from models_app.schemas.repairs import Retract
from models_app.schemas.types import MAX_BULK_ITEMS

State = Retraction.State


def retract(*, model: AlgorithmModel, body: Retract, actor: str) -> Retraction:
    """Retracts the matching decisions made so far. With dryRun, the result is unsaved."""
    retraction = Retraction(
        model=model,
        start=body.start,
        end=body.end,
        customer_ids=body.customer_ids,
        browser_addresses=body.browser_addresses,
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
        repair = ApplyRetraction.start(model, retraction.pk)
    return _finish(repair)


def undo_retraction(*, model: AlgorithmModel, retraction_id: str, actor: str) -> Retraction:
    with transaction.atomic():
        model = lock(model)
        retraction = get_retraction(model, retraction_id)
        check_undoable(retraction)
        if retraction.state == State.APPLYING:  # stop it, and undo the part that was applied
            model.repair_runs.filter(action=ApplyRetraction.action, subject_id=retraction.pk).delete()
            announce(model.pk, ApplyRetraction.action, retraction.pk)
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
        repair = UndoRetraction.start(model, retraction.pk)
    return _finish(repair)


def check_undoable(retraction: Retraction) -> None:
    if retraction.state == State.UNDONE:
        when = f"{retraction.undone_at:%Y-%m-%d %H:%M:%S} UTC"
        raise Conflict("already_undone", f"Retraction {retraction.pk} has been undone already, at {when}.")
    if retraction.is_all_pruned:
        text = f"Retraction {retraction.pk} cannot be undone: all of its decisions have been pruned."
        raise Conflict("cannot_undo", text)


def get_retraction(model: AlgorithmModel, retraction_id: str) -> Retraction:
    valid = retraction_id.isdecimal() and len(retraction_id) < 19
    retraction = model.retractions.filter(pk=retraction_id).first() if valid else None
    if retraction is None:
        raise NotFound("unknown_retraction", f"Model {model.key} has no retraction {retraction_id[:40]!r}.")
    return retraction


def describe(retraction: Retraction) -> str:
    """A retraction's filters in words, for the audit log. It names no customer."""
    parts = ["decisions"]
    if retraction.start:
        parts.append(f"from {retraction.start:%Y-%m-%d %H:%M:%S} UTC")
    if retraction.end:
        parts.append(f"to {retraction.end:%Y-%m-%d %H:%M:%S} UTC")
    if retraction.customer_ids is not None:
        parts.append(f"of {counted(len(retraction.customer_ids), 'customer')}")
    if (addresses := retraction.browser_addresses) is not None:
        parts.append(f"from {len(addresses):,} browser address{'' if len(addresses) == 1 else 'es'}")
    if offers := retraction.offer_ids:
        parts.append(f"for {', '.join(map(named, offers)) if len(offers) <= 5 else f'{len(offers)} offers'}")
    if ids := retraction.recommendation_ids:
        parts.append(f"with the id {ids[0]}" if len(ids) == 1 else f"among {len(ids):,} recommendation ids")
    return " ".join(parts)


def _matching(retraction: Retraction) -> QuerySet[Decision]:
    return find_decisions(
        retraction.model,
        start=retraction.start,
        end=retraction.end,
        customer_ids=retraction.customer_ids,
        browser_addresses=retraction.browser_addresses,
        offer_ids=retraction.offer_ids,
        ids=retraction.recommendation_ids,
    )


def _note_reach(retraction: Retraction) -> None:
    """Sets the retraction's `pruned_before` if its filters could have matched pruned decisions."""
    horizon, ids = retraction.model.pruned_before, retraction.recommendation_ids
    if horizon is None or (retraction.start and retraction.start >= horizon):
        return
    if ids is None or any(clock.was_made_before(id_, clock.to_micros(horizon)) for id_ in ids):
        retraction.pruned_before = horizon


def _decisions_named(model: AlgorithmModel, ids: list[str]) -> list[str]:
    """The decisions that these recommendation ids name. A ranked list's id names all of its slots.

    An unknown id is refused, since after a typo the decision that was meant would go on counting.
    """
    possible = list(map(decision_ids, ids))
    stored = queries.read_decisions({id_ for each in possible for id_ in each})
    known = {decision.id for decision in stored if decision.model_id == model.pk}
    horizon = clock.to_micros(model.pruned_before) if model.pruned_before else None
    for index, each in enumerate(possible):
        if known.isdisjoint(each) and clock.was_made_before(each[0], horizon):
            known.add(each[0])  # probably pruned, which the reply's `outOfReach` explains
        elif known.isdisjoint(each):
            text = f"model {model.key} has no decision {ids[index]}."
            raise NotFound("unknown_recommendation", text, field=("recommendationIds", index))
    if len(known) > MAX_BULK_ITEMS:
        raise Invalid(
            f"name at most {MAX_BULK_ITEMS:,} decisions, counting each slot.", field="recommendationIds"
        )
    return [id_ for each in possible for id_ in each if id_ in known]


def _preview(retraction: Retraction, matching: QuerySet[Decision]) -> Retraction:
    pulls = being_pulls()
    groups = matching.values_list("arm__offer_id").annotate(
        Count("id"),
        pulls=Count("id", filter=pulls),
        total=Sum("reward", filter=pulls, default=0.0),
        awaiting=Count("id", filter=~having_result() & SINCE_RESET & not_excluded()),
    )
    for offer_id, decisions, count, reward, awaiting in groups:
        retraction.awaiting += awaiting
        retraction.decisions += decisions
        retraction.removed[offer_id] = [count, reward]
    for arm in retraction.model.arms.all():
        count, reward = retraction.removed.get(arm.offer_id, (0, 0.0))
        retraction.arms[arm.offer_id] = {"before": _counts(arm, 0, 0), "after": _counts(arm, -count, -reward)}
    return retraction


def _counts(arm: Arm, pulls: int, reward: float) -> dict[str, Any]:
    pulls += arm.pulls
    return {"pulls": pulls, "totalReward": arm.total_reward + reward if pulls else 0.0}


def _finish(repair: "_RetractionRun") -> Retraction:
    repair.finish()
    return repair.read()


class _RetractionRun(LongRepair):
    def read(self) -> Retraction:
        return get_retraction(self.run.model, str(self.run.subject_id))


class ApplyRetraction(_RetractionRun):
    action = "retraction"

    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        retraction = self.read()
        span = _matching(retraction).filter(id__gt=after, id__lte=retraction.last_id or after)
        return list(span.order_by("id").values_list("id", flat=True)[:limit])

    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        self._counting = sum(exclusion(each, each.arm_epoch) is None for each in decisions)
        for decision in decisions:
            decision.retractions += 1

    def record(self, decisions: list[DecisionState], gains: Gains) -> None:
        retraction = self.read()
        add_gains(retraction.removed, gains, -1)
        retraction.decisions += len(decisions)
        retraction.awaiting += self._counting + sum(pulls for pulls, _ in gains.values())
        retraction.save(update_fields=["removed", "decisions", "awaiting"])
        covered = [(retraction.pk, decision.id) for decision in decisions]
        sql.insert(RetractedDecision, ("retraction_id", "decision_id"), covered)
        note_repaired(self.action, retraction.pk, decisions)

    def close(self) -> bool:
        retraction = self.read()
        for arm in Arm.objects.filter(model_id=retraction.model_id):
            pulls, reward = retraction.removed.get(arm.offer_id, (0, 0.0))
            retraction.arms[arm.offer_id] = {
                "before": _counts(arm, pulls, reward),
                "after": _counts(arm, 0, 0),
            }
        retraction.state = State.APPLIED
        retraction.save(update_fields=["state", "arms"])
        announce(retraction.model_id, self.action, retraction.pk)
        return True


class UndoRetraction(_RetractionRun):
    action = "undo-retraction"

    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        covered = self.read().covered.filter(decision_id__gt=after).order_by("decision_id")
        return list(covered.values_list("decision_id", flat=True)[:limit])

    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        for decision in decisions:
            decision.retractions -= 1

    def record(self, decisions: list[DecisionState], gains: Gains) -> None:
        retraction = self.read()
        retraction.returned = (retraction.returned or 0) + sum(pulls for pulls, _ in gains.values())
        retraction.save(update_fields=["returned"])
        retraction.covered.filter(decision_id__in=[decision.id for decision in decisions]).delete()
        note_repaired(self.action, retraction.pk, decisions)

    def close(self) -> bool:
        Retraction.objects.filter(pk=self.read().pk).update(state=State.UNDONE)
        announce(self.run.model_id, self.action, self.run.subject_id)
        return True
