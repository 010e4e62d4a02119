"""Batched SQL for the score and respond path, where the ORM would cost more than the database does.

Statements are written once for both databases. On PostgreSQL they are prepared, except behind a pooler, and a
list of any length travels as one JSON parameter, so a batch takes as many round trips as a single call.
"""

import re
import time
from collections.abc import Collection, Sequence
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any

from django.db import connection, connections, transaction
from django.db.backends.postgresql.base import ServerBindingCursor  # type: ignore[attr-defined]
from django.db.backends.utils import CursorWrapper
from django.db.models import Model
from pydantic_core import to_json

Row = Sequence[Any]
_TYPED = re.compile(r"\$(?:(\w+):)?(bigint|text|uuid|float8|boolean)")
_AMONG = re.compile(r"AMONG \$(bigint|text|uuid)")
_HEX = re.compile(r"HEX\(([\w.]+)\)")
_ROWS = "jsonb_array_elements(%s::jsonb) r"
# A plan made while a table was tiny scans all of it, and PostgreSQL would keep that plan as the table grows.
_PLAN_SECONDS = 3


def as_json(value: Any) -> str:
    return to_json(value, bytes_mode="hex").decode()


def select(statement: str, *parameters: Any) -> list[Row]:
    """Runs a query with typed placeholders such as `$text`. `AMONG $text` takes a list or a set."""
    values = [as_json(value) if isinstance(value, list | set) else value for value in parameters]
    with _cursor() as cursor:
        cursor.execute(_translate(statement, cursor.db.vendor), values)
        return cursor.fetchall()


def select_each(statement: str, rows: Collection[Row]) -> list[Row]:
    """The rows that a query gives for each row of parameters, all together.

    Where those are named tuples, a placeholder can name its field: `$customer_id:text`.
    """
    if not rows:
        return []
    if connection.vendor == "sqlite":
        return [found for row in _in_order(statement, rows) for found in select(statement, *row)]
    return select(_lateral(statement), _in_order(statement, rows))


class Writes:
    """Changes that are made together or not at all. None may depend on another, or touch the same row."""

    def __init__(self) -> None:
        self._vendor = connection.vendor
        self._steps: list[tuple[str, Sequence[Row]]] = []

    def insert(
        self, table: type[Model], columns: tuple[str, ...], rows: Sequence[Row], suffix: str = ""
    ) -> None:
        if rows:
            self._steps.append((_insert(table, columns, suffix, self._vendor), rows))

    def update_each(self, table: type[Model], changes: str, rows: Sequence[Any]) -> None:
        """`UPDATE table SET changes`, which ends in its WHERE, for each row of parameters."""
        if rows:
            self._steps.append((_update(table, changes, self._vendor), _in_order(changes, rows)))

    def run(self) -> None:
        if not self._steps:
            return
        if self._vendor == "sqlite":
            with transaction.atomic(savepoint=False), _cursor() as cursor:
                for statement, rows in self._steps:
                    cursor.executemany(statement, rows)
        else:
            statements, parameters = zip(*self._steps, strict=True)
            with _cursor() as cursor:
                cursor.execute(_as_one(*statements), list(map(as_json, parameters)))


def insert(table: type[Model], columns: tuple[str, ...], rows: Sequence[Row], suffix: str = "") -> None:
    writes = Writes()
    writes.insert(table, columns, rows, suffix)
    writes.run()


def _in_order(statement: str, rows: Collection[Any]) -> list[Row]:
    """Each row's values, one for each placeholder."""
    names = _names(statement)
    return list(map(attrgetter(*names), rows) if all(names) else rows)


@cache
def _names(statement: str) -> list[str]:
    return [name for name, _ in _TYPED.findall(statement)]


def _cursor() -> CursorWrapper:
    database: Any = connections["default"]
    if database.vendor == "sqlite":
        return database.cursor()
    database.close_if_health_check_failed()
    database.ensure_connection()
    if database.is_pooled:
        return database.cursor()  # the next transaction may run where the statement was never prepared
    raw = database.connection
    with database.wrap_database_errors:
        if time.monotonic() - getattr(raw, "planned_at", 0) > _PLAN_SECONDS:
            # The ORM's cursors bind on the client, so they prepare nothing whatever this threshold is.
            raw.prepare_threshold, raw.planned_at = 0, time.monotonic()
            raw.execute("DISCARD PLANS")
        return database._prepare_cursor(ServerBindingCursor(raw))


@cache
def _translate(statement: str, vendor: str) -> str:
    if vendor == "sqlite":
        # A transaction here holds the one write lock, and Django stores UUIDs as hex.
        statement = _HEX.sub(r"\1", statement).replace("FOR NO KEY UPDATE", "").replace("FOR UPDATE", "")
        statement = statement.replace("GREATEST(", "MAX(").replace("LEAST(", "MIN(")
        return _TYPED.sub("%s", _AMONG.sub("IN (SELECT value FROM json_each(%s))", statement))
    statement = _AMONG.sub(r"= ANY(ARRAY(SELECT jsonb_array_elements_text(%s::jsonb)::\1))", statement)
    return _TYPED.sub(r"%s::\2", _HEX.sub(r"replace(\1::text, '-', '')", statement))


def _from_json_row(statement: str) -> str:
    position = count()
    return _translate(
        _TYPED.sub(lambda match: f"(r->>{next(position)})::{match[2]}", statement), "postgresql"
    )


@cache
def _lateral(statement: str) -> str:
    return f"SELECT q.* FROM {_ROWS}, LATERAL ({_from_json_row(statement)}) q"


@cache
def _as_one(*statements: str) -> str:
    *others, last = statements
    steps = ", ".join(f"step{index} AS ({statement})" for index, statement in enumerate(others))
    return f"WITH {steps} {last}" if others else last


@cache
def _update(table: type[Model], changes: str, vendor: str) -> str:
    statement = f"UPDATE {table._meta.db_table} SET {changes}"
    if vendor == "sqlite":
        return _translate(statement, vendor)
    return _from_json_row(statement).replace(" WHERE ", f" FROM {_ROWS} WHERE ")


@cache
def _insert(table: type[Model], columns: tuple[str, ...], suffix: str, vendor: str) -> str:
    head = f"INSERT INTO {table._meta.db_table} AS t ({', '.join(columns)})"
    if vendor == "sqlite":
        return f"{head} VALUES ({', '.join(['%s'] * len(columns))}) {suffix}"
    types = {field.column: field.db_type(connection) for field in table._meta.concrete_fields}
    values = ", ".join(
        f"decode(r->>{index}, 'hex')" if types[column] == "bytea" else f"(r->>{index})::{types[column]}"
        for index, column in enumerate(columns)
    )
    return f"{head} SELECT {values} FROM {_ROWS} {suffix}"
