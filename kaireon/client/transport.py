"""HTTP requests that keep to one deadline, and are sent again only where that is harmless."""

import http.client
import io
import random
import socket
import threading
import time
from concurrent import futures
from contextvars import ContextVar
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NewConnectionError

from .forks import PerProcess
from .shapes import ApiError, Unavailable

#: When a call was made, if it then had to wait for a thread. Its timeout runs from that moment.
CALLED_AT: ContextVar[float] = ContextVar("called_at")


class Transport:
    def __init__(self, key: str) -> None:
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        # Processes that shared a connection would read each other's replies.
        self._pool = PerProcess(_new_pool)

    def call(
        self, method: str, url: str, data: bytes | None, *, repeatable: bool, seconds: float, retries: int
    ) -> Any:
        """`repeatable` says that sending the request twice has the same effect as sending it once."""
        deadline, attempt = CALLED_AT.get(time.monotonic()) + seconds, 0
        while True:
            try:
                return self._send(method, url, data, deadline)
            except Unavailable as error:
                pause = 0.05 * 3**attempt * random.uniform(0.5, 1.5)
                harmless = repeatable or error.code in ("unreachable", "overloaded")
                if not harmless or attempt >= retries or time.monotonic() + pause >= deadline:
                    raise
            time.sleep(pause)
            attempt += 1

    def close(self) -> None:
        self._pool.get().clear()

    def _send(self, method: str, url: str, data: bytes | None, deadline: float) -> Any:
        _DEADLINE.set(deadline)
        if (timeout := deadline - time.monotonic()) <= 0:
            raise Unavailable("unreachable", "The time ran out before the request could be sent.")
        try:
            reply = self._pool.get().request(method, url, body=data, headers=self._headers, timeout=timeout)
        except HTTPError as error:
            # A refused connection is a ConnectTimeoutError too. After either, nothing was sent.
            code = "unreachable" if isinstance(error, ConnectTimeoutError) else "no_reply"
            raise Unavailable(code, _in_plain_words(error, url)) from error
        if reply.status == 204:
            return None
        try:
            content = reply.json()
            if reply.status < 300 or "results" in content:
                return content
            code, message = content["error"]["code"], content["error"]["message"]
        except (ValueError, TypeError, KeyError):
            code, message = "bad_reply", f"The reply, HTTP {reply.status}, is not Kaireon's. Check the URL."
        if reply.status == 404 and "/api/v1/api/v1/" in url:
            message = "The path has /api/v1 twice. Leave it out of the URL, since the client adds it."
        raise (Unavailable if reply.status >= 500 or reply.status == 429 else ApiError)(
            code, message, reply.status
        )


def _in_plain_words(error: HTTPError, url: str) -> str:
    host = url.split("/")[2].rpartition("@")[2]
    if isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(error, NewConnectionError):
        return f"{host} did not answer in time."
    return f"The connection to {host} failed: {error.__cause__ or error.__context__ or error}"


# urllib3's timeout restarts at each read, and omits the DNS lookup. The classes below enforce one deadline.
_DEADLINE: ContextVar[float] = ContextVar("deadline")
_PIECE_BYTES = 16_384  # one TLS record


def _seconds_left() -> float:
    seconds = _DEADLINE.get() - time.monotonic()
    if seconds <= 0:
        raise TimeoutError("timed out")
    return seconds


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, file: Any) -> None:
        self._sock, self._file = sock, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._sock.settimeout(_seconds_left())
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Reader(sock, self.fp.detach()))


class _Connection(HTTPConnection):
    response_class = _Response

    def connect(self) -> None:
        """Connects in a thread, so that the deadline also covers the DNS lookup, which cannot time out."""
        connect, connected = super().connect, futures.Future[None]()

        def run() -> None:
            try:
                connect()
                connected.set_result(None)
            except Exception as error:
                connected.set_exception(error)

        try:
            threading.Thread(target=run, daemon=True).start()
        except RuntimeError:  # Python 3.12 starts no thread at exit, when the last outcomes are sent
            run()
        try:
            connected.result(_seconds_left())
        except TimeoutError:
            raise ConnectTimeoutError(f"No connection to {self.host} was made in time.") from None

    def send(self, data: Any) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            if self.sock is None:
                self.connect()
            self.sock.settimeout(_seconds_left())
            super().send(data[start : start + _PIECE_BYTES])


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


def _new_pool() -> urllib3.PoolManager:
    pool = urllib3.PoolManager(maxsize=32, retries=False)
    pool.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pool
