"""Group commit: requests that arrive while one transaction runs share the next.

Each is still answered only once its transaction is on disk. A request that finds its model locked for long
moves to a second queue and waits there, so that other models' requests go on. A costly model's requests get
commits of their own, when `fair_shares.py` allows.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from operator import attrgetter
from typing import Any

from django.db import close_old_connections
from msgspec import Struct

from models_app.catalog.locks import ModelBusy, ShortWait
from models_app.db import OUTAGES
from models_app.db.tuning import tune_for_commits
from models_app.errors import Unavailable
from models_app.schemas.types import MAX_BULK_ITEMS
from models_app.serving.fair_shares import FairShares, Flow
from models_app.serving.latency import LatencyMode

#: A request is refused without being tried if a commit has run this long, or if its lane is this full.
MAX_WAIT_SECONDS = 2.0
MAX_WAITING_CALLS = 1_000
MAX_WAITING_ITEMS = 20_000
#: Most of a small commit's cost is fixed, so under load it waits for more callers to join it: GATHER_SECONDS
#: per active caller, and at most LONGEST_GATHER seconds.
GATHER_SECONDS, LONGEST_GATHER = 0.0008, 0.007
#: How long a shared commit waits for a model's lock before that model's requests move to the second queue.
LOCK_SECONDS = 0.2
#: Several bulk or costly calls share a commit only if earlier commits predict that they finish in this time.
LONG_COMMIT_SECONDS = 0.4
#: This many callers or items count as load.
_LOAD_THRESHOLD = 5
#: With this many items queued, a commit starts without waiting for more callers.
_ENOUGH_ITEMS = 32


def overloaded() -> Unavailable:
    return Unavailable(
        "overloaded", "Too many requests are waiting. This one changed nothing: send it again."
    )


class _Waiting(Struct):
    work: Any
    size: int
    kind: object
    flow: Flow | None
    answer: "asyncio.Future[Any]"


class _Lane:
    """Calls that may share a commit, in the order in which they came."""

    def __init__(self) -> None:
        self.calls: deque[_Waiting] = deque()
        self.items = 0

    def add(self, waiting: _Waiting) -> None:
        self.calls.append(waiting)
        self.items += waiting.size

    def pop(self) -> _Waiting:
        self.items -= self.calls[0].size
        return self.calls.popleft()


class ActiveCallers:
    """Counts callers who were just served and have not called again. Under load, they are about to."""

    def __init__(self, latency: LatencyMode | None = None) -> None:
        self.seen_at = -math.inf  # when a commit last had enough work to count as load
        self.latency = latency or LatencyMode()
        self._expected = 0
        self._all_back = asyncio.Event()

    def leave(self, calls: int, items: int) -> None:
        self._expected += calls
        self._all_back.clear()
        if items >= _LOAD_THRESHOLD:
            self.seen_at = time.monotonic()

    def arrive(self, items: int) -> None:
        self.latency.note_call(items)
        self._expected = max(self._expected - 1, 0)
        if not self._expected:
            self._all_back.set()

    async def gather(self, waiting: int) -> None:
        """Delays a commit briefly so that callers who were just answered can join it.

        Skipped under light load, where it only adds latency.
        """
        if self._expected and (callers := self._expected + waiting) >= _LOAD_THRESHOLD:
            try:
                async with asyncio.timeout(min(callers * GATHER_SECONDS, LONGEST_GATHER)):
                    while self._expected:  # another queue's commit may have raised it again
                        await self._all_back.wait()
            except TimeoutError:
                self._expected = 0


class CommitThread:
    """One thread, and so one database connection. Queues that share it take turns."""

    def __init__(
        self,
        callers: ActiveCallers | None = None,
        *,
        waits_for_locks: bool = False,
        bulk_calls: int = 1,
        bulk_seconds: float = LONG_COMMIT_SECONDS,
    ) -> None:
        """While no small calls arrive, a commit may hold `bulk_calls` if they fit in `bulk_seconds`."""
        self.most_items, self.bulk_seconds = bulk_calls * MAX_BULK_ITEMS, bulk_seconds
        self.callers = callers or ActiveCallers()
        self.short_wait = None if waits_for_locks else ShortWait(LOCK_SECONDS)
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="commits", initializer=tune_for_commits)
        self.in_use = asyncio.Lock()
        self.busy_since = math.inf
        self.last_used = 0.0


class CommitQueue:
    """Queues calls on the event loop, and commits them in batches on a `CommitThread`.

    A flow that runs apart has a lane of its own. All other calls share the lane `None`. Lanes take turns.
    """

    def __init__(
        self, commit: Callable[[list[Any]], list[Any]], thread: CommitThread, shares: FairShares | None = None
    ) -> None:
        self._commit, self._thread, self._shares = commit, thread, shares or FairShares()
        self._lanes: dict[Flow | None, _Lane] = {}  # those with calls, in the order of their turns
        self._last_kind: object = None  # None if the last commit mixed kinds
        self._items_a_second = 0.0
        self._running_items = 0
        self._draining: asyncio.Task[None] | None = None
        self._resting: asyncio.TimerHandle | None = None
        self._watching: asyncio.TimerHandle | None = None

    def submit(self, work: Any, kind: object = None, flow: Flow | None = None) -> "asyncio.Future[Any]":
        """Queues a call. The future's result is the call's result, or its error as a value.

        Calls of the same `kind` take about the same time per item, which is used to size batches.
        """
        lane = self._lane_of(flow)
        if len(lane.calls) >= MAX_WAITING_CALLS or lane.items >= MAX_WAITING_ITEMS:
            raise overloaded()
        lane.add(waiting := _Waiting(work, len(work), kind, flow, asyncio.get_running_loop().create_future()))
        if flow:
            self._shares.note_call(flow)
        self._thread.callers.arrive(waiting.size)
        self._start_draining()
        if self._watching is None:
            self._watch_for_a_stall()
        return waiting.answer

    @property
    def backlog(self) -> int:
        """The items that are queued or being committed."""
        return self._running_items + sum(lane.items for lane in self._lanes.values())

    def _lane_of(self, flow: Flow | None) -> _Lane:
        # A flow keeps its lane while any call is in it, so that no call overtakes an earlier one here.
        name = flow if flow and (flow in self._lanes or self._shares.runs_apart(flow)) else None
        return self._lanes.get(name) or self._lanes.setdefault(name, _Lane())

    def _start_draining(self) -> None:
        if self._draining is None or self._draining.done():
            self._draining = asyncio.get_running_loop().create_task(self._drain())

    async def _drain(self) -> None:
        while self._lanes:
            async with self._thread.in_use:
                delays = {name: self._shares.delay(name) if name else 0 for name in self._lanes}
                name = min(delays, key=delays.__getitem__, default=None)
                if delay := delays.get(name):
                    self._rest(delay)
                    return
                if (lane := self._lanes.get(name)) and lane.items < _ENOUGH_ITEMS:
                    await self._thread.callers.gather(len(lane.calls))
                if batch := self._take(name):
                    for waiting, result in zip(batch, await self._results(batch), strict=True):
                        _answer(waiting, result)
                if name in self._lanes:  # it goes behind the lanes that opened during its turn too
                    self._lanes[name] = self._lanes.pop(name)

    def _rest(self, seconds: float) -> None:
        if self._resting:
            self._resting.cancel()
        self._resting = asyncio.get_running_loop().call_later(seconds, self._start_draining)

    async def _results(self, batch: list[_Waiting]) -> list[Any]:
        thread, items = self._thread, sum(waiting.size for waiting in batch)
        thread.callers.leave(len(batch), items)
        thread.busy_since, self._running_items = time.monotonic(), items
        with thread.callers.latency.committing():
            works = [waiting.work for waiting in batch]
            running = asyncio.get_running_loop().run_in_executor(thread.executor, self._measured, works)
            results, processor_seconds = await running
        seconds = max(time.monotonic() - thread.busy_since, 1e-6)
        self._items_a_second = items / seconds
        self._last_kind = batch[0].kind if all(each.kind == batch[0].kind for each in batch) else None
        thread.busy_since, self._running_items = math.inf, 0
        if flows := [waiting.flow for waiting in batch if waiting.flow]:
            if flows[0].is_scoring and not isinstance(results[0], Exception):
                self._shares.note_commit(processor_seconds)
            self._charge(flows, processor_seconds, seconds)
        return results

    def _charge(self, flows: list[Flow], processor_seconds: float, seconds: float) -> None:
        self._shares.charge(flows, processor_seconds, seconds)
        if None in self._lanes and any(map(self._shares.runs_apart, set(flows))):
            shared, self._lanes[None] = self._lanes[None], _Lane()
            for waiting in shared.calls:
                self._lane_of(waiting.flow).add(waiting)
            if not self._lanes[None].calls:
                del self._lanes[None]

    def _take(self, name: Flow | None) -> list[_Waiting]:
        lane, batch = self._lanes.get(name) or _Lane(), list[_Waiting]()
        items, most, cost = 0, float(MAX_BULK_ITEMS), self._shares.cost(name) if name else 0
        if self._last_kind is not None and not self._thread.callers.latency.is_on:
            most = max(most, min(self._thread.most_items, self._thread.bulk_seconds * self._items_a_second))
        while lane.calls and len(batch) * cost <= LONG_COMMIT_SECONDS:
            if lane.calls[0].kind != self._last_kind:
                most = MAX_BULK_ITEMS
            if (items := items + lane.calls[0].size) > most:
                break
            batch.append(lane.pop())
        if not lane.calls:
            self._lanes.pop(name, None)
        return batch

    def _watch_for_a_stall(self) -> None:
        """Refuses the queued calls whenever the running commit has taken more than MAX_WAIT_SECONDS."""
        while self._lanes and time.monotonic() - self._thread.busy_since > MAX_WAIT_SECONDS:
            for waiting in self._lanes.popitem()[1].calls:
                _answer(waiting, overloaded())
        loop = asyncio.get_running_loop()
        self._watching = loop.call_later(0.1, self._watch_for_a_stall) if self._lanes else None

    def _measured(self, works: list[Any]) -> tuple[list[Any], float]:
        started = time.thread_time()
        return self._run(works), time.thread_time() - started

    def _run(self, works: list[Any]) -> list[Any]:
        try:
            if time.monotonic() - self._thread.last_used > 1:
                close_old_connections()  # makes Django check an idle connection before use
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
    """A route's queues: the one that all models share, perhaps a spare, and one for locked models."""

    def __init__(
        self,
        commit: Callable[[list[Any]], list[Any]],
        shared: Sequence[CommitThread],
        waiting: CommitThread,
        shares: FairShares,
    ) -> None:
        self._shared = [CommitQueue(commit, thread, shares) for thread in shared]
        self._waiting, self._latency = CommitQueue(commit, waiting), shared[0].callers.latency

    async def run(self, work: Any, kind: object, flow: Flow | None) -> Any:
        # The spare thread is that of small calls, and calls with keys would only wait for each other's lock.
        may_overlap = kind is not None and not self._latency.is_on
        queue = min(self._shared, key=attrgetter("backlog")) if may_overlap else self._shared[0]
        result = await queue.submit(work, kind, flow)
        return await self._waiting.submit(work) if isinstance(result, ModelBusy) else result


def _answer(waiting: _Waiting, result: Any) -> None:
    if not waiting.answer.done():
        waiting.answer.set_result(result)
