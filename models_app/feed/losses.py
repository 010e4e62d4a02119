"""Raises 410 if a reader has missed events, because they were pruned or a backup was restored."""

from collections.abc import Collection

from django.db.models import Max

from models_app.catalog.feed_writers import has_written
from models_app.core import clock
from models_app.errors import Gone
from models_app.feed.cursor import Cursor
from models_app.feed.entries import last_entry
from models_app.models import AlgorithmModel, Pruning


def newest_pruned() -> int:
    return int(Pruning.objects.aggregate(newest=Max("feed_through", default=0))["newest"])


def check_not_behind(cursor: Cursor, model_ids: Collection[int] | None) -> dict[int, int]:
    """Raises if pruning has deleted entries that this reader was owed.

    A new reader is not owed the older entries of a model that it has not begun to read. For each such model,
    this returns the last pruned entry's id, so that the page can skip up to it.

    Call it after reading a page's rows: entries are deleted first, so this knows of every row that was gone.
    """
    ahead = Pruning.objects.filter(feed_through__gt=cursor.through)
    pruned = {}
    for model_id, key, through in ahead.values_list("model_id", "model__key", "feed_through"):
        if model_ids is not None and model_id not in model_ids:
            continue
        if through > cursor.began or cursor.has_read(model_id):
            raise _expired(key)
        pruned[model_id] = through
    return pruned


def check_not_pruned(missing: Collection[tuple[int, str]]) -> None:
    """Raises if retention deleted a row whose entry is still stored. `missing` has model ids and event ids.

    That happens only to rows dated by a clock that was set back. Undoing an uploaded list also deletes rows
    and leaves their entries, which is no loss.
    """
    if missing:
        models = AlgorithmModel.objects.filter(id__in={model_id for model_id, _ in missing})
        for model in models.filter(pruned_before__isnull=False):
            oldest = min(id_ for model_id, id_ in missing if model_id == model.pk)
            if model.pruned_before and clock.instant_of(oldest) < clock.to_micros(model.pruned_before):
                raise _expired(model.key)


def _expired(model_key: str) -> Gone:
    return Gone(
        "cursor_expired",
        f"Retention has deleted events of model {model_key} that this cursor had not reached. Start again "
        "without `after`, and read more often or raise its retentionSeconds.",
    )


def check_same_history(cursor: Cursor) -> None:
    """Raises if the cursor's entry is not in this database, and never was."""
    if not cursor.entry_id:
        return
    entry = last_entry(cursor.entry_id)
    if entry and entry.id == cursor.entry_id:
        if (entry.model_id, entry.at) == (cursor.entry_model_id, cursor.entry_at):
            return
    elif has_written(cursor.entry_writer, cursor.entry_id):
        return
    raise Gone(
        "cursor_unknown",
        "This cursor is from another database, or from after the backup that this one was restored from. "
        "Your copy may hold events that Kaireon does not. Start again without `after`.",
    )
