"""Tunes Python's thread switching for latency while single calls arrive, and otherwise for throughput."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

#: A call with fewer than _BULK_ITEMS items turns low-latency mode on for LOW_LATENCY_SECONDS.
_BULK_ITEMS, LOW_LATENCY_SECONDS = 25, 2.0
#: Seconds that a thread may hold the GIL. A commit releases the GIL at each query, and the short interval
#: gets it back quickly from a busy page. Bulk commits use the long one, since frequent switching delays them
#: all.
SHORT_INTERVAL, LONG_INTERVAL = 0.0005, 0.03


class LatencyMode:
    """Tracks whether this process has had small calls lately, and sets the switch interval to suit."""

    def __init__(self) -> None:
        self._on_until = -math.inf
        self._commits = 0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._on_until

    def note_call(self, items: int) -> None:
        if items < _BULK_ITEMS:
            self._on_until = time.monotonic() + LOW_LATENCY_SECONDS
            sys.setswitchinterval(SHORT_INTERVAL)

    @contextmanager
    def committing(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, commits: int) -> None:
        self._commits += commits
        sys.setswitchinterval(LONG_INTERVAL if self._commits and not self.is_on else SHORT_INTERVAL)
