"""Puts new decisions and outcomes in the feed, in the commit that stores them."""

from collections import defaultdict
from collections.abc import Iterable

from models_app.catalog.feed_writers import current_writer
from models_app.core import clock
from models_app.core.packing import pack_ids
from models_app.db import sql
from models_app.db.sql import Row
from models_app.models import FeedEntry

#: An entry with fewer ids is stored uncompressed, since packing would save too little.
_FEWEST_PACKED = 64


def add_to_feed(writes: sql.Writes, decisions: Iterable[Row], outcomes: Iterable[Row] = ()) -> None:
    """Adds an entry per model and kind, decisions first. Each row must start with its id and model id."""
    entries: list[Row] = []
    writer = current_writer()
    for kind, rows in ((FeedEntry.Kind.DECISION, decisions), (FeedEntry.Kind.OUTCOME, outcomes)):
        by_model = defaultdict(list)
        for row in rows:
            by_model[row[1]].append(row[0])
        entries += (
            (model_id, writer, int(kind), clock.instant_of(ids[0]), *_stored(ids))
            for model_id, ids in by_model.items()
        )
    writes.insert(FeedEntry, ("model_id", "writer", "kind", "at", "ids", "packed_count"), entries)


def _stored(ids: list[str]) -> tuple[bytes, int | None]:
    plain = bytes.fromhex("".join(ids))
    return (plain, None) if len(ids) < _FEWEST_PACKED else (pack_ids(plain), len(ids))
