"""Django's PostgreSQL backend with our settings on every statement, directly or through a pooler.

A pooler such as PgBouncer refuses settings in the start-up message, and may run each transaction on a
different server process. So behind one, the settings are sent again with every transaction. That keeps
them from the pool's other clients, and adds a round trip to a transaction of several statements.
"""

import re
from typing import Any, Self

from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus

from kaireon.environment import BUSY_SECONDS

#: The URL's `options` can change these.
LIMITS = {
    # A process that froze while it held a model's lock must not stop the others for good.
    "lock_timeout": f"{BUSY_SECONDS}s",
    "idle_in_transaction_session_timeout": "120s",
    # Without fresh statistics, PostgreSQL would sort a whole range of the ledger for its first few rows.
    "enable_bitmapscan": "off",
}
# The guarantees rest on the other settings, so nothing may replace them:
# - Code that has waited for a model's lock must see what the last holder committed.
# - Floats must not be rounded as they are read.
# - A reply must wait for the disk. It does with any synchronous_commit but `off`, so the others are kept.
_ISOLATION = "ISOLATION LEVEL READ COMMITTED"
_EXACT_AND_DURABLE = """SELECT set_config('extra_float_digits', '1', {local}), set_config(
    'synchronous_commit', COALESCE(NULLIF(current_setting('synchronous_commit'), 'off'), 'on'), {local})"""

_FOR_THE_TRANSACTION = (
    f"SET TRANSACTION {_ISOLATION}",
    *(f"SET LOCAL {name} = '{value}'" for name, value in LIMITS.items()),
    _EXACT_AND_DURABLE.format(local="true"),
)
_FOR_THE_SESSION = (
    f"SET SESSION CHARACTERISTICS AS TRANSACTION {_ISOLATION}",
    # A setting from the URL's `options` has the source "client".
    *(
        f"SELECT set_config(name, '{value}', false) FROM pg_settings "
        f"WHERE name = '{name}' AND source <> 'client'"
        for name, value in LIMITS.items()
    ),
    _EXACT_AND_DURABLE.format(local="false"),
)
#: The statements to send settings with. Others, such as CREATE INDEX CONCURRENTLY, cannot share a
#: transaction.
_QUERY = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|DELETE|WITH|EXPLAIN)\b", re.IGNORECASE)


class PooledCursor(base.Cursor):  # type: ignore[name-defined]
    """Prefixes the settings to a query outside any transaction. Sent together, they are one transaction."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        is_alone = self.connection.info.transaction_status == TransactionStatus.IDLE
        if not (is_alone and isinstance(query, str) and _QUERY.match(query)):
            return super().execute(query, params, **options)
        super().execute("; ".join([*_FOR_THE_TRANSACTION, query]), params, **options)
        for _ in _FOR_THE_TRANSACTION:
            self.nextset()
        return self


class DatabaseWrapper(base.DatabaseWrapper):
    is_pooled = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        connection.autocommit = True
        # Detect a pooler: the process id that it reports at start-up is not the real backend's.
        (process,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        self.is_pooled = process != connection.info.backend_pid
        if self.is_pooled:
            connection.cursor_factory = PooledCursor
        else:
            connection.execute("; ".join(_FOR_THE_SESSION))
        return connection

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)  # type: ignore[misc]
        if self.is_pooled and not autocommit:
            with self.wrap_database_errors:
                self.connection.execute("; ".join(_FOR_THE_TRANSACTION))

    def chunked_cursor(self) -> Any:
        """Behind a pooler, uses a server-side cursor only inside a transaction, as it would be lost after."""
        return self.cursor() if self.is_pooled and not self.in_atomic_block else super().chunked_cursor()
