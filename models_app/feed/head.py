"""How far the feed can be read without passing an entry that is still to be committed.

SQLite has one writer, so its entries appear in the order of their ids. On PostgreSQL a transaction can draw
an id, and commit after another that drew a higher one. But an INSERT locks its table before it draws an id,
and that lock is released only once the commit is visible. So when the transactions that hold it now have
ended, no id below one that we have already seen can still appear. Writers do nothing for this.
"""

import time

from django.db import connection

from models_app.db import sql

WAIT_SECONDS = 0.5
_NEWEST = "SELECT COALESCE(MAX(id), 0) FROM models_app_feedentry"
_IDS = "SELECT id FROM models_app_feedentry WHERE id > $bigint AND id <= $bigint ORDER BY id LIMIT 10000"
# IS DISTINCT FROM also finds prepared transactions, whose pid is null.
_WRITERS = """SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'models_app_feedentry'::regclass AND mode = 'RowExclusiveLock' AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND pid IS DISTINCT FROM pg_backend_pid()"""


def newest_entry() -> int:
    return int(sql.select(_NEWEST)[0][0])


def final_through(after: int, newest: int) -> int:
    """The highest id up to which no entry can be added any more. Read `newest` before calling this."""
    if newest <= after:
        return after
    if connection.vendor == "sqlite" or _writers_have_ended():
        return newest
    # A writer is still open and may hold any missing id, so stop at the first gap.
    for (id_,) in sql.select(_IDS, after, newest):
        if id_ != after + 1:
            break
        after = id_
    return after


def _writers_have_ended() -> bool:
    deadline, pause = time.monotonic() + WAIT_SECONDS, 0.002
    writers = set(sql.select(_WRITERS))
    while writers and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
        writers &= set(sql.select(_WRITERS))
    return not writers
