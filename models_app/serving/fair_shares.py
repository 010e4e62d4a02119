"""Shares a web process's time among models, by what their calls are measured to cost.

Calls take turns, and a turn cannot be interrupted. So a model whose calls take 100 ms would leave one whose
calls take 1 ms a hundredth of the time. Instead, costly work rests after each turn, for as long as much
cheaper calls keep coming. With nobody to make room for, it never rests.
"""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from msgspec import Struct

#: A flow is costly from this many seconds of processor time for each call. A small model's take about 0.0005.
COSTLY_SECONDS = 0.0015
#: Costly work makes room for calls that are this many times cheaper.
CHEAPER = 4
#: It rests at most this many times as long as its turn took.
REST = 3
#: What one more call adds to a commit of small models, at most.
_CALL_SECONDS = 0.0001
#: The newest measurement's weight in a flow's cost, so that one slow commit counts for little.
_WEIGHT = 0.25
#: A turn counts as at most this many times its processor time. Beyond that, the database was stalling.
_WAITING_FACTOR = 4
#: The event loop's timers are no finer than this, and a shorter wait would spin.
_TIMER_SECONDS = 0.001
_MOST_FLOWS = 10_000


class Flow(NamedTuple):
    """Calls that are measured together. Room is made only for a flow that has a model."""

    name: str
    model: str | None = None


class _Usage(Struct):
    cost: float | None = None  # processor seconds for each call, once measured
    is_suspect: bool = False  # it was in a slow commit with other flows, and has not been measured since
    called_at: float = -math.inf


class _Turn(NamedTuple):
    cost: float
    seconds: float
    ended_at: float

    @property
    def rested_at(self) -> float:
        return self.ended_at + REST * self.seconds


class FairShares:
    """Knows what each flow costs, and when it may run. Only the event loop uses it."""

    def __init__(self) -> None:
        self._flows: OrderedDict[Flow, _Usage] = OrderedDict()  # the one that called last is last
        self._turns: list[_Turn] = []  # the costly ones whose rest may not be over

    def note_call(self, flow: Flow) -> _Usage:
        if flow not in self._flows:
            if len(self._flows) >= _MOST_FLOWS:
                self._flows.popitem(last=False)
            self._flows[flow] = _Usage()
        self._flows.move_to_end(flow)
        usage = self._flows[flow]
        usage.called_at = time.monotonic()
        return usage

    def cost(self, flow: Flow) -> float:
        usage = self._flows.get(flow)
        return (usage and usage.cost) or 0

    def runs_apart(self, flow: Flow) -> bool:
        """Whether a flow needs commits of its own: it is costly, or has to be measured alone."""
        usage = self._flows.get(flow)
        return usage is not None and (usage.is_suspect or (usage.cost or 0) >= COSTLY_SECONDS)

    def charge(self, calls: Sequence[Flow], processor_seconds: float, seconds: float) -> None:
        """Records a turn that has just ended. `calls` has the flow of each call in it."""
        flows, cost = set(calls), processor_seconds / len(calls)
        allowed = len(flows) * COSTLY_SECONDS + len(calls) * _CALL_SECONDS
        for flow in flows:
            usage = self.note_call(flow)  # its caller is about to call again
            usage.is_suspect = len(flows) > 1 and processor_seconds > allowed
            if usage.is_suspect:
                usage.cost = None
            else:
                usage.cost = cost if usage.cost is None else usage.cost + _WEIGHT * (cost - usage.cost)
        if len(flows) == 1 and (cost := self.cost(calls[0])) >= COSTLY_SECONDS:
            now = time.monotonic()
            self._turns = [turn for turn in self._turns if turn.rested_at > now]
            self._turns.append(_Turn(cost, min(seconds, _WAITING_FACTOR * processor_seconds), now))

    def delay(self, flow: Flow) -> float:
        """For how many seconds a flow must rest. Ask again then, since more cheap calls may have come.

        A turn makes all flows of about its cost rest, or several costly models would take all the time.
        """
        if (cost := self.cost(flow)) < COSTLY_SECONDS:
            return 0
        ends = (self._end_of_rest(turn) for turn in self._turns if cost * CHEAPER >= turn.cost)
        left = max(ends, default=0) - time.monotonic()
        return max(left, _TIMER_SECONDS) if left > 0 else 0

    def _end_of_rest(self, turn: _Turn) -> float:
        # A caller who waits for each reply is away between calls, so the rest allows for a gap. One who stays
        # away for longer than a turn keeps half of their rate without any help.
        for flow, usage in reversed(self._flows.items()):
            if usage.called_at < turn.ended_at - 2 * turn.seconds:
                break
            if flow.model is not None and (usage.cost or 0) * CHEAPER < turn.cost:
                return min(turn.rested_at, max(usage.called_at, turn.ended_at) + turn.seconds)
        return 0

    @asynccontextmanager
    async def turn(self, flow: Flow) -> AsyncIterator[None]:
        """Waits until the flow may run, and charges it for the block, which must not await."""
        while delay := self.delay(flow):
            await asyncio.sleep(delay)
        started, processor = time.monotonic(), time.thread_time()
        try:
            yield
        finally:
            self.charge([flow], time.thread_time() - processor, time.monotonic() - started)
