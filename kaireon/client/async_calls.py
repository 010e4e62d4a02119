"""The client for asyncio. It runs `Client`'s own calls in threads, so the two have the same rules."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from .bodies import tracked_body
from .calls import Client
from .forks import PerProcess
from .shapes import Decision, EventPage, Outcome, OutcomeFields, RankedList
from .transport import CALLED_AT

P = ParamSpec("P")
T = TypeVar("T")
_THREADS = 32  # for each kind of call


def _awaited(
    call: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        lane = call, kwargs.get("fallback") is None
        return await self._run(lane, partial(call, self._client, *args, **kwargs))

    return wraps(call)(method)


def _iterated(
    call: Callable[Concatenate[Client, P], Iterator[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        items = call(self._client, *args, **kwargs)
        while (item := await self._run(call, lambda: next(items, None))) is not None:
            yield item

    return wraps(call)(method)


class AsyncClient:
    """Takes `Client`'s arguments and has its calls, to await or to use with `async for`.

    A cancelled call that has begun runs on to its timeout, and may take effect. A cancelled `track` is kept.
    """

    def __init__(self, url: str, key: str, **options: Any) -> None:
        self._client = Client(url, key, **options)
        self._has_spool = options.get("spool") is not None
        self._lanes = PerProcess(dict[Hashable, ThreadPoolExecutor])

    score = _awaited(Client.score)
    score_bulk = _awaited(Client.score_bulk)
    recommend = _awaited(Client.recommend)
    respond = _awaited(Client.respond)
    respond_by_customer = _awaited(Client.respond_by_customer)
    respond_bulk = _awaited(Client.respond_bulk)
    create_model = _awaited(Client.create_model)
    models = _iterated(Client.models)
    get_model = _awaited(Client.get_model)
    change_factors = _awaited(Client.change_factors)
    health = _awaited(Client.health)
    add_arm = _awaited(Client.add_arm)
    change_arm = _awaited(Client.change_arm)
    release_arm = _awaited(Client.release_arm)
    retire_arms = _awaited(Client.retire_arms)
    finish = _awaited(Client.finish)
    reopen = _awaited(Client.reopen)
    retract = _awaited(Client.retract)
    repairs = _awaited(Client.repairs)
    undo_repair = _awaited(Client.undo_repair)
    repaired_decisions = _iterated(Client.repaired_decisions)
    request = _awaited(Client.request)
    _event_steps = _iterated(Client._event_steps)

    async def events(
        self,
        model: str | None = None,
        *,
        after: str | None = None,
        limit: int = 1000,
        poll_seconds: float | None = None,
    ) -> AsyncIterator[EventPage]:
        async for step in self._event_steps(model, after, limit, poll_seconds):
            if isinstance(step, EventPage):
                yield step
            else:
                await asyncio.sleep(step)

    async def track(
        self,
        decision: Decision | RankedList | str | None,
        outcome: str | None = None,
        **fields: Unpack[OutcomeFields],
    ) -> None:
        await self._track({"decision": decision, "outcome": outcome, **fields})

    async def track_by_customer(self, outcome: str | None = None, **fields: Unpack[OutcomeFields]) -> None:
        await self._track({"outcome": outcome, **fields})

    async def flush(self, timeout: float | None = None) -> bool:
        await self._in_spool_order(lambda: None)
        return await self._run("flush", partial(self._client.flush, timeout))

    @property
    def lost(self) -> int:
        return self._client.lost

    async def close(self) -> None:
        await self._in_spool_order(lambda: None)
        await self._run("close", self._client.close)
        lanes = self._lanes.get()
        while lanes:
            lanes.popitem()[1].shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _track(self, outcome: Outcome) -> None:
        await self._in_spool_order(partial(self._client._tracker.get().put, tracked_body(outcome)))

    async def _in_spool_order(self, work: Callable[[], None]) -> None:
        """Runs `work` after the earlier writes to the spool, even if the caller is cancelled."""
        if self._has_spool:
            await asyncio.shield(self._run("spool", work, threads=1))
        else:
            work()

    def _run(self, lane: Hashable, work: Callable[[], T], threads: int = _THREADS) -> asyncio.Future[T]:
        """A lane's calls have one timeout. So none waits past its own for a thread, behind slower calls."""
        lanes, context = self._lanes.get(), contextvars.copy_context()
        if lane not in lanes:
            lanes[lane] = ThreadPoolExecutor(threads, "kaireon")
        context.run(CALLED_AT.set, time.monotonic())
        return asyncio.get_running_loop().run_in_executor(lanes[lane], lambda: context.run(work))
