"""Puts new decisions and outcomes in the feed, in the commit that stores them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from models_app.core import clock
from models_app.core.packing import pack_ids
from models_app.db import sql
from models_app.models import FeedEntry

#: Fewer ids would save too little for the time that packing takes.
_FEWEST_PACKED = 64


class Event(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def model_id(self) -> int: ...


def add_to_feed(writes: sql.Writes, events: dict[FeedEntry.Kind, Iterable[Event]]) -> None:
    """The kinds go in the order given, so that a decision can come before its outcome."""
    ids: dict[tuple[int, int], list[str]] = defaultdict(list)
    for kind, of_a_kind in events.items():
        for event in of_a_kind:
            ids[event.model_id, kind].append(event.id)
    rows = [
        (model_id, int(kind), clock.instant_of(its_ids[0]), *_stored(its_ids))
        for (model_id, kind), its_ids in ids.items()
    ]
    writes.insert(FeedEntry, ("model_id", "kind", "at", "ids", "packed_count"), rows)


def _stored(ids: list[str]) -> tuple[bytes, int | None]:
    plain = bytes.fromhex("".join(ids))
    return (plain, None) if len(ids) < _FEWEST_PACKED else (pack_ids(plain), len(ids))
