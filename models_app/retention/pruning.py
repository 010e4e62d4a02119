"""Applies a model's retention. Each step is a short transaction, so it can stop anywhere and go on later."""

import time
from collections.abc import Callable

from django.db.models import QuerySet

from models_app.catalog.due import earliest
from models_app.core import clock
from models_app.db.batches import SIZE
from models_app.learning.lease import Lease
from models_app.ledger.unplaced import unplaced_for
from models_app.models import AlgorithmModel, Pruning, RefusedOutcome
from models_app.retention.batches import next_edge, oldest_ready_at
from models_app.retention.decisions import prune_decisions, prune_orphans
from models_app.retention.eligible_sets import prune_sets
from models_app.retention.feed import prune_feed, prune_repair_events, stored_entries
from models_app.retention.thinning import thin_periods

#: Pruning starts late by a twentieth of the retention, and at most by this, so that rows go in batches.
_LONGEST_GRACE = 20 * clock.SECOND


def prune(lease: Lease, model: AlgorithmModel, deadline: float) -> int | None:
    """Works until `deadline`, but does one batch of each kind anyway. Returns when more will be due."""
    retention = model.settings.retention
    if retention is None:
        return None
    due, started = _due_at(model, retention), clock.now()
    if due is None or due > started:
        return due
    cutoff = started - retention
    current = AlgorithmModel.objects.filter(pk=model.pk).first()
    if current is None or current.settings.retention != retention:
        return started
    Pruning.objects.get_or_create(model=model)
    more = _repeat(lambda: _prune_rows(lease, model, retention, cutoff), deadline)
    more |= _repeat(lambda: _prune_refusals(model, cutoff), deadline)
    prune_repair_events(model)
    more |= _repeat(lambda: prune_sets(model) | thin_periods(lease), deadline)
    if more:
        return due
    due = _due_at(model, retention)
    return due and max(due, clock.now() + clock.SECOND)  # rows that had to wait are tried again soon


def _repeat(batch: Callable[[], bool], deadline: float) -> bool:
    """Calls `batch` until it returns False or the deadline passes. Returns whether more may be left."""
    while (more := batch()) and time.monotonic() < deadline:
        pass
    return more


def _prune_rows(lease: Lease, model: AlgorithmModel, retention: int, cutoff: int) -> bool:
    more_entries, rows_cutoff = prune_feed(model, cutoff)
    edge = next_edge(model, retention, rows_cutoff)
    has_pruned = edge is not None and prune_decisions(lease, model, edge, rows_cutoff)
    return prune_orphans(model, rows_cutoff) or has_pruned or more_entries


def _prune_refusals(model: AlgorithmModel, cutoff: int) -> bool:
    old = []
    for log in _refusal_logs(model):
        old += [
            id_ for id_, at in log.values_list("id", "received_at")[:SIZE] if clock.to_micros(at) < cutoff
        ]
    RefusedOutcome.objects.filter(id__in=old).delete()
    return len(old) >= SIZE


def _refusal_logs(model: AlgorithmModel) -> list[QuerySet[RefusedOutcome]]:
    """The model's refusals of each status, and the unplaced ones that may be its own, oldest first."""
    own = [model.refusals.filter(status=status) for status in RefusedOutcome.KEPT]
    return [log.order_by("id") for log in (*own, unplaced_for(model))]


def _due_at(model: AlgorithmModel, retention: int) -> int | None:
    """When pruning next has something to delete. None if the model stores no row that expires."""
    firsts = [
        stored_entries(model).values_list("at"),
        model.outcomes.orphans().order_by("id").values_list("received_at"),
        *(log.values_list("received_at") for log in _refusal_logs(model)),
    ]
    times = [clock.to_micros(at) for first in firsts for (at,) in first[:1]]
    oldest = earliest([*times, oldest_ready_at(model, retention)])
    return oldest and oldest + retention + min(retention // 20, _LONGEST_GRACE)
