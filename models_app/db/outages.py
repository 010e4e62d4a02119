"""Tells a database that is down or busy from a statement that failed."""

from django.db import connection
from psycopg.errors import LockNotAvailable

from models_app.db import OUTAGES


def is_outage(error: Exception) -> bool:
    """Whether the database is down or busy. Its other errors, such as a timeout, may recur for one model.

    Ask only once the failed transaction or savepoint has been rolled back.
    """
    if not isinstance(error, OUTAGES):
        return False
    is_busy = isinstance(error.__cause__, LockNotAvailable) or "database is locked" in str(error)
    return is_busy or connection.connection is None or not connection.is_usable()
