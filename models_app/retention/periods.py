"""Seals the periods whose decisions have all been pruned, and thins out the finest of those."""

from uuid import UUID

from models_app.core import clock
from models_app.db.batches import SIZE, delete_in_batches
from models_app.health.lease import Lease
from models_app.health.period_queries import filled_periods, first_id_at
from models_app.health.periods import update_periods
from models_app.health.sealing import Seal
from models_app.health.standings import read_standings
from models_app.health.timeseries import MOST_PERIODS
from models_app.models import AlgorithmModel, Level, Pruning
from models_app.models.pruning import THINNED
from models_app.retention.decisions import first_live_id

#: Of each level, the newest stay: more than a chart or a fit reads.
KEPT = MOST_PERIODS + 1
_PATIENCE = 0.5  # seconds


def begin_pruning(model: AlgorithmModel) -> None:
    """Under the lease, so that whoever builds periods knows whether to look for remnants."""
    if not Pruning.objects.filter(model=model).exists():
        with Lease.held(model, _PATIENCE) as lease, lease.write():
            Pruning.objects.get_or_create(model=model)


def seal_periods(model: AlgorithmModel, cutoff: int, deadline: float) -> None:
    if not model.remnants.exists():
        return
    if _sealable(model, first_id_at(cutoff)) > Seal.of(model).below:
        with Lease.held(model, _PATIENCE) as lease:
            # Read again, since the periods become final as they are built now.
            for arms in read_standings(list(AlgorithmModel.objects.filter(pk=model.pk))):
                update_periods(lease, arms, deadline)
            with lease.write():
                seal = Seal.of(model)
                fresh_below = first_id_at(min(cutoff, lease.read().read_through))
                below = max(seal.below, _sealable(model, min([fresh_below, *_first_stale(model)])))
                Pruning.objects.filter(model=model).update(
                    sealed_below=below, thinned_before=_thinnable(model, seal, below)
                )


def drop_remnants(model: AlgorithmModel) -> None:
    delete_in_batches(model.remnants.filter(last_id__lt=Seal.of(model).below))


def thin_periods(model: AlgorithmModel) -> bool:
    """Deletes one batch. Returns whether more may be left."""
    for level, before in enumerate(Seal.of(model).pruning.thinned_before):
        thinned = model.periods.filter(level=level, first_id__lt=first_id_at(before))
        if before and (ids := list(thinned.values_list("id", flat=True)[: SIZE // 5])):
            model.periods.filter(id__in=ids).delete()
            return True
    return False


def _first_stale(model: AlgorithmModel) -> list[UUID]:
    second = model.stale_seconds.order_by("second").values_list("second", flat=True)[:1]
    periods = model.periods.filter(level=Level.DECISIONS, stale_since__isnull=False).order_by("first_id")
    return [
        *(first_id_at(each * clock.SECOND) for each in second),
        *periods.values_list("first_id", flat=True)[:1],
    ]


def _sealable(model: AlgorithmModel, limit: UUID) -> UUID:
    """The last boundary between periods, up to this id, before which every decision has been pruned."""
    newest = model.remnants.order_by("-last_id").values_list("opened", flat=True).first()
    if newest is None:
        return UUID(int=0)
    # No further than there were decisions, or a clock that jumped ahead would seal the future.
    limit = min(limit, first_id_at(Level.HOUR.floor(clock.to_micros(newest)) + Level.HOUR.span))
    limit = min(limit, UUID(first_live_id(model) or limit.hex))
    starts = model.periods.filter(level=Level.DECISIONS, first_id__lte=limit).order_by("-first_id")
    hour = first_id_at(Level.HOUR.floor(clock.instant_of(limit.hex)))
    return max([hour, *starts.values_list("first_id", flat=True)[:1]])


def _thinnable(model: AlgorithmModel, seal: Seal, below: UUID) -> list[int]:
    """For each level, the time before which up-to-date periods above it say all that is still read."""
    stale = model.periods.filter(level__lte=Level.HOUR, stale_since__isnull=False).order_by("start")
    limit = min([clock.instant_of(below.hex), *stale.values_list("start", flat=True)[:1]])
    times = []
    for level in THINNED:
        oldest_kept = filled_periods(model, level).reverse().values_list("start", flat=True)[KEPT - 1 : KEPT]
        limit = max(
            seal.pruning.thinned(level), Level(level + 1).floor(min(limit, next(iter(oldest_kept), 0)))
        )
        times.append(limit)
    return times
