"""Reads a request's body on the event loop, within limits on its size and on the time that it takes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

from models_app.api.bodies import BodyLimit
from models_app.errors import Invalid, TimedOut

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

#: A client that sends or reads nothing for this long is given up on.
IDLE_SECONDS = 30.0
#: So is one whose body falls that far behind this many bytes a second, or a trickle could go on for ever.
SLOWEST_RATE = 4096
#: A refused request's body is discarded for at most this long, and at this many bytes a second.
_DISCARD_SECONDS, _DISCARD_RATE = 0.25, 20_000_000


class _Deadlines(dict[asyncio.Timeout, float]):
    """When each body that is being read is due. They share a timer, since starting one slows every score."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._expire()

    def _expire(self) -> None:
        for timeout, deadline in self.items():
            if deadline <= self._loop.time() and not timeout.expired():
                timeout.reschedule(deadline)
        self._loop.call_later(IDLE_SECONDS / 100, self._expire)


_deadlines_on = lru_cache(maxsize=1)(_Deadlines)


async def receive_body(receive: Receive, body: IO[bytes], limit: BodyLimit | None, length: int = 0) -> None:
    """Writes the request's body into `body`. `length` is its Content-Length, or 0 if it has none."""
    loop = asyncio.get_running_loop()
    deadlines, timeout = _deadlines_on(loop), asyncio.timeout(None)
    deadlines[timeout] = loop.time() + IDLE_SECONDS
    try:
        async with timeout:
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise Invalid("The connection closed before the body was complete.")
                size = body.write(message.get("body", b""))
                if limit:
                    limit.check(body.tell())
                # Granian ends a body with an empty message, and waiting for that would slow every score.
                if not message.get("more_body") or 0 < length == body.tell():
                    return
                deadlines[timeout] = min(deadlines[timeout] + size / SLOWEST_RATE, loop.time() + IDLE_SECONDS)
    except TimeoutError:
        raise TimedOut(
            "request_timeout",
            f"The body stopped for {IDLE_SECONDS:g} s, or came at under {SLOWEST_RATE // 1024} KB a second. "
            "Send it again.",
        ) from None
    finally:
        del deadlines[timeout]


async def discard_body(receive: Receive) -> None:
    """Lets a client finish sending a body that is refused unread, or it may see only a broken connection.

    It goes slowly, so that sending such bodies again and again takes little of the event loop.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_SECONDS):
            while (message := await receive()).get("more_body"):
                await asyncio.sleep(len(message["body"]) / _DISCARD_RATE)
