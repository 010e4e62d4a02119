"""Batched SQL for the score and respond path, where the ORM would cost more than the database does.

Statements are written once for both databases, as `dialects.py` describes. On PostgreSQL they are prepared,
except behind a pooler. A list of any length travels as one parameter, in JSON or as `arrays.py` packs it,
so a batch takes as many round trips as a single call.
"""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

from django.db import connections, transaction
from django.db.backends.postgresql.base import ServerBindingCursor  # type: ignore[attr-defined]
from django.db.backends.utils import CursorWrapper
from django.db.models import Model
from msgspec import json

from models_app.db import dialects
from models_app.db.arrays import BinaryArray, BinaryArrayDumper, binary_array

Row = Sequence[Any]
# Prepared plans are discarded this often. PostgreSQL would otherwise keep a full scan that it chose while a
# table was tiny.
_PLAN_SECONDS = 3
#: From this many rows on, an insert sends constant columns once, and others in binary where it can.
_MANY = 32
#: The rows per INSERT on SQLite, tried in order. A long statement releases the GIL for longer.
_SQLITE_ROWS = (250, 25, 1)


def as_json(value: Any) -> str:
    return json.encode(value).decode()


def select(statement: str, *parameters: Any) -> list[Row]:
    """Runs a query. `AMONG` takes a list or a set."""
    database = connections["default"]
    translate = dialects.for_sqlite if database.vendor == "sqlite" else dialects.for_postgresql
    return _fetch(database, translate(statement), parameters)


def select_each(statement: str, rows: Collection[Row]) -> list[Row]:
    """Runs a query once for each row of parameters, and concatenates the results."""
    if not rows:
        return []
    database, rows = connections["default"], _in_order(statement, rows)
    if database.vendor == "sqlite":
        # Django's wrappers would take longer than each lookup, so only the first is logged and checked.
        cursor, query = _cursor(database, ""), dialects.for_sqlite(statement)
        bare = partial(sqlite3.Cursor.execute, cursor.cursor, cursor.convert_query(query))
        with database.wrap_database_errors:
            first = cursor.execute(query, _bindable(rows[0])).fetchall()
            return first + [found for row in rows[1:] for found in bare(_bindable(row))]
    return _fetch(database, dialects.postgresql_select_each(statement), [rows])


def _split(names: tuple[str, ...], rows: Sequence[Row]) -> tuple[dict[str, Any], dict[str, Row]]:
    """Splits an insert's columns into constant ones, with their value, and varying ones, with all values.

    All-null columns are dropped. A small batch drops only those: its columns are often constant by chance,
    and each combination would need its own prepared statement.
    """
    own: dict[str, Row] = dict(zip(names, zip(*rows, strict=True), strict=True))
    shared, count = {}, len(rows)
    for name in names[1:]:  # one column must stay, to say how many rows there are
        first = (column := own[name])[0]
        if (first is None or count >= _MANY) and first == column[-1] and column.count(first) == count:
            del own[name]
            if first is not None:
                shared[name] = first
    return shared, own


def _rows(columns: dict[str, Row]) -> list[Row]:
    return list(zip(*columns.values(), strict=True))


class Writes:
    """Collects inserts and updates, and runs them atomically.

    On PostgreSQL they become one statement, so none may depend on another or touch the same row.
    """

    def __init__(self) -> None:
        self._database = connections["default"]
        self._is_sqlite = self._database.vendor == "sqlite"
        #: Each statement with its parameters. On SQLite, with a list of them for `executemany`.
        self._steps: list[tuple[str, Sequence[Any]]] = []

    def insert(
        self,
        table: type[Model],
        columns: tuple[str, ...],
        rows: Sequence[Row],
        suffix: str = "",
        same: Mapping[str, Any] = {},
    ) -> None:
        """`suffix` is SQL such as an ON CONFLICT clause. `same` adds columns with one value for all rows."""
        if rows:
            shared, own = _split(columns, rows)
            add = self._insert_in_sqlite if self._is_sqlite else self._insert_in_postgresql
            add(table, {**same, **shared}, own, suffix)

    def _insert_in_postgresql(
        self, table: type[Model], shared: dict[str, Any], own: dict[str, Row], suffix: str
    ) -> None:
        types, binary = dialects.postgresql_types(table), {}
        # Behind a pooler, parameters are written into the statement as text.
        if len(next(iter(own.values()))) >= _MANY and _is_direct(self._database):
            for name, column in list(own.items()):
                if array := binary_array(types[name], column):
                    binary[name] = array
                    del own[name]
        statement = dialects.postgresql_insert(table, tuple(shared), tuple(binary), tuple(own), suffix)
        as_lists = filter(None, (_rows(own), list(shared.values())))
        self._steps.append((statement, [*binary.values(), *as_lists]))

    def _insert_in_sqlite(
        self, table: type[Model], shared: dict[str, Any], own: dict[str, Row], suffix: str
    ) -> None:
        rows = _rows(own)
        for size in _SQLITE_ROWS:
            whole = len(rows) - len(rows) % size
            if whole and (size == 1 or len(shared) + size * len(own) <= _most_parameters(self._database)):
                runs = [(*shared.values(), *chain(*rows[at : at + size])) for at in range(0, whole, size)]
                statement = dialects.sqlite_insert(table, tuple(shared), tuple(own), suffix, size)
                self._steps.append((statement, runs))
                rows = rows[whole:]

    def update_each(self, table: type[Model], changes: str, rows: Sequence[Any]) -> None:
        """Runs `UPDATE table SET changes` for each row of parameters. `changes` includes the WHERE clause."""
        if not rows:
            return
        statement, rows = f"UPDATE {table._meta.db_table} SET {changes}", _in_order(changes, rows)
        if self._is_sqlite:
            self._steps.append((dialects.for_sqlite(statement), list(map(_bindable, rows))))
        else:
            self._steps.append((dialects.postgresql_update_each(statement), [rows]))

    def require(self, query: str, *parameters: Any) -> None:
        """Makes `run` raise IntegrityError, and write nothing, unless the query finds a row."""
        # A NULL in any column that refuses it would do.
        statement = f"INSERT INTO models_app_due (model_id) SELECT NULL WHERE NOT EXISTS ({query})"
        if self._is_sqlite:
            self._steps.append((dialects.for_sqlite(statement), [parameters]))
        else:
            self._steps.append((dialects.for_postgresql(statement), parameters))

    def run(self, after_waiting: Callable[[], None] = lambda: None) -> None:
        """On SQLite, `after_waiting` can raise and so stop the writes, once they have the write lock."""
        if not self._steps:
            return
        if self._is_sqlite:
            with transaction.atomic(savepoint=False):
                after_waiting()
                cursor = _cursor(self._database, "")
                for statement, runs in self._steps:
                    cursor.executemany(statement, runs)
        else:
            statements, parameters = zip(*self._steps, strict=True)
            statement = dialects.postgresql_as_one(*statements)
            _cursor(self._database, statement).execute(statement, _bindable(chain(*parameters)))


def insert(table: type[Model], columns: tuple[str, ...], rows: Sequence[Row], suffix: str = "") -> None:
    writes = Writes()
    writes.insert(table, columns, rows, suffix)
    writes.run()


def add_on_conflict(key: Iterable[str], columns: Iterable[str]) -> str:
    """An insert's suffix: where a row with this key exists, add the new values to its `columns`."""
    sums = ", ".join(f"{name} = t.{name} + excluded.{name}" for name in columns)
    return f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {sums}"


def _is_direct(database: Any) -> bool:
    database.ensure_connection()
    return not database.is_pooled


def _most_parameters(database: Any) -> int:
    database.ensure_connection()
    return int(database.connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER))


def _in_order(statement: str, rows: Collection[Any]) -> list[Row]:
    """Turns each row into its values in placeholder order, by field name if the placeholders have names."""
    names = dialects.field_names(statement)
    return list(map(attrgetter(*names), rows) if all(names) else rows)


def _bindable(parameters: Iterable[Any]) -> list[Any]:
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
            return database.cursor()  # not prepared: a pooler may switch server connections
        if time.monotonic() - getattr(raw, "planned_at", 0) > _PLAN_SECONDS:
            # The ORM's cursors bind on the client, so they prepare nothing whatever this threshold is.
            raw.prepare_threshold, raw.planned_at, raw.cursors = 0, time.monotonic(), {}
            raw.execute("DISCARD PLANS")
        # One cursor per statement, because psycopg then reuses its type adapters for the columns.
        if statement not in raw.cursors:
            raw.cursors[statement] = ServerBindingCursor(raw)
            raw.cursors[statement].adapters.register_dumper(BinaryArray, BinaryArrayDumper)
        return database._prepare_cursor(raw.cursors[statement])
