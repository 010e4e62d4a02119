"""Turns a statement that was written once into each database's own SQL.

| Written | Means |
|---|---|
| `$text` | A parameter of that type. `$name:text` takes it from that field of a named tuple. |
| `AMONG $text` | Is one of a list of them. |
| `HEX(d.id)` | A UUID as 32 hex digits. |
"""

import re
from functools import cache, lru_cache
from itertools import count

from django.db import connection
from django.db.models import Model

_TYPED = re.compile(r"(AMONG )?\$(?:(\w+):)?(bigint|text|uuid|float8|boolean)")
_HEX = re.compile(r"HEX\(([\w.]+)\)")
_ROWS = "jsonb_array_elements(%s::jsonb) r"


@cache
def field_names(statement: str) -> list[str]:
    """The field name in each of a statement's placeholders, in order. Empty for one without a name."""
    return [name for _, name, _ in _TYPED.findall(statement)]


@cache
def for_sqlite(statement: str) -> str:
    # SQLite needs no row locks, since a transaction holds its one write lock. Django stores its UUIDs as hex.
    statement = _HEX.sub(r"\1", statement).replace("FOR NO KEY UPDATE", "").replace("FOR UPDATE", "")
    statement = statement.replace("FOR KEY SHARE", "").replace("GREATEST(", "MAX(").replace("LEAST(", "MIN(")
    return _TYPED.sub(lambda match: "IN (SELECT value FROM json_each(%s))" if match[1] else "%s", statement)


@cache
def for_postgresql(statement: str, *, from_rows: bool = False) -> str:
    """Translates a statement. With `from_rows`, placeholders read from a JSON array aliased `r`."""
    position = count()

    def parameter(match: re.Match[str]) -> str:
        among, _, kind = match.groups()
        if among:
            array = f"r->{next(position)}" if from_rows else "%s::jsonb"
            return f"= ANY(ARRAY(SELECT jsonb_array_elements_text({array})::{kind}))"
        return f"(r->>{next(position)})::{kind}" if from_rows else f"%s::{kind}"

    return _TYPED.sub(parameter, _HEX.sub(r"encode(uuid_send(\1), 'hex')", statement))


@cache
def postgresql_select_each(statement: str) -> str:
    return f"SELECT q.* FROM {_ROWS}, LATERAL ({for_postgresql(statement, from_rows=True)}) q"


@cache
def postgresql_update_each(statement: str) -> str:
    changes, condition = for_postgresql(statement, from_rows=True).split(" WHERE ")
    column, _, array = condition.partition(" = ANY")
    if not array:
        return f"{changes} FROM {_ROWS} WHERE {condition}"
    # OFFSET 0 makes PostgreSQL parse each list only once. The always-true filter lowers the planner's
    # estimate from a hundred lists to one, so that it uses the index unless the table is tiny.
    lists = f"SELECT r, {array} AS list FROM {_ROWS} WHERE jsonb_typeof(r) = 'array' OFFSET 0"
    return f"{changes} FROM ({lists}) lists WHERE {column} = ANY(list)"


@lru_cache(maxsize=256)
def postgresql_as_one(*statements: str) -> str:
    """Combines writes into one statement with CTEs, so that they take one round trip."""
    *others, last = statements
    steps = ", ".join(f"step{index} AS ({statement})" for index, statement in enumerate(others))
    return f"WITH {steps} {last}" if others else last


@cache
def postgresql_types(table: type[Model]) -> dict[str, str]:
    return {str(field.column): str(field.db_type(connection)) for field in table._meta.concrete_fields}


@lru_cache(maxsize=256)
def postgresql_insert(
    table: type[Model], shared: tuple[str, ...], binary: tuple[str, ...], own: tuple[str, ...], suffix: str
) -> str:
    """Builds a multi-row INSERT.

    Its parameters are an array for each `binary` column, the rows of the `own` columns as JSON, and the
    `shared` columns' single values as JSON. A group with no columns has no parameter.
    """
    types = postgresql_types(table)

    def values(array: str, columns: tuple[str, ...]) -> list[str]:
        return [
            f"decode({array}->>{at}, 'base64')"
            if types[name] == "bytea"
            else f"({array}->>{at})::{types[name]}"
            for at, name in enumerate(columns)
        ]

    # Set-returning functions in one select list advance together, like `zip`.
    lists = [f"unnest(%s::{types[name]}[]) AS {name}" for name in binary]
    lists += ["jsonb_array_elements(%s::jsonb) AS r"] * bool(own)
    selected, source = [*binary, *values("r", own)], f"(SELECT {', '.join(lists)}) rows"
    if shared:
        # OFFSET 0 makes PostgreSQL convert the shared values once, not once per row.
        once = f"(SELECT {', '.join(values('j', shared))} FROM CAST(%s AS jsonb) j OFFSET 0) s"
        selected, source = [*selected, "s.*"], f"{source}, {once}"
    return f"{_into(table, binary + own + shared)} SELECT {', '.join(selected)} FROM {source} {suffix}"


@lru_cache(maxsize=256)
def sqlite_insert(
    table: type[Model], shared: tuple[str, ...], own: tuple[str, ...], suffix: str, rows: int
) -> str:
    """Builds an INSERT of `rows` rows. Its parameters are the `shared` values, then each row's `own`."""
    values = "VALUES " + ", ".join([f"({', '.join(['%s'] * len(own))})"] * rows)
    # SQLite's grammar needs the WHERE between a SELECT and an ON CONFLICT.
    source = f"SELECT {'%s, ' * len(shared)}* FROM ({values}) WHERE true" if shared else values
    return f"{_into(table, shared + own)} {source} {suffix}"


def _into(table: type[Model], columns: tuple[str, ...]) -> str:
    return f"INSERT INTO {table._meta.db_table} AS t ({', '.join(columns)})"
