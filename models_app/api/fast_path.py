"""The ASGI application. It answers score and respond itself, and passes the rest to Django's threads.

Score and respond thus skip Django's middleware, share commits, and never queue behind a slow page.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from io import BytesIO
from typing import Any

from django.conf import settings
from django.db import close_old_connections

from models_app.accounts.addresses import forwarded_for, visitor_address
from models_app.api import bodies, metrics
from models_app.api.auth import Caller, look_up, no_key, presented_key, trusted_caller
from models_app.api.errors import error_reply
from models_app.api.hang_ups import HangUps
from models_app.api.pacing import PagePacer
from models_app.api.receiving import Message, Receive, Send, discard_body, receive_body
from models_app.api.route import VISITOR, Envelope, Route
from models_app.api.route_table import commit_threads, find_route
from models_app.api.site import Site
from models_app.api.views.service import check_health
from models_app.errors import KaireonError
from models_app.serving.calls import ScoreCall
from models_app.serving.fair_shares import FairShares, Flow
from models_app.serving.group_commit import MAX_WAIT_SECONDS, ActiveCallers, Commits, CommitThread, overloaded

_READ = {b"authorization", b"x-api-key", b"origin", b"idempotency-key", b"content-length", b"cookie"}
_JSON = [(b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")]
#: A single call's body up to this size is quick to parse or refuse, whatever it holds.
_CHEAP_BODY_BYTES = 2 * 1024
_hang_ups_on = lru_cache(maxsize=1)(HangUps)


class FastPath:
    def __init__(self, site: Any) -> None:
        self._site = Site(site)
        callers, self._shares = ActiveCallers(), FairShares()
        waiting = CommitThread(ActiveCallers(callers.latency), waits_for_locks=True)
        # A queue for each route, so that a single call waits for one commit, not for a queue of bulk calls.
        self._queues = {
            route.name: Commits(route.commit, threads, waiting, self._shares)
            for route, threads in commit_threads(callers).items()
        }
        self._pages = PagePacer(callers)
        self._times = metrics.RequestTimes()
        self._checks = ThreadPoolExecutor(2, thread_name_prefix="checks")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path.startswith(("/api/", "/ofrep/")):
            await self._api(scope, receive, send)
        elif path in ("/healthz", "/healthz/") and scope["method"] in ("GET", "HEAD"):
            await _send(send, *await self._health())
        elif scope["method"] == "GET" and not path.startswith(settings.STATIC_URL):
            async with self._pages.paced():
                await self._pass_on(scope, receive, send)
        else:
            await self._pass_on(scope, receive, send)

    async def _api(self, scope: Message, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        headers = {name: value.decode("latin-1") for name, value in scope["headers"] if name in _READ}
        route, model = find_route(scope["path"])
        secret = presented_key(headers.get(b"authorization"), headers.get(b"x-api-key"))
        origin = headers.get(b"origin")
        if route and scope["method"] == "OPTIONS" and (reply := route.preflight(origin)):
            await _send(send, *reply)
            return
        # Only Django can tell whether a cookie is a login's.
        if (
            route is None
            or scope["method"] != "POST"
            or (b"cookie" in headers and not (secret or route.keyless))
        ):
            await self._pass_on(scope, receive, send)
            return
        key, caller, body = headers.get(b"idempotency-key"), VISITOR, None
        envelope = Envelope(model, scope["query_string"], key, origin, partial(_address, scope))
        try:
            if not route.keyless:
                if not secret:
                    raise no_key()
                caller = trusted_caller(secret) or await self._check(partial(look_up, secret))
            admitted, limit = route.admit(caller, envelope)
            limit.check(length := int(headers.get(b"content-length", 0)))
            await receive_body(receive, body := BytesIO(), limit, length)
            work = await self._parse(route, admitted, envelope, body.getvalue())
            result = await self._commit(route, work, receive)
        except Exception as error:
            result = error
            if body is None:
                await discard_body(receive)
        reply = route.answer(caller, envelope, result)
        await _send(send, *reply)
        self._times.note(route.name, reply.status, time.perf_counter() - started)

    async def _commit(self, route: Route, work: Any, receive: Receive) -> Any:
        """An outcome is stored even if its sender has hung up. A score is not."""
        queue = self._queues[route.name]
        if not isinstance(work, ScoreCall):
            return await queue.run(work, route.kind(work), route.flow(work))
        hang_ups = _hang_ups_on(asyncio.get_running_loop())
        try:
            await hang_ups.add(work.presence, receive)
            return await queue.run(work, route.kind(work), route.flow(work))
        finally:
            hang_ups.remove(work.presence)

    async def _parse(self, route: Route, caller: Caller, envelope: Envelope, body: bytes) -> Any:
        if len(body) <= _CHEAP_BODY_BYTES and not route.is_bulk:
            return route.work(caller, envelope, body)
        # Bodies of about one size are measured together, so that the largest do not make the others rest.
        async with self._shares.turn(Flow(f"{route.name} body under 2^{len(body).bit_length()} bytes")):
            return route.work(caller, envelope, body)

    async def _health(self) -> tuple[Any, int, Mapping[str, str]]:
        try:
            return await self._check(check_health), 200, {}
        except Exception as error:
            return error_reply(error)

    async def _check(self, query: Callable[[], Any]) -> Any:
        def run() -> Any:
            close_old_connections()
            return query()

        try:
            running = asyncio.get_running_loop().run_in_executor(self._checks, run)
            return await asyncio.wait_for(running, MAX_WAIT_SECONDS)
        except TimeoutError:
            raise overloaded() from None

    async def _pass_on(self, scope: Message, receive: Receive, send: Send) -> None:
        try:
            await self._site.answer(scope, receive, send)
        except KaireonError as error:
            await _send(send, *error_reply(error))


def _address(scope: Message) -> str:
    return visitor_address(scope["client"][0] if scope.get("client") else "", forwarded_for(scope))


async def _send(send: Send, reply: Any, status: int, headers: Mapping[str, str]) -> None:
    pairs = _JSON
    if headers:
        pairs = pairs + [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": bodies.encode(reply)})
