"""Counts decisions that nobody answered in time as pulls."""

import time
from collections.abc import Callable
from functools import partial

from django.db import transaction
from django.db.models import Exists, OuterRef

from models_app.catalog.locks import ShortWait, lock_models
from models_app.core import clock
from models_app.ledger import queries
from models_app.ledger.silence_start import backlog_batches, watch_for_silence
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, Decision, SilenceBacklog

#: Decisions changed under one hold of a model's lock, which respond waits for.
BATCH = 250
_short_wait = ShortWait()


def count_silence(*, seconds: float = 5) -> int:
    """Works through what is due, model by model in turn, for at most this long. Returns how many."""
    deadline, now, total = time.monotonic() + seconds, clock.now(), 0
    due = Decision.objects.filter(model=OuterRef("pk"), due_at__lte=now)
    waiting = list(AlgorithmModel.objects.filter(Exists(due)).values_list("id", flat=True))
    while waiting and time.monotonic() < deadline:
        counts = {model_id: _unless_locked(partial(_count_batch, model_id, now)) or 0 for model_id in waiting}
        total += sum(counts.values())
        waiting = [model_id for model_id, count in counts.items() if count == BATCH]
    watch_for_silence()
    backlogs = [backlog_batches(backlog, BATCH) for backlog in SilenceBacklog.objects.select_related("model")]
    while backlogs:
        turn = {batches: _unless_locked(partial(next, batches, None)) for batches in backlogs}
        total += sum(count or 0 for count in turn.values())
        backlogs = [batches for batches, count in turn.items() if count is not None]
        if time.monotonic() >= deadline:
            break
    return total


def _unless_locked(work: Callable[[], int | None]) -> int | None:
    with _short_wait.or_skip():
        return work()
    return None


@transaction.atomic
def _count_batch(model_id: int, now: int) -> int:
    writer = LedgerWriter(lock_models(ids=[model_id]))
    decisions = queries.due_decisions(model_id, now, BATCH)
    for decision in decisions:
        writer.open(decision)
        decision.settle()
    writer.save()
    return len(decisions)
