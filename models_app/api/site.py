"""Passes requests to Django's threads, buffering both ways so that a slow client never holds a thread.

The event loop reads the whole request before a thread gets it, and keeps the reply until the client has read
it. Large bodies spill to anonymous temporary files, which a crash cannot leave behind.
"""

import asyncio
import os
from contextlib import suppress
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from a2wsgi import WSGIMiddleware

from models_app.api.bodies import ANY_BODY
from models_app.api.receiving import IDLE_SECONDS, Message, Receive, Send, receive_body
from models_app.errors import Invalid
from models_app.schemas.types import MAX_BODY_BYTES
from models_app.serving.group_commit import overloaded
from models_app.tables.source import BLOCK, MAX_UPLOAD_BYTES

SITE_THREADS = 8
MAX_SITE_REQUESTS = 200
_PIECE = 256 * 1024


class Site:
    def __init__(self, application: Any) -> None:
        self._django: Any = WSGIMiddleware(application, workers=SITE_THREADS)
        self._requests = 0

    async def answer(self, scope: Message, receive: Receive, send: Send) -> None:
        """Serves one request through Django. If it raises KaireonError, nothing has been sent yet."""
        if not scope["query_string"].isascii():
            raise Invalid("The query string has characters outside ASCII. Percent-encode them as UTF-8.")
        length = int(dict(scope["headers"]).get(b"content-length", 0))
        with SpooledTemporaryFile(_PIECE) as body, SpooledTemporaryFile(_PIECE) as spool:
            if length <= MAX_BODY_BYTES or not scope["path"].startswith("/files/"):
                ANY_BODY.check(length)
                await receive_body(receive, body, ANY_BODY)
                length = body.tell()
            # Spool a large upload only if it is allowed. Otherwise its page refuses it unread.
            elif length <= MAX_UPLOAD_BYTES + BLOCK and await self._may_open(scope):
                await receive_body(receive, body, None)
            body.seek(0)
            reply = _Reply(spool)
            delivery = asyncio.create_task(reply.deliver(send))
            try:
                await self._run(_with_length(scope, length), body, reply.keep)
            except BaseException:
                delivery.cancel()  # a reply that broke off must not look complete
                raise
            await delivery

    async def _may_open(self, scope: Message) -> bool:
        """Whether a GET of the upload page succeeds for this client, so strangers cannot fill the disk."""
        messages: list[Message] = []

        async def note(message: Message) -> None:
            messages.append(message)

        await self._run(_with_length(scope, 0) | {"method": "GET"}, BytesIO(), note)
        return bool(messages[0]["status"] == 200)

    async def _run(self, scope: Message, body: IO[bytes], send: Send) -> None:
        async def replay() -> Message:
            piece = body.read(_PIECE)
            return {"type": "http.request", "body": piece, "more_body": len(piece) == _PIECE}

        if self._requests >= MAX_SITE_REQUESTS:
            raise overloaded()
        self._requests += 1
        try:
            await self._django(scope, replay, send)
        finally:
            self._requests -= 1


class _Reply:
    """Buffers a reply: `keep` takes it from Django's thread, and `deliver` sends it at the client's pace."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._head: Message = {}
        self._news = asyncio.Event()
        self._complete = self._abandoned = False
        self._failure: OSError | None = None

    async def keep(self, message: Message) -> None:
        # This must not raise: a2wsgi would stop reading the reply, and its thread would wait for good.
        if message["type"] == "http.response.start":
            self._head = message
        elif not (self._abandoned or self._failure):
            try:
                self._spool.seek(0, os.SEEK_END)
                self._spool.write(message["body"])
                self._complete = not message.get("more_body")
            except OSError as error:  # the disk is full
                self._failure = error
        self._news.set()

    async def deliver(self, send: Send) -> None:
        try:
            await self._news.wait()
            delivered, position = await _sent(send, self._head), 0
            while delivered:
                if self._failure:
                    raise self._failure
                self._news.clear()
                self._spool.seek(position)
                piece = self._spool.read(_PIECE)
                position += len(piece)
                if self._complete and len(piece) < _PIECE:
                    await _sent(send, {"type": "http.response.body", "body": piece})
                    return
                if piece:
                    delivered = await _sent(
                        send, {"type": "http.response.body", "body": piece, "more_body": True}
                    )
                else:
                    await self._news.wait()
        finally:
            self._abandoned = True


async def _sent(send: Send, message: Message) -> bool:
    """Sends one ASGI message. Returns False if the client has gone, or has stopped reading."""
    with suppress(Exception):
        async with asyncio.timeout(IDLE_SECONDS):
            await send(message)
        return True
    return False


def _with_length(scope: Message, length: int) -> Message:
    """The ASGI scope with Content-Length set. Without it, Django would read a chunked body as empty."""
    headers = [pair for pair in scope["headers"] if pair[0] not in (b"content-length", b"transfer-encoding")]
    return {**scope, "headers": [*headers, (b"content-length", b"%d" % length)]}
