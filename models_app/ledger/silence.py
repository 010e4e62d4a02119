"""Counts decisions that nobody answered in time as pulls."""

import time
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Subquery

from models_app.catalog.locks import lock_models
from models_app.catalog.turns import AGAIN, NEXT_RUN, Turn
from models_app.catalog.visits import visit_models
from models_app.core import clock
from models_app.db.batches import in_batches
from models_app.ledger import queries
from models_app.ledger.silence_start import backlog_batches, watch_for_silence
from models_app.ledger.waits import due_decisions, due_waits, first_due
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, SilenceBacklog, SilenceWatch, Wait

#: Decisions changed under one hold of a model's lock, which respond waits for.
BATCH = 250
_BATCHES_A_LOOK = 20


def count_silence(*, seconds: float = 5) -> int:
    """Works through what is due, model by model in turn, for at most this long. Returns how many."""
    models = AlgorithmModel.objects.annotate(
        check_at=Subquery(SilenceWatch.objects.filter(model=OuterRef("pk")).values("check_at")),
        has_backlog=Exists(SilenceBacklog.objects.filter(model=OuterRef("pk"))),
    )
    return visit_models("silence", partial(_visit, clock.now()), seconds=seconds, among=models)


def _visit(now: int, model: Any, deadline: float) -> Turn:
    counted, due_at = 0, first_due(model.pk)
    if due_at is not None and due_at <= now:
        counted, due_at = _count_due(model.pk, now, deadline), first_due(model.pk)
        if due_at is not None and due_at <= now:
            return Turn(counted, AGAIN)
    again_at = watch_for_silence(model, clock.to_micros(model.check_at)) if model.check_at else None
    if model.has_backlog or again_at == NEXT_RUN:
        for backlog in SilenceBacklog.objects.filter(model=model).select_related("model"):
            again_at = NEXT_RUN
            for count in backlog_batches(backlog, BATCH):
                counted += count
                if time.monotonic() >= deadline:
                    return Turn(counted, AGAIN)
    return Turn(counted, min(filter(None, (due_at, again_at)), default=None))


def _count_due(model_id: int, now: int, deadline: float) -> int:
    """Looks without the lock, since all may have been answered. A wait goes once none of it is left."""
    waits, counted = due_waits(model_id, now, _BATCHES_A_LOOK * BATCH), 0
    ids = due_decisions(model_id, set(waits.values()), now)
    for number, batch in enumerate(in_batches(ids, BATCH)):
        if number and time.monotonic() >= deadline:
            return counted
        counted += _count_batch(model_id, batch, now)
    Wait.objects.filter(id__in=waits).delete()
    return counted


@transaction.atomic
def _count_batch(model_id: int, ids: list[str], now: int) -> int:
    writer = LedgerWriter(lock_models(ids=[model_id]))
    due = [each for each in queries.read_decisions(ids) if each.due_at is not None and each.due_at <= now]
    for decision in due:
        writer.open(decision)
        decision.settle()
    writer.save()
    return len(due)
