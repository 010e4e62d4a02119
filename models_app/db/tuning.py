"""Settings for the connections that only ever run score's and respond's statements."""

from typing import Any

from django.db import connection
from django.db.backends.signals import connection_created


def tune_for_commits() -> None:
    """For every connection that this thread opens from now on."""
    database: Any = connection
    database.is_for_commits = True


def _tune(connection: Any, **_: Any) -> None:
    if not getattr(connection, "is_for_commits", False):
        return
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            # A statement of many rows keeps a copy of each page that it changes, by default in a file.
            cursor.execute("PRAGMA temp_store = memory")
        elif not connection.is_pooled:
            # Once a table grows, a kept plan looks dearer than the first ones, and every run is planned.
            cursor.execute("SET plan_cache_mode = force_generic_plan")


connection_created.connect(_tune)
