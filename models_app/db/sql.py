"""Batched SQL for the score and respond path, where the ORM would cost more than the database does.

Statements are written once for both databases, as `dialects.py` describes. On PostgreSQL they are prepared,
except behind a pooler, and a list of any length travels as one JSON parameter, so a batch takes as many round
trips as a single call.
"""

import time
from collections.abc import Collection, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import connections, transaction
from django.db.backends.postgresql.base import ServerBindingCursor  # type: ignore[attr-defined]
from django.db.backends.utils import CursorWrapper
from django.db.models import Model
from pydantic_core import to_json

from models_app.db import dialects

Row = Sequence[Any]
# A plan made while a table was tiny scans all of it, and PostgreSQL would keep that plan as the table grows.
_PLAN_SECONDS = 3
#: From this many rows on, a column that is the same in all is sent once. SQLite gets so many in a statement.
_MANY = 32


def as_json(value: Any) -> str:
    return to_json(value, bytes_mode="hex").decode()


def select(statement: str, *parameters: Any) -> list[Row]:
    """Runs a query. `AMONG` takes a list or a set."""
    database = connections["default"]
    translate = dialects.for_sqlite if database.vendor == "sqlite" else dialects.for_postgresql
    return _fetch(database, translate(statement), parameters)


def select_each(statement: str, rows: Collection[Row]) -> list[Row]:
    """The rows that a query gives for each row of parameters, all together."""
    if not rows:
        return []
    database, rows = connections["default"], _in_order(statement, rows)
    if database.vendor == "sqlite":
        return [found for row in rows for found in _fetch(database, dialects.for_sqlite(statement), row)]
    return _fetch(database, dialects.postgresql_select_each(statement), [rows])


class _Columns(NamedTuple):
    """Rows to insert, split into the columns in which they all agree and the others."""

    shared: tuple[str, ...]
    own: tuple[str, ...]
    shared_values: Row
    rows: Sequence[Row]

    @classmethod
    def of(cls, names: tuple[str, ...], rows: Sequence[Row]) -> "_Columns":
        if len(rows) < _MANY:
            return cls((), names, (), list(map(tuple, rows)))  # named tuples are slow to turn into JSON
        own = dict(zip(names, zip(*rows, strict=True), strict=True))
        shared = {
            name: own.pop(name)[0]
            for name in names[1:]  # one column must stay, to say how many rows there are
            if own[name][0] == own[name][-1] and own[name].count(own[name][0]) == len(rows)
        }
        return cls(tuple(shared), tuple(own), tuple(shared.values()), list(zip(*own.values(), strict=True)))


class Writes:
    """Changes that are made together or not at all. None may depend on another, or touch the same row."""

    def __init__(self) -> None:
        self._database = connections["default"]
        self._is_sqlite = self._database.vendor == "sqlite"
        #: Each statement with its parameters, or on SQLite with those for each of its runs.
        self._steps: list[tuple[str, Sequence[Any]]] = []

    def insert(
        self, table: type[Model], columns: tuple[str, ...], rows: Sequence[Row], suffix: str = ""
    ) -> None:
        if not rows:
            return
        shared, own, shared_values, rows = _Columns.of(columns, rows)
        if not self._is_sqlite:
            statement = dialects.postgresql_insert(table, shared, own, suffix)
            self._steps.append((statement, [shared_values, rows] if shared else [rows]))
            return
        whole = len(rows) - len(rows) % _MANY
        for size, part in ((_MANY, rows[:whole]), (1, rows[whole:])):
            if runs := [(*shared_values, *chain(*part[at : at + size])) for at in range(0, len(part), size)]:
                self._steps.append((dialects.sqlite_insert(table, shared, own, suffix, size), runs))

    def update_each(self, table: type[Model], changes: str, rows: Sequence[Any]) -> None:
        """`UPDATE table SET changes`, which ends in its WHERE, for each row of parameters."""
        if not rows:
            return
        statement, rows = f"UPDATE {table._meta.db_table} SET {changes}", _in_order(changes, rows)
        if self._is_sqlite:
            self._steps.append((dialects.for_sqlite(statement), list(map(_bindable, rows))))
        else:
            self._steps.append((dialects.postgresql_update_each(statement), [rows]))

    def run(self) -> None:
        if not self._steps:
            return
        if self._is_sqlite:
            with transaction.atomic(savepoint=False):
                cursor = _cursor(self._database, "")
                for statement, runs in self._steps:
                    cursor.executemany(statement, runs)
        else:
            statements, parameters = zip(*self._steps, strict=True)
            statement = dialects.postgresql_as_one(*statements)
            _cursor(self._database, statement).execute(statement, list(map(as_json, chain(*parameters))))


def insert(table: type[Model], columns: tuple[str, ...], rows: Sequence[Row], suffix: str = "") -> None:
    writes = Writes()
    writes.insert(table, columns, rows, suffix)
    writes.run()


def _in_order(statement: str, rows: Collection[Any]) -> list[Row]:
    """Each row's values, one for each placeholder."""
    names = dialects.field_names(statement)
    return list(map(attrgetter(*names), rows) if all(names) else rows)


def _bindable(parameters: Row) -> list[Any]:
    return [as_json(value) if isinstance(value, (list, set)) else value for value in parameters]


def _fetch(database: Any, statement: str, parameters: Row) -> list[Row]:
    cursor = _cursor(database, statement)
    cursor.execute(statement, _bindable(parameters))
    with database.wrap_database_errors:
        return cursor.cursor.fetchall()


def _cursor(database: Any, statement: str) -> CursorWrapper:
    """The driver's own cursor, with Django's handling of errors around it."""
    database.close_if_health_check_failed()
    if database.connection is None or database.closed_in_transaction:
        database.ensure_connection()
    raw = database.connection
    with database.wrap_database_errors:
        if database.vendor == "sqlite":
            return database._prepare_cursor(database.create_cursor())
        if database.is_pooled:
            return database.cursor()  # the next transaction may run where the statement was never prepared
        if time.monotonic() - getattr(raw, "planned_at", 0) > _PLAN_SECONDS:
            # The ORM's cursors bind on the client, so they prepare nothing whatever this threshold is.
            raw.prepare_threshold, raw.planned_at, raw.cursors = 0, time.monotonic(), {}
            raw.execute("DISCARD PLANS")
        # A cursor that runs the same statement again keeps what it has learned of its columns.
        if statement not in raw.cursors:
            raw.cursors[statement] = ServerBindingCursor(raw)
        return database._prepare_cursor(raw.cursors[statement])
