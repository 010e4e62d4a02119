"""Chooses the decisions to prune next: whole periods, since a period cannot be rebuilt from a part.

Under light traffic a period lasts an hour, which is too long to wait if the retention is short. Such a period
is split in two, and so is one whose end would cut through a ranked list.
"""

from uuid import UUID

from django.db.models import QuerySet

from models_app.core import clock
from models_app.core.slots import MAX_SLOTS
from models_app.learning.period_queries import first_id_at, next_boundary
from models_app.models import AlgorithmModel, Decision, Level, Pruning

#: About how many rows one transaction prunes. It then holds the model's lock as long as a bulk call does.
BATCH = 1000
#: A batch goes on to the end of its last period, which once built has at most 4,000 decisions.
_LARGEST_BATCH = BATCH + 4000


def _longest_delay(retention: int) -> int:
    """How long a decision may outstay its retention while it waits for the rest of its period."""
    return min(retention // 10 + 20 * clock.SECOND, 59 * 60 * clock.SECOND)


def stored_ids(model: AlgorithmModel) -> "QuerySet[Decision, UUID]":
    """The ids of a model's decisions, oldest first."""
    cursor = Pruning.objects.filter(model=model).values_list("cursor", flat=True).first() or 0
    return model.decisions.filter(id__gte=first_id_at(cursor)).order_by("id").values_list("id", flat=True)


def oldest_ready_at(model: AlgorithmModel, retention: int) -> int | None:
    """How far the cutoff (now minus the retention) must get to prune the oldest decision, if there is one."""
    ids = stored_ids(model)
    if (oldest := ids.first()) is None:
        return None
    return min(_period_end(model, ids, oldest), clock.instant_of(oldest.hex) + _longest_delay(retention))


def next_edge(model: AlgorithmModel, retention: int, cutoff: int) -> int | None:
    """The next batch is all decisions made before the time that this returns. None if no batch is ready."""
    ready_at = oldest_ready_at(model, retention)
    if ready_at is None or ready_at > cutoff:
        return None
    ids = stored_ids(model)
    old = list(ids.filter(id__lt=first_id_at(cutoff))[:BATCH])
    edge = _period_end(model, ids, old[-1])
    if edge > cutoff:  # the last period has younger decisions too: leave it, or split it if it is alone
        starts = model.periods.filter(level=Level.DECISIONS, first_id__gt=old[0], first_id__lte=old[-1])
        edge = starts.order_by("-first_id").values_list("start", flat=True).first() or cutoff
    # After a backlog, a period that has not been built yet can hold a whole hour.
    for beyond in ids.filter(id__lt=first_id_at(edge))[_LARGEST_BATCH : _LARGEST_BATCH + 1]:
        edge = clock.instant_of(beyond.hex)
    return _past_lists(model, max(edge, clock.instant_of(old[0].hex) + 1))


def _period_end(model: AlgorithmModel, ids: "QuerySet[Decision, UUID]", id_: UUID) -> int:
    """The microsecond after the last decision in the period that holds the decision `id_`."""
    return clock.instant_of((ids.filter(id__lt=next_boundary(model, id_)).last() or id_).hex) + 1


def _past_lists(model: AlgorithmModel, edge: int) -> int:
    """The first time from `edge` on that is not in the middle of a ranked list."""
    while True:
        near = model.decisions.filter(
            id__gte=first_id_at(edge), id__lt=first_id_at(edge + MAX_SLOTS), rank__gt=1
        )
        slots = [(clock.instant_of(id_.hex), rank or 1) for id_, rank in near.values_list("id", "rank")]
        # A list's slots have consecutive instants, so its top slot is `rank - 1` earlier.
        if not (cut := [instant for instant, rank in slots if instant - (rank - 1) < edge]):
            return edge
        edge = max(cut) + 1
