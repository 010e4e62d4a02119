"""Tunes Python's thread switching for latency while single calls arrive, and otherwise for throughput."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

#: After a call with fewer items than this, latency matters for this many seconds.
_BULK_ITEMS, LOW_LATENCY_SECONDS = 100, 2.0
#: How long a thread may hold the GIL. A commit releases it at each query, and needs it back soon from a busy
#: page. But two bulk commits that keep swapping it both reach the database late.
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
