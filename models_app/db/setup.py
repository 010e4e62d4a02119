"""Sets the database up, safely when several processes start at once."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor

from models_app.db.new_tables import APP, create_tables
from models_app.errors import Conflict
from models_app.models import SharedSecret

_LOCK_ID = int.from_bytes(b"kaireon")


@contextmanager
def alone(alias: str = DEFAULT_DB_ALIAS) -> Iterator[None]:
    """Holds a lock across processes, so that only one at a time sets this database up."""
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
    # Behind a pooler only a transaction can hold a lock, so one stays open on a second connection.
    with closing(connection.copy()) as holder:
        while not _try_lock(holder):
            time.sleep(0.1)
        try:
            yield
        finally:
            holder.rollback()


def _try_lock(holder: BaseDatabaseWrapper) -> bool:
    """Tries for the advisory lock. Blocking would tie up a pooler's connections and stall index builds."""
    holder.set_autocommit(False)
    with holder.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_LOCK_ID])
        (is_held,) = cursor.fetchone()
    if not is_held:
        holder.rollback()
    return bool(is_held)


def migrate(alias: str = DEFAULT_DB_ALIAS, say: Callable[[str], None] = lambda _: None) -> None:
    """Applies pending migrations. `say` gets progress messages for an upgrade, but not for a new database."""
    with alone(alias):
        executor = MigrationExecutor(connections[alias])
        loader = executor.loader
        applied = [key for key in loader.applied_migrations if key[0] == APP]
        if any(key not in loader.disk_migrations for key in applied):
            raise Conflict(
                "newer_database", "A newer Kaireon has upgraded this database. Upgrade this one too."
            )
        if not executor.migration_plan(loader.graph.leaf_nodes()):
            return
        started = time.monotonic()
        run = partial(
            call_command, "migrate", database=alias, verbosity=0, interactive=False, skip_checks=True
        )
        if applied:
            say("Upgrading the database. A large one takes minutes. If this is stopped, start it again.")
        else:
            run("auth")
            create_tables(executor)
        run()
        if applied:
            say(f"Upgraded the database in {time.monotonic() - started:.0f} s.")


def agree_on_secret(own: str) -> str:
    """Returns the stored session secret, storing `own` if there is none, so all instances share logins."""
    return SharedSecret.objects.get_or_create(pk=1, defaults={"value": own})[0].value
