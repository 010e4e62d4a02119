"""Prunes a model's feed entries.

An entry is deleted before the decisions or outcomes that it lists. So `Pruning.feed_through` alone tells
whether a reader of the feed has missed something.
"""

from itertools import takewhile

from django.db import transaction
from django.db.models import F, QuerySet, Value
from django.db.models.functions import Greatest, Least

from models_app.catalog.feed_writers import remember_writers
from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.db.batches import SIZE, delete_in_batches
from models_app.feed.head import final_through, newest_entry
from models_app.models import AlgorithmModel, FeedEntry, Pruning, RepairedBatch, RepairEvent
from models_app.retention.decisions import may_prune


def stored_entries(model: AlgorithmModel) -> QuerySet[FeedEntry]:
    return model.feed_entries.filter(id__gt=_pruned_through(model)).order_by("id")


def _pruned_through(model: AlgorithmModel) -> int:
    return Pruning.objects.filter(model=model).values_list("feed_through", flat=True).first() or 0


def prune_feed(model: AlgorithmModel, cutoff: int) -> tuple[bool, int]:
    """Deletes one batch. Returns whether more may be left, and the time before which rows have no entry."""
    # An entry from this far ahead was written by a wrong clock, and must not hold up those after it.
    far_ahead = 2 * clock.now() - cutoff + 60 * clock.SECOND
    # Stop before any id that may still be committed: an entry below `feed_through` is never looked at again.
    final = final_through(_pruned_through(model), newest_entry())
    stored = stored_entries(model).values_list("id", "kind", "at")[: 2 * SIZE]
    entries = [(id_, kind, clock.to_micros(at)) for id_, kind, at in stored]
    old = list(
        takewhile(lambda entry: entry[0] <= final and not cutoff <= entry[2] < far_ahead, entries[:SIZE])
    )
    if old:
        # A decision can be committed after younger ones were pruned, so the cursor may have to move back.
        made = min((at for _, kind, at in old if kind == FeedEntry.Kind.DECISION), default=cutoff)
        with transaction.atomic():
            if not may_prune(lock_models(ids=[model.pk]), model):
                return False, 0
            pruned = stored_entries(model).filter(id__lte=old[-1][0])
            remember_writers(pruned)
            pruned.delete()
            Pruning.objects.filter(model=model).update(
                feed_through=Greatest(F("feed_through"), Value(old[-1][0])),
                cursor=Least(F("cursor"), Value(made)),
            )
    return len(old) == SIZE, min([cutoff, *(at for _, _, at in entries[len(old) :])])


def prune_repair_events(model: AlgorithmModel) -> None:
    """Deletes the repair events whose feed entries have been pruned."""
    through = Pruning.objects.filter(model=model).values("feed_through")
    events = RepairEvent.objects.filter(model=model, entry_id__lte=through)
    if events.exists():
        delete_in_batches(RepairedBatch.objects.filter(event__in=events))
        delete_in_batches(events)
