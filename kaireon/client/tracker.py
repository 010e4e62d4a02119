"""Takes tracked outcomes without waiting, and runs the thread that delivers them."""

import atexit
import random
import threading
import time
import weakref
from collections.abc import Callable
from logging import ERROR, WARNING
from pathlib import Path
from typing import Any

from .delivery import Delivery
from .forks import PerProcess
from .reports import Reports, logger
from .shapes import Unavailable
from .stores import new_name

_GATHER_SECONDS = 0.1  # outcomes that come this close together share a request
_LONGEST_PAUSE = 5  # between attempts in an outage, and between looks into an idle spool
_CLOSING_SECONDS = 5
_SPOOLED_CLOSING_SECONDS = 0.5  # when all that waits is safe in the spool
#: The trackers whose thread is running.
_running = PerProcess(set["Tracker"])


class Tracker:
    """One client's tracked outcomes in one process. What a parent holds in memory is its own to deliver.

    Each `put` and `flush` takes a ticket, and a round of delivery answers the tickets taken before it began.
    """

    def __init__(
        self, send: Callable[[bytes], Any], folder: Path | None, backlog: int, owner: weakref.ref[Any]
    ) -> None:
        self._delivery, self._owner, self._reports = Delivery(send, folder, backlog), owner, Reports()
        self._changed, self._hurry = threading.Condition(), threading.Event()
        self._tickets = self._delivered = self._failed = self._dropped = 0
        self._is_running = self._is_closed = False

    @property
    def lost(self) -> int:
        return self._dropped + self._delivery.given_up

    def put(self, data: bytes | None) -> None:
        if data is None:
            return
        name = new_name()
        if not self._spooled(name, data) and not self._delivery.memory.put(name, data):
            with self._changed:
                self._dropped += 1
            message = "The backlog is full, so newly tracked outcomes are lost: %d so far."
            self._reports.log(ERROR, "full", message, self._dropped)
        self.wake()

    def _spooled(self, name: str, data: bytes) -> bool:
        if spool := self._delivery.spool:
            try:
                spool.put(name, data)
                return True
            except OSError as error:
                message = "The spool %s takes no outcomes, so they wait in memory: %s"
                self._reports.log(ERROR, "spool", message, spool.folder.parent, error)
        return False

    def wake(self) -> int:
        """Asks for a round of delivery, and returns the ticket."""
        with self._changed:
            if self._tickets == self._delivered:
                self._changed.notify_all()
            self._tickets += 1
            self._is_closed = False
            if not self._is_running:
                try:
                    threading.Thread(target=self._run, name="kaireon-track", daemon=True).start()
                except RuntimeError as error:
                    self._reports.log(ERROR, "thread", "Tracked outcomes wait for a thread: %s", error)
                else:
                    self._is_running = True
                    _running.get().add(self)
            return self._tickets

    def flush(self, seconds: float, *, until_failure: bool = False) -> bool:
        with self._changed:
            ticket = self.wake()
            self._hurry.set()
            self._changed.wait_for(
                lambda: self._delivered >= ticket or (until_failure and self._failed >= ticket), seconds
            )
            return self._delivered >= ticket

    def close(self, seconds: float = _CLOSING_SECONDS) -> None:
        """Stops watching the spool. The thread goes on for as long as outcomes wait in memory."""
        if self._tickets > self._delivered:
            is_safe = not len(self._delivery.memory)
            self.flush(min(seconds, _SPOOLED_CLOSING_SECONDS) if is_safe else seconds, until_failure=is_safe)
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        pause = _GATHER_SECONDS
        while True:
            if self._hurry.wait(pause * random.uniform(0.5, 1)):
                self._hurry.clear()
                pause = _GATHER_SECONDS
            ticket = self._tickets
            try:
                is_complete, has_failed = self._delivery.run(), False
            except Exception as error:  # whatever went wrong, the outcomes stay and the thread lives
                is_complete, has_failed = False, True
                level = WARNING if isinstance(error, Unavailable) else ERROR
                self._reports.log(level, f"delivery {level}", "Tracked outcomes are waiting: %s", error)
            pause = min(2 * pause, _LONGEST_PAUSE) if has_failed else _GATHER_SECONDS
            with self._changed:
                self._delivered = ticket if is_complete else self._delivered
                self._failed = ticket if has_failed else self._failed
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._tickets > self._delivered or self._is_closed, _LONGEST_PAUSE
                )
                if self._tickets == ticket and not self._has_work():
                    self._is_running = False
                    _running.get().discard(self)
                    return

    def _has_work(self) -> bool:
        """A spool is watched while its client is in use, since another process may die and leave outcomes."""
        is_in_use = not self._is_closed and self._owner() is not None
        return bool(len(self._delivery.memory) or (self._delivery.spool and is_in_use))


@atexit.register
def _close_all() -> None:
    deadline = time.monotonic() + _CLOSING_SECONDS
    trackers = list(_running.get())
    for tracker in trackers:
        tracker._hurry.set()
    for tracker in trackers:
        tracker.close(deadline - time.monotonic())
        if left := len(tracker._delivery.memory):
            logger.error(
                "%d tracked outcomes may be lost, because the process ends with them in memory.", left
            )
