"""Taking snapshots, and thinning old ones."""

from datetime import timedelta
from typing import Any

from django.db import transaction

from models_app.catalog.arm_queries import read_waiting, stats_of, total_pulls
from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.core import clock
from models_app.db.batches import in_batches
from models_app.models import AlgorithmModel, Arm, Snapshot, SnapshotPart
from models_app.models.snapshots import SavedArms, as_saved

KEEP_ALL = timedelta(days=2)
KEEP_HOURLY = timedelta(days=30)


def take_snapshot(model: AlgorithmModel, reason: str) -> Snapshot:
    """Stores every arm's counts as they are now. Call it with the model locked."""
    snapshot, arms = _compose(model, reason)
    snapshot.store(arms, read_waiting(arms), _newest(model))
    return snapshot


@transaction.atomic
def take_manual_snapshot(*, model: AlgorithmModel, actor: str) -> Snapshot:
    snapshot = take_snapshot(lock(model), "manual")
    audit(model, actor, "snapshot", f"Took snapshot {snapshot.pk}.", snapshot)
    return snapshot


def snapshot_if_changed(model: AlgorithmModel) -> None:
    """Takes a scheduled snapshot, unless the model's counts are those of its last one."""
    # Compared twice, so that an unchanged model is not locked.
    if _differs(*_compose(model, Snapshot.SCHEDULED), _newest(model)):
        with transaction.atomic():
            (snapshot, arms), last = _compose(lock(model), Snapshot.SCHEDULED), _newest(model)
            if _differs(snapshot, arms, last):
                snapshot.store(arms, read_waiting(arms), last)


def thin_snapshots(model: AlgorithmModel) -> None:
    """Of scheduled snapshots past KEEP_ALL, keeps each hour's last, and past KEEP_HOURLY each day's last."""
    now = clock.utcnow()
    old = model.snapshots.filter(reason=Snapshot.SCHEDULED, taken_at__lt=now - KEEP_ALL)
    kept, surplus = set(), []
    for id_, taken_at in old.order_by("-taken_at", "-id").values_list("id", "taken_at"):
        bucket = (taken_at.date(), taken_at.hour if taken_at >= now - KEEP_HOURLY else None)
        if bucket in kept:
            surplus.append(id_)
        kept.add(bucket)
    for batch in in_batches(surplus):
        Snapshot.objects.filter(id__in=batch).only("id").delete()
    if surplus:
        _delete_unused_parts(model.pk)


def _delete_unused_parts(model_id: int) -> None:
    """Deletes the stored blocks of arms that no snapshot refers to any more.

    It needs no lock: a new snapshot reuses only the newest one's parts, and the newest is never thinned.
    """
    unused = set(SnapshotPart.objects.filter(model=model_id).values_list("id", flat=True))
    if unused:
        for snapshot in Snapshot.objects.filter(model=model_id).only("stored").iterator(chunk_size=50):
            unused.difference_update(snapshot.part_ids)
        for batch in in_batches(sorted(unused)):
            SnapshotPart.objects.filter(id__in=batch).delete()


def _newest(model: AlgorithmModel) -> Snapshot | None:
    return model.snapshots.order_by("-taken_at", "-id").first()


def _compose(model: AlgorithmModel, reason: str) -> tuple[Snapshot, list[Arm]]:
    arms = list(Arm.objects.filter(model=model))
    epsilon = float(model.policy.exploration(stats_of(arms, model.excess_pulls)))
    pulls = total_pulls(arms, model.excess_pulls)
    return Snapshot(model=model, reason=reason, epsilon=epsilon, total_pulls=pulls), arms


def _differs(snapshot: Snapshot, arms: list[Arm], last: Snapshot | None) -> bool:
    if last is None or not arms:
        return bool(arms)
    same_totals = (last.epsilon, last.total_pulls) == (snapshot.epsilon, snapshot.total_pulls)
    return not same_totals or _counts(last.arms) != _counts(as_saved(arms, read_waiting(arms)))


def _counts(arms: SavedArms) -> dict[str, tuple[Any, ...]]:
    # PostgreSQL returns a large float in JSON as the integer with the same digits, so compare as floats.
    return {
        offer: (arm["pulls"], arm.get("waiting"), float(arm["totalReward"]), arm["prior"])
        for offer, arm in arms.items()
    }
