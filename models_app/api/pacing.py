"""Keeps pages from taking score's time. They share one interpreter, which runs one thread at a time."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from models_app.serving.group_commit import ActiveCallers

#: Under load, pages rest for so many times as long as they took, and for at most so many seconds.
REST, LONGEST_REST = 5, 1.0


class PagePacer:
    """A page that comes alone is not delayed, and neither is any while traffic is light."""

    def __init__(self, callers: ActiveCallers) -> None:
        self._callers = callers
        self._rests_until = 0.0

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[None]:
        await asyncio.sleep(max(self._rests_until - time.monotonic(), 0))
        started = time.monotonic()
        yield
        now = time.monotonic()
        if self._callers.seen_at > started:
            rested = max(self._rests_until, now) + REST * (now - started)
            self._rests_until = min(rested, now + LONGEST_REST)
