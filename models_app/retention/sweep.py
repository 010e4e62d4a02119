"""The sweep that prunes. Each step is a short transaction, so it can stop anywhere and go on from there."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from models_app.catalog.changes import ROUND, note_change
from models_app.catalog.turns import AGAIN, Turn
from models_app.catalog.visits import visit_models
from models_app.core import clock
from models_app.db.batches import SIZE
from models_app.health.lease import LeaseLost
from models_app.models import AlgorithmModel, Level, RefusedOutcome
from models_app.retention.decisions import (
    first_live_time,
    prune_decisions,
    prune_late_outcomes,
    stored_outcomes,
)
from models_app.retention.eligible_sets import prune_sets
from models_app.retention.feed import prune_feed, prune_repair_events, stored_entries
from models_app.retention.periods import begin_pruning, drop_remnants, seal_periods, thin_periods
from models_app.retention.space import reclaim_space

#: Rows wait up to a twentieth of their retention longer, and at most this, so that they go in batches.
_LONGEST_GRACE = 20 * clock.SECOND


def prune_models(*, seconds: float = 3) -> int:
    """Shares this much time among the models that have something to prune. Returns how many had."""
    done = visit_models("prune", prune, seconds=seconds)
    if done:
        reclaim_space()
    return done


def prune(model: AlgorithmModel, deadline: float = math.inf) -> Turn:
    """Works on one model until `deadline` on the monotonic clock, but does one batch of each kind anyway."""
    retention = model.settings.retention
    if retention is None:
        return Turn()
    cutoff = clock.now() - retention
    due = _due_at(model, retention)
    if due is None or due > clock.now():
        return Turn(again_at=due)
    if retention < ROUND:  # a sweep may have yet to read the feed entries and refusals that are about to go
        note_change(model.pk)
    more = False
    with suppress(LeaseLost):  # another sweep has the model's periods for now
        begin_pruning(model)
        more = _repeat(lambda: _prune_rows(model, cutoff), deadline)
        more |= _repeat(lambda: _prune_refusals(model, cutoff), deadline)
        prune_repair_events(model)
        seal_periods(model, cutoff, deadline)
        if _repeat(lambda: prune_sets(model) | thin_periods(model), deadline):
            more = True
        else:  # last, since the model is due for as long as it has them
            drop_remnants(model)
    return Turn(done=1, again_at=AGAIN if more else _due_at(model, retention))


def _repeat(batch: Callable[[], bool], deadline: float) -> bool:
    """Returns whether more may be left."""
    while (more := batch()) and time.monotonic() < deadline:
        pass
    return more


def _prune_rows(model: AlgorithmModel, cutoff: int) -> bool:
    more_entries, rows_cutoff = prune_feed(model, cutoff)
    more = [
        more_entries,
        prune_decisions(model, rows_cutoff),
        prune_late_outcomes(model, rows_cutoff),
    ]
    return any(more)


def _prune_refusals(model: AlgorithmModel, cutoff: int) -> bool:
    old = []
    for status in RefusedOutcome.KEPT:
        oldest = model.refusals.filter(status=status).order_by("id").values_list("id", "received_at")[:SIZE]
        old += [id_ for id_, at in oldest if clock.to_micros(at) < cutoff]
    RefusedOutcome.objects.filter(id__in=old).delete()
    return len(old) >= SIZE


def _due_at(model: AlgorithmModel, retention: int) -> int | None:
    """When the oldest row should go, or the oldest remnant's hour be sealed."""
    firsts = [
        stored_entries(model).values_list("at"),
        stored_outcomes(model).values_list("received_at"),
        *(
            model.refusals.filter(status=each).order_by("id").values_list("received_at")
            for each in RefusedOutcome.KEPT
        ),
    ]
    times = [clock.to_micros(at) for first in firsts for (at,) in first[:1]]
    if (at := first_live_time(model)) is not None:
        times.append(at)
    for (opened,) in model.remnants.order_by("last_id").values_list("opened")[:1]:
        times.append(Level.HOUR.floor(clock.to_micros(opened)) + Level.HOUR.span)
    return min(times) + retention + min(retention // 20, _LONGEST_GRACE) if times else None
