"""Group commit: requests that arrive while one transaction runs share the next.

Each is still answered only once its transaction is on disk. A request that finds its model locked for long
moves to a second queue and waits there, so that other models' requests go on.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

from django.db import close_old_connections
from msgspec import Struct

from models_app.catalog.locks import ModelBusy, ShortWait
from models_app.db import OUTAGES
from models_app.db.tuning import tune_for_commits
from models_app.errors import Unavailable
from models_app.schemas.types import MAX_BULK_ITEMS
from models_app.serving.latency import LatencyMode

#: A request is refused without being tried if a commit has run this long, or if its queue is this full.
MAX_WAIT_SECONDS = 2.0
MAX_WAITING_CALLS = 1_000
MAX_WAITING_ITEMS = 20_000
#: Most of a small commit's cost is fixed. So under load, one waits for more callers to share it: this long
#: for each that is about, and at most this long.
GATHER_SECONDS, LONGEST_GATHER = 0.0008, 0.007
#: How long a commit that others share waits for a model's lock.
LOCK_SECONDS = 0.2
#: A commit takes more than one bulk call only if they are like the last, and at its pace end within this.
LONG_COMMIT_SECONDS = 0.4
_BUSY, _PLENTY = 5, 32


def overloaded() -> Unavailable:
    return Unavailable(
        "overloaded", "Too many requests are waiting. This one changed nothing: send it again."
    )


class _Waiting(Struct):
    work: Any
    size: int
    kind: object
    answer: "asyncio.Future[Any]"


class ActiveCallers:
    """Counts the callers whose last call went to a commit. Under load, as many are about to call again."""

    def __init__(self, latency: LatencyMode | None = None) -> None:
        self.seen_at = -math.inf  # when a commit last had enough work to count as load
        self.latency = latency or LatencyMode()
        self._away = 0
        self._all_back = asyncio.Event()

    def leave(self, calls: int, items: int) -> None:
        self._away += calls
        self._all_back.clear()
        if items >= _BUSY:
            self.seen_at = time.monotonic()

    def arrive(self, items: int) -> None:
        self.latency.note_call(items)
        self._away = max(self._away - 1, 0)
        if not self._away:
            self._all_back.set()

    async def gather(self, waiting: int) -> None:
        """Waits for them, unless too few are about for that to be worth the delay."""
        if self._away and (about := self._away + waiting) >= _BUSY:
            try:
                async with asyncio.timeout(min(about * GATHER_SECONDS, LONGEST_GATHER)):
                    while self._away:  # another queue may have gone first
                        await self._all_back.wait()
            except TimeoutError:
                self._away = 0


class CommitThread:
    """One thread, and so one database connection. Queues that share it take turns."""

    def __init__(
        self, callers: ActiveCallers | None = None, *, waits_for_locks: bool = False, bulk_calls: int = 1
    ) -> None:
        """While nobody is in a hurry, a commit may hold the items of that many full `bulk_calls`."""
        self.most_items = bulk_calls * MAX_BULK_ITEMS
        self.callers = callers or ActiveCallers()
        self.short_wait = None if waits_for_locks else ShortWait(LOCK_SECONDS)
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="commits", initializer=tune_for_commits)
        self.in_use = asyncio.Lock()
        self.busy_since = math.inf
        self.last_used = 0.0


class CommitQueue:
    """A queue on the event loop, which a thread works off in batches."""

    def __init__(self, commit: Callable[[list[Any]], list[Any]], thread: CommitThread) -> None:
        self._commit, self._thread = commit, thread
        self._queue: deque[_Waiting] = deque()
        self._items = 0
        self._last_kind: object = None  # of the last commit, if it had only one
        self._items_a_second = 0.0
        self._draining: asyncio.Task[None] | None = None
        self._watching: asyncio.TimerHandle | None = None

    def submit(self, work: Any, kind: object = None) -> "asyncio.Future[Any]":
        """The future gives the work's result, or the error that it met.

        Works of one `kind` take about as long for each item. Without one, there is no telling.
        """
        if len(self._queue) >= MAX_WAITING_CALLS or self._items >= MAX_WAITING_ITEMS:
            raise overloaded()
        loop = asyncio.get_running_loop()
        waiting = _Waiting(work, len(work), kind, loop.create_future())
        self._queue.append(waiting)
        self._items += waiting.size
        self._thread.callers.arrive(waiting.size)
        if self._draining is None or self._draining.done():
            self._draining = loop.create_task(self._drain())
        if self._watching is None:
            self._watch_for_a_stall()
        return waiting.answer

    async def _drain(self) -> None:
        while self._queue:
            async with self._thread.in_use:
                if self._items < _PLENTY:
                    await self._thread.callers.gather(len(self._queue))
                if batch := self._take():
                    for waiting, result in zip(batch, await self._results(batch), strict=True):
                        _answer(waiting, result)

    async def _results(self, batch: list[_Waiting]) -> list[Any]:
        thread, items = self._thread, sum(waiting.size for waiting in batch)
        thread.callers.leave(len(batch), items)
        thread.busy_since = time.monotonic()
        with thread.callers.latency.committing():
            works = [waiting.work for waiting in batch]
            results = await asyncio.get_running_loop().run_in_executor(thread.executor, self._run, works)
        self._items_a_second = items / max(time.monotonic() - thread.busy_since, 1e-6)
        self._last_kind = batch[0].kind if all(each.kind == batch[0].kind for each in batch) else None
        thread.busy_since = math.inf
        return results

    def _take(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        items, most = 0, float(MAX_BULK_ITEMS)
        if self._last_kind is not None and not self._thread.callers.latency.is_on:
            most = max(most, min(self._thread.most_items, LONG_COMMIT_SECONDS * self._items_a_second))
        while self._queue:
            if self._queue[0].kind != self._last_kind:
                most = MAX_BULK_ITEMS
            if (items := items + self._queue[0].size) > most:
                break
            batch.append(self._pop())
        return batch

    def _pop(self) -> _Waiting:
        self._items -= self._queue[0].size
        return self._queue.popleft()

    def _watch_for_a_stall(self) -> None:
        while self._queue and time.monotonic() - self._thread.busy_since > MAX_WAIT_SECONDS:
            _answer(self._pop(), overloaded())
        loop = asyncio.get_running_loop()
        self._watching = loop.call_later(0.1, self._watch_for_a_stall) if self._queue else None

    def _run(self, works: list[Any]) -> list[Any]:
        try:
            if time.monotonic() - self._thread.last_used > 1:
                close_old_connections()  # has the connection checked before its next use
            self._thread.last_used = time.monotonic()
            with self._thread.short_wait.applied() if self._thread.short_wait else nullcontext():
                return self._commit(works)
        except Exception as error:
            if not isinstance(error, ModelBusy):
                self._thread.last_used = 0
            if len(works) == 1 or isinstance(error, OUTAGES):
                return [error] * len(works)
        # One request stopped the transaction, which was rolled back. The others must not fail with it.
        return [self._run([work])[0] for work in works]


class Commits:
    """A route's two queues: the one that all models share, and the one that waits for a locked model."""

    def __init__(
        self, commit: Callable[[list[Any]], list[Any]], shared: CommitThread, waiting: CommitThread
    ) -> None:
        self._shared, self._waiting = CommitQueue(commit, shared), CommitQueue(commit, waiting)

    async def run(self, work: Any, kind: object) -> Any:
        result = await self._shared.submit(work, kind)
        return await self._waiting.submit(work) if isinstance(result, ModelBusy) else result


def _answer(waiting: _Waiting, result: Any) -> None:
    if not waiting.answer.done():
        waiting.answer.set_result(result)
