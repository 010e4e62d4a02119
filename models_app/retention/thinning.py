"""Deletes old sealed periods that are shorter than an hour, once the longer periods hold their sums."""

from models_app.db.batches import SIZE
from models_app.health.timeseries import MOST_PERIODS
from models_app.learning.lease import Lease
from models_app.learning.period_queries import filled_periods, first_id_at
from models_app.learning.sealing import Seal
from models_app.models import AlgorithmModel, Level, Pruning
from models_app.models.pruning import THINNED

#: Each level keeps this many of its newest periods, which is more than a chart or a fit reads.
KEPT = MOST_PERIODS + 1


def thin_periods(lease: Lease) -> bool:
    """Deletes one batch. Returns whether more may be left."""
    model, seal = lease.model, Seal.of(lease.model)
    if (times := _thinnable(model, seal)) != seal.pruning.thinned_before:
        with lease.write():
            Pruning.objects.filter(model=model).update(thinned_before=times)
    for level, before in enumerate(times):
        thinned = model.periods.filter(level=level, first_id__lt=first_id_at(before))
        if before and (ids := list(thinned.values_list("id", flat=True)[: SIZE // 5])):
            model.periods.filter(id__in=ids).delete()
            return True
    return False


def _thinnable(model: AlgorithmModel, seal: Seal) -> list[int]:
    """For each thinned level, the time before which its periods are sealed, rolled up and not the newest."""
    stale = model.periods.filter(level__lte=Level.HOUR, stale_since__isnull=False).order_by("start")
    limit = min([seal.time, *stale.values_list("start", flat=True)[:1]])
    times = []
    for level in THINNED:
        oldest_kept = filled_periods(model, level).reverse().values_list("start", flat=True)[KEPT - 1 : KEPT]
        limit = max(
            seal.pruning.thinned(level), Level(level + 1).floor(min(limit, next(iter(oldest_kept), 0)))
        )
        times.append(limit)
    return times
