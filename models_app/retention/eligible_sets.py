"""Deletes the eligible sets that no decision names any more.

Decisions have no index on their set, and it would slow score to update a set at each use. So pruning reads
each decision once, and stores the time of use in its set's `used_at`. A set is deleted when that time is
before the oldest stored decision.
"""

from django.db import connection, transaction
from django.db.models import Q

from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.db.batches import SIZE
from models_app.learning.period_queries import first_id_at
from models_app.learning.sealing import Seal
from models_app.models import AlgorithmModel, EligibleSet, Pruning

#: A model with no more sets than this keeps them, which saves reading its ledger.
FEW = 10
_DECISIONS_A_READ = 10 * SIZE


def prune_sets(model: AlgorithmModel) -> bool:
    """Reads one batch of decisions, or deletes one batch of sets. Returns whether more may be left."""
    unused = model.eligible_sets.filter(Q(used_at=None) | Q(used_at__lt=Seal.of(model).time))
    if not (unused.exists() and model.eligible_sets.all()[FEW:].exists()):
        return False
    pruning = Pruning.objects.filter(model=model)
    started = min(pruning.values_list("sets_read_through", flat=True).first() or 0, clock.now())
    ids = model.decisions.filter(id__gte=first_id_at(started)).order_by("id").values_list("id", flat=True)
    ends = [clock.instant_of(id_.hex) + 1 for id_ in ids[_DECISIONS_A_READ : _DECISIONS_A_READ + 1]]
    through = ends[0] if ends else max(started, clock.now() - clock.IN_FLIGHT)
    with transaction.atomic():
        lock_models(ids=[model.pk])
        _note_use(model, started, ends[0] if ends else None)
        pruning.update(sets_read_through=through)
    return bool(ends) or _delete_unused(model, through)


def _note_use(model: AlgorithmModel, start: int, stop: int | None) -> None:
    decisions = model.decisions.filter(id__gte=first_id_at(start))
    decisions = decisions if stop is None else decisions.filter(id__lt=first_id_at(stop))
    if newest := decisions.order_by("-id").values_list("id", flat=True).first():
        at = clock.instant_of(newest.hex)
        sets = EligibleSet.objects.filter(id__in=decisions.values("eligible_set_id"))
        sets.exclude(used_at__gte=at).update(used_at=at)


def _delete_unused(model: AlgorithmModel, read_through: int) -> bool:
    # A set that still has no `used_at` was named only by decisions that were pruned before we read them.
    unmarked = list(model.eligible_sets.filter(used_at=None).values_list("id", flat=True)[:SIZE])
    EligibleSet.objects.filter(id__in=unmarked, used_at=None).update(
        used_at=Seal.of(model).pruning.cursor - 1
    )
    unused = model.eligible_sets.filter(used_at__lt=Seal.of(model).time)
    if not (ids := list(unused.values_list("id", flat=True)[:SIZE])):
        return len(unmarked) == SIZE
    with transaction.atomic():
        lock_models(ids=[model.pk])
        _hold_off_scores()
        _note_use(model, read_through, None)
        unused.filter(id__in=ids).delete()
    return SIZE in (len(ids), len(unmarked))


def _hold_off_scores() -> None:
    """Waits for scores in flight, which may name a set that is about to be deleted.

    A score that finds its set already stored locks no row, so this has to lock the whole table.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = '200ms'")
            cursor.execute(f"LOCK {EligibleSet._meta.db_table} IN SHARE ROW EXCLUSIVE MODE")
