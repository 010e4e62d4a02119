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
from models_app.db import sql
from models_app.ledger import queries
from models_app.ledger.silence_start import backlog_batches, watch_for_silence
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, SilenceBacklog, SilenceWatch

#: Decisions changed under one hold of a model's lock, which respond waits for.
BATCH = 250
# Every model with traffic is asked this each second, and the ORM would cost more than the database does.
_FIRST_DUE = """SELECT due_at FROM models_app_decision
    WHERE model_id = $bigint AND due_at IS NOT NULL ORDER BY due_at LIMIT 1"""


def count_silence(*, seconds: float = 5) -> int:
    """Works through what is due, model by model in turn, for at most this long. Returns how many."""
    models = AlgorithmModel.objects.annotate(
        check_at=Subquery(SilenceWatch.objects.filter(model=OuterRef("pk")).values("check_at")),
        has_backlog=Exists(SilenceBacklog.objects.filter(model=OuterRef("pk"))),
    )
    return visit_models("silence", partial(_visit, clock.now()), seconds=seconds, among=models)


def _visit(now: int, model: Any, deadline: float) -> Turn:
    counted, due_at = 0, _first_due(model.pk)
    if due_at is not None and due_at <= now:
        counted = _count_batch(model.pk, now)
        if counted == BATCH:
            return Turn(counted, AGAIN)
        due_at = _first_due(model.pk)
    again_at = watch_for_silence(model, clock.to_micros(model.check_at)) if model.check_at else None
    if model.has_backlog or again_at == NEXT_RUN:
        for backlog in SilenceBacklog.objects.filter(model=model).select_related("model"):
            again_at = NEXT_RUN
            for count in backlog_batches(backlog, BATCH):
                counted += count
                if time.monotonic() >= deadline:
                    return Turn(counted, AGAIN)
    return Turn(counted, min(filter(None, (due_at, again_at)), default=None))


def _first_due(model_id: int) -> int | None:
    return next((due_at for (due_at,) in sql.select(_FIRST_DUE, model_id)), None)


@transaction.atomic
def _count_batch(model_id: int, now: int) -> int:
    writer = LedgerWriter(lock_models(ids=[model_id]))
    decisions = queries.due_decisions(model_id, now, BATCH)
    for decision in decisions:
        writer.open(decision)
        decision.settle()
    writer.save()
    return len(decisions)
