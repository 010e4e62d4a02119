"""Django's PostgreSQL backend with our limits on every statement, directly or through a pooler.

A pooler such as PgBouncer refuses settings in the start-up message, and may give each transaction to
another server process. So behind one, nothing here outlives its transaction.
"""

import re
from typing import Any, Self

from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus

from kaireon.environment import BUSY_SECONDS

SETTINGS = {
    # A process that froze while it held a model's lock must not stop the others for good.
    "lock_timeout": f"{BUSY_SECONDS}s",
    "idle_in_transaction_session_timeout": "120s",
    # Without fresh statistics, PostgreSQL would sort a whole range of the ledger for its first few rows.
    "enable_bitmapscan": "off",
}
_FOR_THE_TRANSACTION = "".join(f"SET LOCAL {name} = '{value}'; " for name, value in SETTINGS.items())
# What the URL's `options` set has the source "client", and stays.
_FOR_THE_SESSION = """
    SELECT set_config(name, value, false)
    FROM unnest(%s::text[], %s::text[]) ours (name, value) JOIN pg_settings USING (name)
    WHERE source <> 'client'
"""
#: Some other statements, such as CREATE INDEX CONCURRENTLY, refuse to share a transaction.
_QUERY = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|DELETE|WITH|EXPLAIN)\b", re.IGNORECASE)


class PooledCursor(base.Cursor):  # type: ignore[name-defined]
    """Sends the settings with a query that is outside any transaction. One message is one transaction."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        is_alone = self.connection.info.transaction_status == TransactionStatus.IDLE
        if not (is_alone and isinstance(query, str) and _QUERY.match(query)):
            return super().execute(query, params, **options)
        super().execute(_FOR_THE_TRANSACTION + query, params, **options)
        for _ in SETTINGS:
            self.nextset()
        return self


class DatabaseWrapper(base.DatabaseWrapper):
    is_pooled = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        connection.autocommit = True
        # A pooler greets its client with a process id of its own making.
        (process,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        self.is_pooled = process != connection.info.backend_pid
        if self.is_pooled:
            connection.cursor_factory = PooledCursor
        else:
            connection.execute(_FOR_THE_SESSION, [list(SETTINGS), list(SETTINGS.values())])
        return connection

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)  # type: ignore[misc]
        if self.is_pooled and not autocommit:
            with self.wrap_database_errors:
                self.connection.execute(_FOR_THE_TRANSACTION)

    def chunked_cursor(self) -> Any:
        """A cursor on the server would be lost between two transactions."""
        return self.cursor() if self.is_pooled and not self.in_atomic_block else super().chunked_cursor()
