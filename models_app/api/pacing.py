"""Throttles web pages under load. They share the GIL with score and respond, and would slow those down."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from models_app.serving.group_commit import ActiveCallers

#: After a page that ran under load, the next waits REST times as long as it took, up to LONGEST_REST seconds.
REST, LONGEST_REST = 5, 1.0


class PagePacer:
    """Spaces out page requests while commits are busy. An occasional page is not delayed."""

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
