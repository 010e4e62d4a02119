"""Django's SQLite backend in WAL mode, with writers taking turns on a file lock.

SQLite's own busy handler backs off for up to 100 ms, which a steady writer turns into seconds.
"""

import fcntl
import sqlite3
import time
from io import FileIO
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from kaireon.environment import BUSY_SECONDS


class DatabaseWrapper(base.DatabaseWrapper):
    _turn: FileIO | None = None

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # Two processes that switch a new file at once would fail without waiting.
            self._take_turn()
            try:
                connection.execute("PRAGMA journal_mode=WAL")
            finally:
                self._end_turn()
        return connection

    def _start_transaction_under_autocommit(self) -> None:
        self._take_turn()
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self._end_turn()
            raise

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self._end_turn()

    def _rollback(self) -> None:
        try:
            super()._rollback()  # type: ignore[misc]
        finally:
            self._end_turn()

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self._end_turn()

    def _take_turn(self) -> None:
        # Two locks: a writer holds "door" while it waits for "turn", the right to write. So a writer that
        # has just finished must queue again, and cannot take "turn" back ahead of the one that waits.
        deadline = time.monotonic() + BUSY_SECONDS
        with self._lock("door", deadline):
            self._turn = self._lock("turn", deadline)

    def _end_turn(self) -> None:
        if self._turn is not None:
            self._turn.close()
            self._turn = None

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
