"""A database's tables as lines of text, without column order and the names that Django makes up."""

import re

from django.db import connection

#: The install that is compared has a user and keys.
_SET_UP = ("models_app_user", "models_app_apikey", "models_app_auditentry")
_STORAGE = """SELECT relname, reloptions::text, attname, attstorage, format_type(atttypid, atttypmod)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND attnum > 0 AND NOT attisdropped"""
_DEFINITIONS = {
    "sqlite": ["SELECT sql FROM sqlite_master WHERE type = 'index' AND sql LIKE '%% WHERE %%'"],
    "postgresql": [
        _STORAGE,
        "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND indexdef LIKE '%% WHERE %%'",
        "SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'c'",
    ],
}


def describe():
    lines, look = [], connection.introspection
    with connection.cursor() as cursor:
        for table in look.table_names(cursor):
            cursor.execute(f"SELECT COUNT(*) FROM {table}")
            if table.startswith("models_app") and table not in _SET_UP:
                lines.append((table, cursor.fetchone()))
            for each in look.get_table_description(cursor, table):
                lines.append((table, each.name, each.type_code, each.null_ok, each.default))
            for name, each in look.get_constraints(cursor, table).items():
                kinds = [each[kind] for kind in ("primary_key", "unique", "foreign_key", "check", "index")]
                is_made_up = re.match(r"models_app_|__|fk_", name)
                lines.append((table, "" if is_made_up else name, each["columns"], kinds))
        for query in ("SELECT app, name FROM django_migrations", *_DEFINITIONS[connection.vendor]):
            cursor.execute(query, [])
            lines += cursor.fetchall()
    return sorted(map(repr, lines))
