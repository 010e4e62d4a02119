"""Which database connection wrote each feed entry, so that a cursor can be checked once its entry is gone.

After a backup is restored, new entries take the ids of the lost ones. But no connection outlives a restore.
So a cursor belongs to this database only if the connection that wrote its entry got that far here.
A connection to PgBouncer can outlive a restore, so behind one Kaireon must be restarted.
"""

import secrets
from typing import Any

from django.db import connections
from django.db.models import Max, QuerySet

from models_app.db import sql
from models_app.models import FeedEntry, FeedWriter

_KEEP_THE_HIGHEST = """ON CONFLICT (id) DO UPDATE SET through = excluded.through
    WHERE excluded.through > t.through"""


def name_writer(connection: Any, **_: Any) -> None:
    """Receives `connection_created`."""
    connection.feed_writer = secrets.randbits(31)


def current_writer() -> int:
    database: Any = connections["default"]
    if database.connection is None:
        database.ensure_connection()
    return int(database.feed_writer)


def remember_writers(entries: QuerySet[FeedEntry]) -> None:
    """Notes how far the writers of these entries got. Call it before deleting them."""
    highest = entries.order_by().values_list("writer").annotate(Max("id"))
    # In order, so that two models' transactions lock the rows that they share without a deadlock.
    rows = sorted((writer or 0, through) for writer, through in highest)
    sql.insert(FeedWriter, ("id", "through"), rows, _KEEP_THE_HIGHEST)


def has_written(writer: int, entry_id: int) -> bool:
    """Whether this writer wrote an entry that has since been deleted."""
    return FeedWriter.objects.filter(id=writer, through__gte=entry_id).exists()
