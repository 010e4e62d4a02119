"""Notices a caller who hangs up while their score waits. Nobody sees that offer, so it must not be stored.

Listening for the end of a connection costs as much as a score. So it starts only once a call has waited, or
when the event loop has just stood still, and calls may have been lying in their sockets.
"""

import asyncio
import time

from models_app.api.receiving import Receive
from models_app.serving.calls import Presence

_TICK_SECONDS = 0.05
#: A gap this long between ticks is a stall. For as long again, each call is checked before it is queued.
_STALL_SECONDS = 0.25
#: How long the web server may need to report a connection that was closed beforehand.
_REPORT_SECONDS = 0.01


class HangUps:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._unwatched: dict[Presence, tuple[Receive, float]] = {}
        self._watchers: dict[Presence, asyncio.Task[None]] = {}
        self._ticked_at, self._wary_until = time.monotonic(), 0.0
        self._tick()

    async def add(self, presence: Presence, receive: Receive) -> None:
        """Call it once the body is read."""
        now = time.monotonic()
        if now < self._wary_until or now - self._ticked_at > _STALL_SECONDS:
            await asyncio.wait([self._watch(presence, receive)], timeout=_REPORT_SECONDS)
        else:
            self._unwatched[presence] = receive, now

    def remove(self, presence: Presence) -> None:
        self._unwatched.pop(presence, None)
        if watcher := self._watchers.pop(presence, None):
            watcher.cancel()

    def _tick(self) -> None:
        if (now := time.monotonic()) - self._ticked_at > _STALL_SECONDS:
            self._wary_until = now + _STALL_SECONDS
        self._ticked_at = now
        for presence, (receive, since) in list(self._unwatched.items()):
            if now - since > _TICK_SECONDS / 2:
                del self._unwatched[presence]
                self._watch(presence, receive)
        self._loop.call_later(_TICK_SECONDS, self._tick)

    def _watch(self, presence: Presence, receive: Receive) -> asyncio.Task[None]:
        async def listen() -> None:
            for _ in range(2):  # the empty message that ends a body may come first
                presence.has_left = presence.has_left or (await receive())["type"] == "http.disconnect"

        self._watchers[presence] = watcher = asyncio.create_task(listen())
        return watcher
