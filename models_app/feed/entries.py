"""Finds the feed entries for a page, at a cost that does not grow with the ledger.

An entry lists the ids of the decisions, or of the outcomes, that one commit stored for one model.
"""

from collections.abc import Collection
from typing import NamedTuple

from django.db import connection

from models_app.core.packing import unpack_ids
from models_app.db import sql

ID_BYTES = 16
#: About how many entries a page looks at, over all its models.
_LOOK_AHEAD = 20_000
_COLUMNS = f"""id, COALESCE(writer, 0) AS writer, model_id, at, kind,
    COALESCE(packed_count, LENGTH(ids) / {ID_BYTES}) AS size FROM models_app_feedentry"""
_OF_ALL = f"SELECT {_COLUMNS} WHERE id > $bigint AND id <= $bigint ORDER BY id LIMIT $bigint"
_LAST = f"SELECT {_COLUMNS} WHERE id <= $bigint ORDER BY id DESC LIMIT 1"
_IDS = "SELECT id, ids, packed_count FROM models_app_feedentry WHERE id AMONG $bigint"
# With `=`, PostgreSQL may walk every model's entries by id in search of a quiet model's.
_OF_ONE = {
    "postgresql": "(model_id, id) > ($bigint, $bigint) AND (model_id, id) <= ($bigint, $bigint)",
    "sqlite": "model_id = $bigint AND id > $bigint AND model_id = $bigint AND id <= $bigint",
}


class Entry(NamedTuple):
    id: int
    writer: int
    model_id: int
    at: int
    kind: int
    size: int


def next_entries(
    model_ids: Collection[int] | None, after: int, through: int, limit: int
) -> tuple[list[Entry], bool]:
    """The first entries in the id range, for these models or (None) for all. Also whether no more follow."""
    if model_ids is None:
        entries = list(map(Entry._make, sql.select(_OF_ALL, after, through, limit + 1)))
        return entries[:limit], len(entries) <= limit
    active = [entry.model_id for entry in _of_each(model_ids, after, through, 1)]
    share = min(limit + 1, max(_LOOK_AHEAD // (len(active) or 1), 2))
    entries = _of_each(active, after, through, share)
    # A model that has filled its share may have more, so nothing past its last can be given yet.
    counts = dict.fromkeys(active, 0)
    for index, entry in enumerate(entries):
        counts[entry.model_id] += 1
        if counts[entry.model_id] == share:
            return entries[: index + 1], False
    return entries, True


def _of_each(model_ids: Collection[int], after: int, through: int, limit: int) -> list[Entry]:
    # With the limit as a parameter, PostgreSQL expects a long query and spends time compiling it.
    statement = f"SELECT {_COLUMNS} WHERE {_OF_ONE[connection.vendor]} ORDER BY model_id, id LIMIT {limit}"
    rows = sql.select_each(statement, [(id_, after, id_, through) for id_ in model_ids])
    return sorted(map(Entry._make, rows))


def last_entry(through: int) -> Entry | None:
    return next(map(Entry._make, sql.select(_LAST, through)), None)


def event_ids(entries: Collection[Entry]) -> dict[int, str]:
    """Maps an entry's id to its events' ids, as one hex string. An entry that was just pruned is missing."""
    rows = sql.select(_IDS, [entry.id for entry in entries]) if entries else []
    return {id_: (unpack_ids(ids) if is_packed else ids).hex() for id_, ids, is_packed in rows}
