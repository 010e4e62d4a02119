"""Counts silence without writing to the decisions, and without the worker.

Most decisions never get an outcome, and each must become a pull when its wait is over. So score adds each
decision to a wait count, which is kept by arm and due time. An outcome, or a repair, takes it off again. An
arm's pulls are then its stored total plus the wait counts that are overdue, which any reader can add up.

Folding moves overdue counts into the stored totals. That changes no sum, and only keeps the table small.
"""

import os
import threading
import zlib
from collections import Counter
from collections.abc import Mapping

from django.db import transaction
from django.db.models import F, Q, Sum

from models_app.core import clock
from models_app.core.accounting import NO_WAIT, NO_WAIT_IMPRESSED
from models_app.db import sql
from models_app.db.batches import in_batches
from models_app.models import AlgorithmModel, Arm
from models_app.models.bandits import WaitCount

#: Writers that hold the model's lock all use shard 0. Scores hold no lock, so they spread over the other
#: shards by host and thread id, and seldom wait for each other's rows.
LOCKED_SHARD, _SCORE_SHARDS = 0, 1024
#: The worker normally folds. If a count has been overdue for this long, the next score folds it instead.
FOLD_BY_SCORE_AFTER = 15 * clock.SECOND

_KEY = ("model_id", "arm_id", "epoch", "due_at", "shard")
_ADD = sql.add_on_conflict(_KEY, ["decisions"])

#: A model's id, an arm's id, its epoch and a due time.
Bucket = tuple[int, int, int, int]


def score_shard() -> int:
    return 1 + (zlib.crc32(os.uname().nodename.encode()) + threading.get_native_id()) % _SCORE_SHARDS


def add_to_wait_counts(writes: sql.Writes, changes: Mapping[Bucket, int], shard: int) -> None:
    # Sorted, as in `fold_overdue`, so that two writers that share rows cannot deadlock.
    rows = [(*bucket, shard, change) for bucket, change in sorted(changes.items()) if change]
    writes.insert(WaitCount, (*_KEY, "decisions"), rows, _ADD)


def fold_overdue(model_id: int) -> None:
    """Moves overdue counts into the arms' stored pulls, and deletes the counts from before a reset.

    The caller holds the model's lock.
    """
    counts = WaitCount.objects.filter(model=model_id).select_for_update(of=["self"]).order_by(*_KEY)
    spent = counts.filter(Q(due_at__lte=clock.now()) | Q(epoch__lt=F("arm__epoch")))
    rows = list(spent.values_list("id", "arm_id", "epoch", "decisions"))
    totals: Counter[tuple[int, int]] = Counter()
    for _, arm_id, epoch, decisions in rows:
        totals[arm_id, epoch] += decisions
    writes, added = sql.Writes(), [(total, *arm) for arm, total in totals.items() if total]
    writes.update_each(Arm, "pulls = pulls + $bigint WHERE id = $bigint AND epoch = $bigint", added)
    writes.run()
    for ids in in_batches([row[0] for row in rows]):
        WaitCount.objects.filter(id__in=ids).delete()


@transaction.atomic
def fold_unless_locked(model_id: int) -> None:
    """Folds overdue counts if the model's lock is free. Score uses this, since it must not wait."""
    model = AlgorithmModel.objects.filter(pk=model_id).select_for_update(skip_locked=True, no_key=True)
    if list(model.values_list("id")):
        fold_overdue(model_id)


def count_without_a_wait(model: AlgorithmModel) -> dict[int, int]:
    """Counts each arm's unsettled decisions that have no due time, and so are waiting for an outcome.

    With `requireImpression`, decisions that have had no impression are left out.
    """
    last = NO_WAIT_IMPRESSED if model.settings.require_impression else NO_WAIT
    counts = model.wait_counts.filter(epoch=F("arm__epoch"), due_at__range=(NO_WAIT_IMPRESSED, last))
    return dict(counts.values_list("arm_id").annotate(Sum("decisions")))
