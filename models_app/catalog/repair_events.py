"""Puts repairs in the feed. Call the writers with the model locked, in the repair's own transaction."""

from collections.abc import Collection, Iterable, Mapping

from typing_extensions import TypedDict

from models_app.catalog.feed_writers import current_writer, remember_writers
from models_app.core import clock
from models_app.core.accounting import DecisionState, exclusion
from models_app.models import AlgorithmModel, Arm, FeedEntry, RepairedBatch, RepairEvent

DELETE, COUNT_SILENCE = "delete", "count-silence"


class CountingState(TypedDict):
    """All that decides whether a decision counts, and for how much."""

    reward: float
    settled: bool
    dueAt: str | None
    excluded: str | None
    reset: bool | None
    epoch: int | None


class RepairedArm(TypedDict):
    offerId: str
    epoch: int
    restoredFromEpoch: int | None
    openingPulls: int
    openingReward: float


class RepairedDecision(TypedDict):
    recommendationId: str
    state: CountingState
    removedInteractionIds: list[str]


def counting_state(decision: DecisionState) -> CountingState:
    """A decision's state for the feed. `reset` is separate from `excluded`, as it is undone arm by arm."""
    return {
        "reward": decision.reward,
        "settled": bool(decision.settled),
        "dueAt": None if decision.due_at is None else clock.iso_micros(decision.due_at),
        "excluded": exclusion(decision, decision.epoch),
        "reset": decision.epoch != decision.arm_epoch,
        "epoch": decision.epoch,
    }


def repaired_arm(arm: Arm, restored_from_epoch: int | None = None) -> RepairedArm:
    return {
        "offerId": arm.offer_id,
        "epoch": arm.epoch,
        "restoredFromEpoch": restored_from_epoch,
        "openingPulls": arm.opening_pulls,
        "openingReward": arm.opening_reward,
    }


def note_repaired(
    action: str,
    subject_id: int | None,
    decisions: Collection[DecisionState],
    removed: Mapping[str, list[str]] | None = None,
) -> None:
    """Stores the decisions that one batch of a repair changed, for the event that `announce` adds later.

    `removed` maps decision ids to the ids of their deleted outcomes.
    """
    documents: list[RepairedDecision] = [
        {
            "recommendationId": decision.id,
            "state": counting_state(decision),
            "removedInteractionIds": (removed or {}).get(decision.id, []),
        }
        for decision in decisions
    ]
    if documents:
        model_id = next(iter(decisions)).model_id
        RepairedBatch.objects.create(
            model_id=model_id, action=action, subject_id=subject_id, size=len(documents), decisions=documents
        )


def announce(
    model_id: int, action: str, subject_id: int | None = None, arms: Iterable[RepairedArm] = ()
) -> RepairEvent:
    """Adds a finished repair's event to the feed, and attaches the batches that `note_repaired` stored."""
    ((at, id_),) = clock.stamps(1)
    uid, key = AlgorithmModel.objects.values_list("uid", "key").get(pk=model_id)
    batches = RepairedBatch.objects.filter(model=model_id, event=None, action=action, subject_id=subject_id)
    entry = FeedEntry.objects.create(
        model_id=model_id, writer=current_writer(), kind=FeedEntry.Kind.REPAIR, at=at, ids=bytes.fromhex(id_)
    )
    event = RepairEvent.objects.create(
        id=id_,
        entry_id=entry.pk,
        model_id=model_id,
        model_uid=uid,
        model_key=key,
        action=action,
        subject_id=subject_id,
        arms=list(arms),
        decisions=sum(batches.values_list("size", flat=True)),
    )
    batches.update(event=event)
    return event


def announce_if_noted(model_id: int, action: str) -> None:
    """Announces a repair only if it changed a decision, in this run or in an interrupted one."""
    if RepairedBatch.objects.filter(model=model_id, event=None, action=action).exists():
        announce(model_id, action)


def announce_deletion(model_id: int) -> RepairEvent:
    """Adds the feed event for a model's deletion, unless the model's newest entry is already that event.

    The entries before it may then be deleted.
    """
    entries = FeedEntry.objects.filter(model=model_id)
    remember_writers(entries)
    newest = entries.order_by("-id").values_list("id", flat=True).first()
    event = RepairEvent.objects.filter(model=model_id, action=DELETE, entry_id=newest or 0).first()
    return event or announce(model_id, DELETE)
