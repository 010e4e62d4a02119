"""Whether there is room to store a decision. A database on a full disk still answers reads."""

import shutil
import sqlite3
import time
from pathlib import Path

from django.db import connection
from psycopg.errors import DiskFull

#: Less than this does not hold one bulk call.
LEAST_FREE_BYTES = 1024 * 1024
_REMEMBERED_SECONDS = 15
_full_until = 0.0


def note_outage(error: Exception) -> None:
    """A quota, or the disk of a database on another machine, shows only in the writes that fail."""
    global _full_until
    cause = error.__cause__
    code = getattr(cause, "sqlite_errorcode", None)
    if isinstance(cause, DiskFull) or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
        _full_until = time.monotonic() + _REMEMBERED_SECONDS


def is_full() -> bool:
    if time.monotonic() < _full_until:
        return True
    if connection.vendor != "sqlite":
        return False
    return shutil.disk_usage(Path(connection.settings_dict["NAME"]).parent).free < LEAST_FREE_BYTES
