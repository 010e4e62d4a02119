"""Taking snapshots, and thinning old ones."""

from datetime import timedelta
from operator import attrgetter

from django.conf import settings
from django.db import transaction

from models_app.catalog.audit import audit
from models_app.catalog.corrections import read_corrections
from models_app.catalog.locks import lock
from models_app.core import ArmStats, clock
from models_app.db.batches import in_batches
from models_app.models import AlgorithmModel, Arm, Snapshot, SnapshotPart
from models_app.models.snapshots import ARMS_A_PART, MOST_AS_JSON, Contents, as_parts, as_saved

KEEP_ALL = timedelta(days=2)
KEEP_HOURLY = timedelta(days=30)
_ARMS_A_READ = 20 * ARMS_A_PART
#: A snapshot reads every arm. So for each this many retired ones, the next scheduled one comes a turn later.
_RETIRED_A_TURN = 1000


def take_snapshot(model: AlgorithmModel, reason: str) -> Snapshot:
    """Stores every arm's counts as they are now. Call it with the model locked."""
    snapshot, contents = _compose(model, reason)
    snapshot.store(contents, _newest(model))
    return snapshot


@transaction.atomic
def take_manual_snapshot(*, model: AlgorithmModel, actor: str) -> Snapshot:
    snapshot = take_snapshot(lock(model), "manual")
    audit(model, actor, "snapshot", f"Took snapshot {snapshot.pk}.", snapshot)
    return snapshot


def snapshot_if_changed(model: AlgorithmModel) -> int | None:
    """Takes a scheduled snapshot, if the counts have changed. If it is too soon for one, returns when."""
    last, turns = _newest(model), model.arms.filter(status="retired").count() // _RETIRED_A_TURN
    if last and turns:
        due_at = last.taken_at + timedelta(seconds=turns * settings.SNAPSHOT_SECONDS)
        if due_at > clock.utcnow():
            return clock.to_micros(due_at)
    # Compared twice, so that an unchanged model is not locked.
    if _differs(*_compose(model, Snapshot.SCHEDULED), last):
        with transaction.atomic():
            (snapshot, contents), last = _compose(lock(model), Snapshot.SCHEDULED), _newest(model)
            if _differs(snapshot, contents, last):
                snapshot.store(contents, last)
    return None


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


def _compose(model: AlgorithmModel, reason: str) -> tuple[Snapshot, Contents]:
    """Reads the arms in batches, so that memory does not grow with their number."""
    arms, pulls = list(Arm.objects.filter(model=model)[:_ARMS_A_READ]), model.excess_pulls
    contents: Contents
    if len(arms) <= MOST_AS_JSON:
        contents, pulls = as_saved(arms, read_corrections(arms)), pulls + sum(arm.pulls for arm in arms)
    else:
        contents = []
        while arms:
            contents += as_parts(arms, read_corrections(arms))
            pulls += sum(arm.pulls for arm in arms)
            arms = list(Arm.objects.filter(model=model, id__gt=arms[-1].pk)[:_ARMS_A_READ])
    # Exploration goes by the total alone, so no arm is passed.
    epsilon = float(model.policy.exploration(ArmStats([], [], total_pulls=pulls)))
    state = {"epsilon": epsilon, "total_pulls": pulls, "opening_is_uneven": model.opening_is_uneven}
    return Snapshot(model=model, reason=reason, **state), contents


def _differs(snapshot: Snapshot, contents: Contents, last: Snapshot | None) -> bool:
    if last is None or not contents:
        return bool(contents)
    state = attrgetter("epsilon", "total_pulls", "opening_is_uneven")
    return state(last) != state(snapshot) or not last.holds(contents)
