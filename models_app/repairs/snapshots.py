"""Taking snapshots, and thinning old ones."""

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
from models_app.models import AlgorithmModel, Arm, Snapshot

KEEP_ALL = timedelta(days=2)
KEEP_HOURLY = timedelta(days=30)
_short_wait = ShortWait()


def take_snapshot(model: AlgorithmModel, reason: str) -> Snapshot:
    """Call it with the model locked."""
    snapshot = _compose(model, reason)
    snapshot.save()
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
        if _if_changed(model):
            with _short_wait.or_skip(), suppress(NotFound), transaction.atomic():
                if snapshot := _if_changed(lock(model)):
                    snapshot.slot = slot
                    Snapshot.objects.bulk_create([snapshot], ignore_conflicts=True)


def _if_changed(model: AlgorithmModel) -> Snapshot | None:
    last, snapshot = model.snapshots.order_by("-taken_at").first(), _compose(model, Snapshot.SCHEDULED)
    return snapshot if snapshot.arms and (last is None or _content(last) != _content(snapshot)) else None


def thin_snapshots() -> None:
    """Of scheduled snapshots past KEEP_ALL, keeps each hour's last, and past KEEP_HOURLY each day's last."""
    now = clock.utcnow()
    old = Snapshot.objects.filter(reason=Snapshot.SCHEDULED, taken_at__lt=now - KEEP_ALL)
    kept, surplus = set(), []
    for id_, model_id, taken_at in old.order_by("-taken_at").values_list("id", "model_id", "taken_at"):
        bucket = (model_id, taken_at.date(), taken_at.hour if taken_at >= now - KEEP_HOURLY else None)
        if bucket in kept:
            surplus.append(id_)
        kept.add(bucket)
    for start in range(0, len(surplus), SIZE):
        Snapshot.objects.filter(id__in=surplus[start : start + SIZE]).only("id").delete()


def _compose(model: AlgorithmModel, reason: str) -> Snapshot:
    arms = list(Arm.objects.filter(model=model))
    return Snapshot(
        model=model,
        reason=reason,
        epsilon=float(model.policy.exploration(arm_stats(arms, model.excess_pulls))),
        total_pulls=total_pulls(arms, model.excess_pulls),
        arms={
            arm.offer_id: {
                "pulls": arm.pulls,
                "totalReward": arm.total_reward,
                "totalSquaredReward": arm.known_squares,
                "prior": arm.prior,
            }
            for arm in arms
        },
    )


def _content(snapshot: Snapshot) -> tuple[Any, ...]:
    # PostgreSQL returns a large float in JSON as the integer with the same digits, so compare as floats.
    arms = {
        offer_id: (arm["pulls"], float(arm["totalReward"]), arm["prior"])
        for offer_id, arm in snapshot.arms.items()
    }
    return snapshot.epsilon, snapshot.total_pulls, arms
