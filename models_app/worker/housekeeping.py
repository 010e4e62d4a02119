"""Deletes or merges old jobs, sessions, snapshots, refused outcomes, tallies and uses of limits."""

from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction

from models_app.accounts.submissions import forget_old_submissions
from models_app.catalog.locks import lock_models
from models_app.catalog.usage import drop_expired
from models_app.core import clock
from models_app.db import sql
from models_app.db.batches import SIZE, delete_in_batches
from models_app.jobs import forget_old_jobs
from models_app.ledger.tallies import Tallies
from models_app.models import AlgorithmModel, RefusedOutcome, Tally
from models_app.repairs.snapshots import thin_snapshots

MINUTES_KEPT = timedelta(days=3)
_DAY = 86_400 * clock.SECOND


def tidy() -> None:
    forget_old_jobs()
    SessionStore.clear_expired()
    forget_old_submissions()


def tidy_model(model: AlgorithmModel) -> None:
    thin_snapshots(model)
    _trim_refusals(model.pk)
    _fold_tallies(model.pk)
    drop_expired(model)


def _trim_refusals(model_id: int) -> None:
    for status, kept in RefusedOutcome.KEPT.items():
        refusals = RefusedOutcome.objects.filter(model_id=model_id, status=status)
        for newest_surplus in refusals.order_by("-id")[kept : kept + 1]:
            delete_in_batches(refusals.filter(id__lte=newest_surplus.pk))


def _fold_tallies(model_id: int) -> None:
    """Merges the per-minute tallies that are older than `MINUTES_KEPT` into one row for each day."""
    old = Tally.objects.filter(model_id=model_id, start__lt=clock.utcnow() - MINUTES_KEPT)
    minutes = [id_ for id_, start in old.values_list("id", "start") if clock.to_micros(start) % _DAY]
    for first in range(0, len(minutes), SIZE):
        with transaction.atomic():
            lock_models(ids=[model_id])
            batch = old.filter(id__in=minutes[first : first + SIZE])
            days = Tallies()
            for tally in batch:
                day = clock.to_micros(tally.start) // _DAY * _DAY
                days.of(model_id, day).update({name: getattr(tally, name) for name in Tally.COUNTS})
            batch.delete()
            writes = sql.Writes()
            days.save(writes)
            writes.run()
