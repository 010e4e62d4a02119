"""Whether a web process has callers who want a quick answer, or only bulk calls."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

#: A call with fewer items is in a hurry, and another like it is expected for this long.
_BULK_ITEMS, HURRY_SECONDS = 100, 2.0
#: How long one thread may keep the interpreter from the others. Score gives it up at each query, and must get
#: it back soon from a busy page. But two bulk commits that keep swapping both reach the database late.
SHORT_TURN, LONG_TURN = 0.0005, 0.03


class Haste:
    def __init__(self) -> None:
        self._wanted_until = -math.inf
        self._commits = 0

    @property
    def is_wanted(self) -> bool:
        return time.monotonic() < self._wanted_until

    def note_call(self, items: int) -> None:
        if items < _BULK_ITEMS:
            self._wanted_until = time.monotonic() + HURRY_SECONDS
            sys.setswitchinterval(SHORT_TURN)

    @contextmanager
    def committing(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, commits: int) -> None:
        self._commits += commits
        sys.setswitchinterval(LONG_TURN if self._commits and not self.is_wanted else SHORT_TURN)
