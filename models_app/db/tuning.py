"""Settings for the connections that only ever run score's and respond's statements."""

from typing import Any

from django.db import connection
from django.db.backends.signals import connection_created


def tune_for_commits() -> None:
    """Marks this thread's connection, so that `_tune` configures it whenever it is opened."""
    database: Any = connection
    database.is_for_commits = True


def _tune(connection: Any, **_: Any) -> None:
    if not getattr(connection, "is_for_commits", False):
        return
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            # A multi-row statement journals each page that it changes, by default to a temporary file.
            cursor.execute("PRAGMA temp_store = memory")
        elif not connection.is_pooled:
            # Once a table has grown, PostgreSQL would drop the prepared plan and plan every execution anew.
            cursor.execute("SET plan_cache_mode = force_generic_plan")


connection_created.connect(_tune)
