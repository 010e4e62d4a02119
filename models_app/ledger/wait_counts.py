"""Counts silence without writing to the decisions, and without the worker.

Most decisions never get an outcome, and each must become a pull when its wait is over. So score adds each
decision to a wait count, which is kept by arm and due time. An outcome, or a repair, takes it off again. An
arm's pulls are then its stored total plus the wait counts that are overdue, which any reader can add up.

Folding moves overdue counts into the stored totals. That changes no sum, and only keeps the table small.
"""

import os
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

#: Writers that hold the model's lock share one shard. Scores hold no lock, so each process has another.
LOCKED_SHARD, _SCORE_SHARDS = 0, 16
#: Score folds counts that have been overdue for this long, which happens only if the worker is away.
FOLD_BY_SCORE_AFTER = 15 * clock.SECOND

_KEY = ("model_id", "arm_id", "epoch", "due_at", "shard")
_ADD = f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET decisions = t.decisions + excluded.decisions"

#: A model's id, an arm's id, its epoch and a due time.
Bucket = tuple[int, int, int, int]


def score_shard() -> int:
    return 1 + os.getpid() % _SCORE_SHARDS


def add_to_wait_counts(writes: sql.Writes, changes: Mapping[Bucket, int], shard: int) -> None:
    # Sorted, as in `fold_overdue`, so that two writers that share rows cannot deadlock.
    rows = [(*bucket, shard, change) for bucket, change in sorted(changes.items()) if change]
    writes.insert(WaitCount, (*_KEY, "decisions"), rows, _ADD)


def fold_overdue(model_id: int) -> None:
    """Call it with the model locked. It also deletes the counts of epochs that a reset has ended."""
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
    """For a score, which must not wait for the model's lock."""
    model = AlgorithmModel.objects.filter(pk=model_id).select_for_update(skip_locked=True, no_key=True)
    if list(model.values_list("id")):
        fold_overdue(model_id)


def count_without_a_wait(model: AlgorithmModel) -> dict[int, int]:
    """By arm id, the decisions that only an outcome can make pulls, unless they still need an impression."""
    last = NO_WAIT_IMPRESSED if model.settings.require_impression else NO_WAIT
    counts = model.wait_counts.filter(epoch=F("arm__epoch"), due_at__range=(NO_WAIT_IMPRESSED, last))
    return dict(counts.values_list("arm_id").annotate(Sum("decisions")))
