"""Taking snapshots, and thinning old ones."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction

from models_app.catalog.arm_queries import arm_stats, total_pulls
from models_app.catalog.audit import audit
from models_app.catalog.locks import ShortWait, lock
from models_app.core import clock
from models_app.db.batches import SIZE
from models_app.errors import NotFound
from models_app.models import AlgorithmModel, Arm, Snapshot, SnapshotPart
from models_app.models.snapshots import SavedArms, as_saved

KEEP_ALL = timedelta(days=2)
KEEP_HOURLY = timedelta(days=30)
_short_wait = ShortWait()


def take_snapshot(model: AlgorithmModel, reason: str) -> Snapshot:
    """Call it with the model locked."""
    snapshot, arms = _compose(model, reason)
    snapshot.store(arms, _newest(model))
    return snapshot


@transaction.atomic
def take_manual_snapshot(*, model: AlgorithmModel, actor: str) -> Snapshot:
    snapshot = take_snapshot(lock(model), "manual")
    audit(model, actor, "snapshot", f"Took snapshot {snapshot.pk}.", snapshot)
    return snapshot


def snapshot_changed_models() -> None:
    """Snapshots each model that differs from its last one. The slot lets any number of workers make one."""
    period = round(settings.SNAPSHOT_SECONDS * 1000)
    slot = clock.now() // 1000 // period * period
    for model in AlgorithmModel.objects.all():
        # Looked at again under the lock, which an unchanged model is spared.
        if _has_changed(model):
            with _short_wait.or_skip(), suppress(NotFound), transaction.atomic():
                _take_scheduled(lock(model), slot)


def _has_changed(model: AlgorithmModel) -> bool:
    return _differs(*_compose(model, Snapshot.SCHEDULED), _newest(model))


def _take_scheduled(model: AlgorithmModel, slot: int) -> None:
    if not model.snapshots.filter(slot=slot).exists():
        (snapshot, arms), last = _compose(model, Snapshot.SCHEDULED), _newest(model)
        if _differs(snapshot, arms, last):
            snapshot.slot = slot
            snapshot.store(arms, last)


def thin_snapshots() -> None:
    """Of scheduled snapshots past KEEP_ALL, keeps each hour's last, and past KEEP_HOURLY each day's last."""
    now = clock.utcnow()
    old = Snapshot.objects.filter(reason=Snapshot.SCHEDULED, taken_at__lt=now - KEEP_ALL)
    kept, surplus = set(), defaultdict(list)
    for id_, model_id, taken_at in old.order_by("-taken_at", "-id").values_list("id", "model_id", "taken_at"):
        bucket = (model_id, taken_at.date(), taken_at.hour if taken_at >= now - KEEP_HOURLY else None)
        if bucket in kept:
            surplus[model_id].append(id_)
        kept.add(bucket)
    for model_id, ids in surplus.items():
        for batch in _batches(ids):
            Snapshot.objects.filter(id__in=batch).only("id").delete()
        _delete_unused_parts(model_id)


def _delete_unused_parts(model_id: int) -> None:
    """No lock is needed: a snapshot being taken shares only with the newest, which is never thinned."""
    unused = set(SnapshotPart.objects.filter(model=model_id).values_list("id", flat=True))
    if unused:
        for snapshot in Snapshot.objects.filter(model=model_id).only("stored").iterator(chunk_size=50):
            unused.difference_update(snapshot.part_ids)
        for batch in _batches(sorted(unused)):
            SnapshotPart.objects.filter(id__in=batch).delete()


def _batches(ids: list[int]) -> Iterator[list[int]]:
    return (ids[start : start + SIZE] for start in range(0, len(ids), SIZE))


def _newest(model: AlgorithmModel) -> Snapshot | None:
    return model.snapshots.order_by("-taken_at", "-id").first()


def _compose(model: AlgorithmModel, reason: str) -> tuple[Snapshot, list[Arm]]:
    arms = list(Arm.objects.filter(model=model))
    epsilon = float(model.policy.exploration(arm_stats(arms, model.excess_pulls)))
    pulls = total_pulls(arms, model.excess_pulls)
    return Snapshot(model=model, reason=reason, epsilon=epsilon, total_pulls=pulls), arms


def _differs(snapshot: Snapshot, arms: list[Arm], last: Snapshot | None) -> bool:
    if last is None or not arms:
        return bool(arms)
    same_totals = (last.epsilon, last.total_pulls) == (snapshot.epsilon, snapshot.total_pulls)
    return not same_totals or _counts(last.arms) != _counts(as_saved(arms))


def _counts(arms: SavedArms) -> dict[str, tuple[Any, ...]]:
    # PostgreSQL returns a large float in JSON as the integer with the same digits, so compare as floats.
    return {offer: (arm["pulls"], float(arm["totalReward"]), arm["prior"]) for offer, arm in arms.items()}
