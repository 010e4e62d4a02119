"""Copies everything in the SQLite database to an empty PostgreSQL one, all or nothing."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections, models, router, transaction

from models_app.db.setup import migrate
from models_app.errors import Conflict

TARGET = "copy_target"
#: Migrations fill these tables, so a database with rows only here still counts as empty.
_SEEDED = {"django_migrations", "django_content_type", "auth_permission"}
#: Rows held in memory at once. A job's file is stored in rows of 256 KB.
_CHUNK = 200


def copy_database(*, target: dict[str, Any], copied: Callable[[str, int], None]) -> None:
    """`target` is the new database's Django settings. `copied` is called with each table and row count."""
    tables = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    with _exclusive_source(), _connected(target) as cursor:
        _check_empty(cursor)
        _migrate_target()
        with transaction.atomic(TARGET):
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            names = ", ".join(_quoted(table._meta.db_table) for table in tables)
            cursor.execute(f"LOCK {names}")
            _check_empty(cursor)
            cursor.execute(f"TRUNCATE {names}")
            for table in tables:
                _copy_rows(table, cursor)
                _copy_sequence(table, cursor)
                copied(table._meta.db_table, _verified_rows(table))
            cursor.execute(f"ANALYZE {names}")


@contextmanager
def _exclusive_source() -> Iterator[None]:
    """Locks the SQLite file against all other connections, and fails if another has it open.

    So even an idle service blocks the copy: whatever it stored afterwards would be left behind.
    """
    try:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA busy_timeout = 500")
            cursor.execute("PRAGMA locking_mode = EXCLUSIVE")
            try:
                cursor.execute("BEGIN EXCLUSIVE")
            except OperationalError:
                raise Conflict(
                    "in_use",
                    "The SQLite database is in use. Stop `kaireon serve` and `kaireon worker` first.",
                ) from None
        yield
    finally:
        connection.close()


@contextmanager
def _connected(settings: dict[str, Any]) -> Iterator[Any]:
    connections.settings[TARGET] = connections.configure_settings({DEFAULT_DB_ALIAS: settings})[
        DEFAULT_DB_ALIAS
    ]
    try:
        with connections[TARGET].cursor() as cursor:
            yield cursor
    finally:
        connections[TARGET].close()
        del connections[TARGET], connections.settings[TARGET]


class _TargetRouter:
    def db_for_read(self, *_: Any, **__: Any) -> str:
        return TARGET

    db_for_write = db_for_read


def _migrate_target() -> None:
    """A data migration's queries go to the default database unless routed, and here that is the source."""
    router.routers.insert(0, _TargetRouter())
    try:
        migrate(TARGET)
    finally:
        del router.routers[0]


def _check_empty(cursor: Any) -> None:
    for name in sorted(set(connections[TARGET].introspection.table_names(cursor)) - _SEEDED):
        cursor.execute(f"SELECT 1 FROM {_quoted(name)} LIMIT 1")
        if cursor.fetchone():
            raise Conflict("not_empty", f"The target has rows in {name}. Copy into a new, empty database.")


def _copy_rows(table: type[models.Model], cursor: Any) -> None:
    """PostgreSQL reads SQLite's stored forms (0 and 1, times in UTC, JSON, hex ids) as its own types."""
    name = _quoted(table._meta.db_table)
    columns = ", ".join(_quoted(str(field.column)) for field in table._meta.concrete_fields)
    with (
        connection.cursor() as source,
        connections[TARGET].wrap_database_errors,
        cursor.copy(f"COPY {name} ({columns}) FROM STDIN") as copy,
    ):
        source.execute(f"SELECT {columns} FROM {name}")
        for row in source:
            copy.write_row(row)


def _copy_sequence(table: type[models.Model], cursor: Any) -> None:
    """Continues the table's id sequence from SQLite's counter, so that deleted rows' ids are not reused."""
    with connection.cursor() as source:
        source.execute("SELECT seq FROM sqlite_sequence WHERE name = %s AND seq > 0", [table._meta.db_table])
        for (last,) in source.fetchall():
            cursor.execute(
                "SELECT setval(pg_get_serial_sequence(%s, %s), %s)",
                [_quoted(table._meta.db_table), table._meta.pk.column, last],
            )


def _verified_rows(table: type[models.Model]) -> int:
    rows, checksum = _summary(table, DEFAULT_DB_ALIAS)
    if _summary(table, TARGET) != (rows, checksum):
        raise Conflict(
            "differs", f"The copy of {table._meta.db_table} reads back differently, so none was kept."
        )
    return rows


def _summary(table: type[models.Model], alias: str) -> tuple[int, int]:
    """The number of rows, and a checksum of their values as the application reads them, in any order."""
    fields = table._meta.concrete_fields
    documents = [index for index, field in enumerate(fields) if isinstance(field, models.JSONField)]
    values = table._base_manager.using(alias).order_by().values_list(*(field.attname for field in fields))
    rows = checksum = 0
    for row in map(list, values.iterator(_CHUNK)):
        for index in documents:
            row[index] = None if row[index] is None else _canonical(row[index])
        rows, checksum = rows + 1, checksum + hash(tuple(row))
    return rows, checksum


def _canonical(document: Any) -> str:
    """JSON text for comparing, since PostgreSQL keeps neither key order nor how a number was written."""
    same_numbers = json.loads(
        json.dumps(document), parse_int=float, parse_float=lambda text: float(text) + 0.0
    )
    return json.dumps(same_numbers, sort_keys=True)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
