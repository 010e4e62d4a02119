"""Sets the database up, safely when several processes start at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.migrations.executor import MigrationExecutor

from models_app.errors import Conflict
from models_app.models import SharedSecret

_LOCK_ID = int.from_bytes(b"kaireon")


@contextmanager
def alone(alias: str = DEFAULT_DB_ALIAS) -> Iterator[None]:
    """Waits until no other process is setting this database up."""
    connection = connections[alias]
    if connection.vendor == "sqlite":
        name = connection.settings_dict["NAME"]
        try:
            file = open(f"{name}-setup", "a")  # noqa: SIM115 - closed just below
        except OSError as error:
            raise OperationalError(f"cannot use {name}: {error.strerror}") from error
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SET lock_timeout = 0")
        cursor.execute("SELECT pg_advisory_lock(%s)", [_LOCK_ID])
        cursor.execute("RESET lock_timeout")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_LOCK_ID])


def migrate(alias: str = DEFAULT_DB_ALIAS) -> None:
    with alone(alias):
        executor = MigrationExecutor(connections[alias])
        loader = executor.loader
        if any(
            key[0] == "models_app" and key not in loader.disk_migrations for key in loader.applied_migrations
        ):
            raise Conflict(
                "newer_database", "A newer Kaireon has upgraded this database. Upgrade this one too."
            )
        if executor.migration_plan(loader.graph.leaf_nodes()):
            call_command("migrate", database=alias, verbosity=0, interactive=False, skip_checks=True)


def agree_on_secret(own: str) -> str:
    """The secret of the first instance that asked, so that a login on one machine holds on all."""
    return SharedSecret.objects.get_or_create(pk=1, defaults={"value": own})[0].value
