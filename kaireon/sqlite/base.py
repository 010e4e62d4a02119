"""Django's SQLite backend in WAL mode, with writers taking turns on a file lock.

SQLite's own busy handler sleeps for up to 100 ms between tries, so a steady writer can starve the others.
"""

import fcntl
import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from io import FileIO
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from kaireon.environment import BUSY_SECONDS

_WRITE = re.compile(
    r"\s*(WITH\b.*\b)?(INSERT|UPDATE|DELETE|REPLACE|CREATE|ALTER|DROP|ANALYZE|VACUUM)\s",
    re.IGNORECASE | re.DOTALL,
)


@lru_cache(maxsize=64)
def _is_write(query: str) -> bool:
    """Whether a statement writes. Cached, since matching a long WITH costs a third of running it."""
    return _WRITE.match(query) is not None


class Cursor(base.SQLiteCursorWrapper):
    """Takes the write lock for a write outside any transaction, such as a login's."""

    wait_for_turn: Callable[[], FileIO]
    _turn: FileIO | None = None

    def execute(self, query: str, params: Any = None) -> Any:
        return self._in_turn(super().execute, query, params)

    def executemany(self, query: str, param_list: Any) -> Any:
        return self._in_turn(super().executemany, query, param_list)

    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        if param_names is None and "%%" not in query:
            return query.replace("%s", "?")  # Django's regular expression can take longer than the statement
        return super().convert_query(query, param_names=param_names)  # type: ignore[misc]

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def _in_turn(self, run: Callable[[str, Any], Any], query: str, parameters: Any) -> Any:
        if self.connection.in_transaction or not _is_write(query):
            return run(query, parameters)
        self._turn = self._turn or self.wait_for_turn()
        try:
            return run(query, parameters)
        finally:
            # With RETURNING, the write goes on until its rows are read. Then `close` ends the turn.
            if self.description is None:
                self._end_turn()

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.close()
            self._turn = None


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._turn = ExitStack()  # holds the write lock during a transaction, and closing it releases that

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # Two processes that switch a new file at once would fail without waiting.
            with self._wait_for_turn():
                connection.execute("PRAGMA journal_mode=WAL")
        return connection

    def create_cursor(self, name: str | None = None) -> Cursor:
        cursor: Cursor = self.connection.cursor(factory=Cursor)
        cursor.wait_for_turn = self._wait_for_turn
        return cursor

    def _start_transaction_under_autocommit(self) -> None:
        self._turn.enter_context(self._wait_for_turn())
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self._turn.close()
            raise

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self._turn.close()

    def _rollback(self) -> None:
        with self._turn:
            super()._rollback()  # type: ignore[misc]

    def _close(self) -> None:
        with self._turn:
            super()._close()  # type: ignore[misc]

    def _wait_for_turn(self) -> FileIO:
        # Two locks: a writer holds "door" while it waits for "turn", the right to write. So a writer that
        # has just finished must queue again, and cannot take "turn" back ahead of the one that waits.
        deadline = time.monotonic() + BUSY_SECONDS
        with self._lock("door", deadline):
            return self._lock("turn", deadline)

    def _lock(self, name: str, deadline: float) -> FileIO:
        file = FileIO(f"{self.settings_dict['NAME']}-{name}", "a")
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            except BlockingIOError:
                if time.monotonic() > deadline:
                    file.close()
                    raise OperationalError("database is locked") from None
                time.sleep(0.0005)
