"""Batched SQL for the score and respond path, where the ORM would cost more than the database does.

Statements are written once for both databases. On PostgreSQL a list of any length travels as one JSON
parameter, so a batch takes as many round trips as a single call.
"""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import count
from typing import Any

from django.db import connection, models
from pydantic_core import to_json

Row = Sequence[Any]
_TYPED = re.compile(r"\$(bigint|text|uuid|float8)")
_AMONG = re.compile(r"AMONG \$(bigint|text|uuid)")
_HEX = re.compile(r"HEX\(([\w.]+)\)")


def as_json(value: Any) -> str:
    return to_json(value).decode()


def select(statement: str, *parameters: Any) -> list[Row]:
    """Runs a query with typed placeholders such as `$text`. `AMONG $text` takes a collection."""
    values = [as_json(value) if isinstance(value, list | set | tuple) else value for value in parameters]
    with connection.cursor() as cursor:
        cursor.execute(_translate(statement, connection.vendor), values)
        return cursor.fetchall()


def select_each(statement: str, rows: Collection[Row]) -> list[Row]:
    """The rows that a query gives for each row of parameters, all together."""
    if not rows:
        return []
    if connection.vendor == "sqlite":
        return [found for row in rows for found in select(statement, *row)]
    with connection.cursor() as cursor:
        cursor.execute(_lateral(statement), [as_json(rows)])
        return cursor.fetchall()


def update_each(table: type[models.Model], changes: str, rows: Sequence[Row]) -> None:
    """Runs `UPDATE table SET changes`, which ends in its WHERE, for each row of parameters."""
    _write(_update(table, changes, connection.vendor), rows)


def insert(
    table: type[models.Model], columns: tuple[str, ...], rows: Sequence[Row], suffix: str = ""
) -> None:
    _write(_insert(table, columns, suffix, connection.vendor), rows)


def _write(statement: str, rows: Sequence[Row]) -> None:
    if rows:
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                cursor.executemany(statement, rows)
            else:
                cursor.execute(statement, [as_json(rows)])


@cache
def _translate(statement: str, vendor: str) -> str:
    if vendor == "sqlite":
        # A transaction here holds the one write lock, and Django stores UUIDs as hex.
        statement = _HEX.sub(r"\1", statement).replace("FOR NO KEY UPDATE", "")
        statement = statement.replace("GREATEST(", "MAX(").replace("LEAST(", "MIN(")
        return _TYPED.sub("%s", _AMONG.sub("IN (SELECT value FROM json_each(%s))", statement))
    statement = _AMONG.sub(r"= ANY(ARRAY(SELECT jsonb_array_elements_text(%s::jsonb)::\1))", statement)
    return _TYPED.sub(r"%s::\1", _HEX.sub(r"replace(\1::text, '-', '')", statement))


def _from_json_row(statement: str) -> str:
    position = count()
    bound = _TYPED.sub(lambda match: f"(r->>{next(position)})::{match[1]}", statement)
    return _translate(bound, "postgresql")


@cache
def _lateral(statement: str) -> str:
    return f"SELECT q.* FROM jsonb_array_elements(%s::jsonb) r, LATERAL ({_from_json_row(statement)}) q"


@cache
def _update(table: type[models.Model], changes: str, vendor: str) -> str:
    statement = f"UPDATE {table._meta.db_table} SET {changes}"
    if vendor == "sqlite":
        return _translate(statement, vendor)
    return _from_json_row(statement).replace(" WHERE ", " FROM jsonb_array_elements(%s::jsonb) r WHERE ")


@cache
def _insert(table: type[models.Model], columns: tuple[str, ...], suffix: str, vendor: str) -> str:
    head = f"INSERT INTO {table._meta.db_table} AS t ({', '.join(columns)})"
    if vendor == "sqlite":
        return f"{head} VALUES ({', '.join(['%s'] * len(columns))}) {suffix}"
    types = {field.column: field.db_type(connection) for field in table._meta.concrete_fields}
    values = ", ".join(f"(r->>{index})::{types[column]}" for index, column in enumerate(columns))
    return f"{head} SELECT {values} FROM jsonb_array_elements(%s::jsonb) r {suffix}"
