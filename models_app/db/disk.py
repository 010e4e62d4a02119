"""Detects a full disk, which a read cannot: the database still answers reads when it cannot write."""

import shutil
import sqlite3
import time
from pathlib import Path

from django.db import connection
from psycopg.errors import DiskFull

#: With less free space than this, one bulk call may not fit.
LEAST_FREE_BYTES = 1024 * 1024
_REMEMBERED_SECONDS = 15
_full_until = 0.0


def note_outage(error: Exception) -> None:
    """Remembers a write that failed for lack of space: the only sign of a quota or a full remote disk."""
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
