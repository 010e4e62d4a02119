"""Reads stored periods."""

from uuid import UUID

from django.db.models import Q, QuerySet

from models_app.core import clock
from models_app.db import sql
from models_app.models import AlgorithmModel, Level, Period

_HISTORY = 14 * Level.DAY.span
# It runs for every period that is rebuilt, and the ORM would cost more than the database does.
_NEXT_FIRST_ID = f"""SELECT HEX(first_id) FROM models_app_period WHERE model_id = $bigint
    AND level = {Level.DECISIONS:d} AND first_id > $uuid AND first_id < $uuid ORDER BY first_id LIMIT 1"""


def first_id_at(micros: int) -> UUID:
    """The lowest id that a decision made at this time could have. Ids sort by time."""
    return UUID(clock.lowest_id(micros))


def filled_periods(model: AlgorithmModel, level: int) -> QuerySet[Period]:
    """A level's periods that hold decisions, in order."""
    return Period.objects.filter(model=model, level=level, opened__isnull=False).order_by("first_id")


def next_boundary(model: AlgorithmModel, id_: UUID) -> UUID:
    """The id at which the finest period that holds `id_` ends: the next period's first, or the hour's end."""
    hour_end = first_id_at(Level.HOUR.floor(clock.instant_of(id_.hex)) + Level.HOUR.span)
    found = sql.select(_NEXT_FIRST_ID, model.pk, id_.hex, hour_end.hex)
    return UUID(found[0][0]) if found else hour_end


def periods_since(model: AlgorithmModel, time: int) -> QuerySet[Period]:
    """The fewest periods that cover the decisions from `time` on, without the one that `time` falls in."""
    wanted = Q()
    for level in map(Level, range(Level.EVERYTHING)):
        above = Level(level + 1)
        stop = above.floor(time - 1) + above.span
        wanted |= Q(level=level, first_id__gte=first_id_at(time), first_id__lt=first_id_at(stop))
        time = stop
    return model.periods.filter(wanted, opened__isnull=False)


def recent_periods(model: AlgorithmModel, arm_count: int) -> list[Period]:
    """Periods that cover the model's last two weeks of traffic without overlap. The newer are shorter."""
    depth = min(max(30_000 // max(arm_count, 1), 3), 30)
    cover: list[Period] = []
    stop = None
    for level in map(Level, range(Level.DAY + 1)):
        periods = filled_periods(model, level).only("start", "opened", "end", "summary")
        if stop is not None:
            periods = periods.filter(first_id__lt=first_id_at(stop))
        starts = list(periods.reverse().values_list("start", flat=True)[:depth])
        if not starts:
            break
        stop = starts[0] - _HISTORY if level == Level.DAY else Level(level + 1).floor(starts[-1])
        cover = [*periods.filter(first_id__gte=first_id_at(stop)), *cover]
    return [period for period in cover if period.end > cover[-1].start - _HISTORY]
