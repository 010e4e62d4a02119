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

#: A call is costly at this many times a plain commit's processor time. It makes room for calls that are this
#: many times cheaper than itself.
RATIO = 4
#: It rests at most this many times as long as its turn took.
REST = 4
#: A plain commit's processor time depends on the machine and its load, so it is measured. This is the most
#: that it is taken to be, and it rises by at most this factor with each commit.
_MOST_PLAIN_SECONDS, _PLAIN_RISE = 0.003, 1.002
#: What one more small model, and one more call, may add to a commit, in plain commits.
_FOR_A_FLOW, _FOR_A_CALL = 2, 0.2
#: After this many commits of several flows, one flow is measured alone. Otherwise callers who always come
#: together could hide a costly flow, and never show what a plain commit costs.
_SPOT_CHECK_EVERY = 16
#: The newest measurement's weight in a flow's cost, so that one slow commit counts for little.
_WEIGHT = 0.25
#: A turn counts as at most this many times its processor time. Beyond that, the database was stalling.
_WAITING_FACTOR = 4
#: The event loop's timers are no finer than this, and a shorter wait would spin.
_TIMER_SECONDS = 0.001
_MOST_FLOWS = 10_000


class Flow(NamedTuple):
    """Calls that are measured together: one model's scores on a route, or other work of one kind."""

    name: str
    model: str | None = None

    @property
    def is_scoring(self) -> bool:
        """Only scores show what a plain commit costs, and only for them does costly work make room."""
        return self.model is not None


class _Usage(Struct):
    cost: float | None = None  # processor seconds for each call, once measured
    is_suspect: bool = False  # its next calls are to be measured alone
    called_at: float = -math.inf
    resting_since: float = math.inf


class _Turn(NamedTuple):
    cost: float
    seconds: float
    ended_at: float
    rested_at: float


class FairShares:
    """Knows what each flow costs, and when it may run. Only the event loop uses it."""

    def __init__(self) -> None:
        self._flows: OrderedDict[Flow, _Usage] = OrderedDict()  # the one that called last is last
        self._turns: list[_Turn] = []  # the costly ones whose rest may not be over
        self._plain_seconds = _MOST_PLAIN_SECONDS
        self._mixed_commits = 0

    def note_call(self, flow: Flow) -> _Usage:
        if flow not in self._flows:
            if len(self._flows) >= _MOST_FLOWS:
                self._flows.popitem(last=False)
            self._flows[flow] = _Usage()
        self._flows.move_to_end(flow)
        usage = self._flows[flow]
        usage.called_at = time.monotonic()
        return usage

    def note_commit(self, processor_seconds: float) -> None:
        """Learns what a plain commit costs, from the cheapest of those that served their calls."""
        nearer = _averaged(self._plain_seconds, processor_seconds)
        self._plain_seconds = min(nearer, self._plain_seconds * _PLAIN_RISE, _MOST_PLAIN_SECONDS)

    def _is_costly(self, cost: float | None) -> bool:
        return cost is not None and cost >= RATIO * self._plain_seconds

    def cost(self, flow: Flow) -> float:
        usage = self._flows.get(flow)
        return (usage and usage.cost) or 0

    def runs_apart(self, flow: Flow) -> bool:
        """Whether a flow needs commits of its own: it is costly, or has to be measured alone."""
        usage = self._flows.get(flow)
        return usage is not None and (usage.is_suspect or self._is_costly(usage.cost))

    def charge(self, calls: Sequence[Flow], processor_seconds: float, seconds: float) -> None:
        """Records a turn that has just ended. `calls` has the flow of each call in it."""
        flows, cost = set(calls), processor_seconds / len(calls)
        suspects = self._suspects(calls, flows, processor_seconds) if len(flows) > 1 else ()
        for flow in flows:
            usage = self.note_call(flow)  # its caller is about to call again
            usage.is_suspect, usage.resting_since = flow in suspects, math.inf
            if usage.is_suspect:
                usage.cost = None
            else:
                usage.cost = cost if usage.cost is None else _averaged(usage.cost, cost)
        if len(flows) == 1 and self._is_costly(cost := self.cost(calls[0])):
            self._add_turn(cost, min(seconds, _WAITING_FACTOR * processor_seconds))

    def _add_turn(self, cost: float, seconds: float) -> None:
        now = time.monotonic()
        # Rests add up, or several costly models would take all the time.
        under_way = (turn for turn in self._holding(cost) if self._end_of_rest(turn) > now - seconds)
        owed = max((turn.rested_at - (now - seconds) for turn in under_way), default=0)
        self._turns = [turn for turn in self._turns if turn.rested_at > now]
        self._turns.append(_Turn(cost, seconds, now, now + owed + REST * seconds))

    def _holding(self, cost: float) -> list[_Turn]:
        """The turns whose rest applies to a flow of this cost: all but those of far costlier flows."""
        return [turn for turn in self._turns if cost * RATIO >= turn.cost]

    def _suspects(self, calls: Sequence[Flow], flows: set[Flow], processor_seconds: float) -> set[Flow]:
        """Which of a commit's several flows to measure alone. Nothing else can tell whose time it took."""
        allowed = RATIO + _FOR_A_FLOW * (len(flows) - 1) + _FOR_A_CALL * len(calls)
        if processor_seconds > allowed * self._plain_seconds:
            return flows
        self._mixed_commits += 1
        checks, since = divmod(self._mixed_commits, _SPOT_CHECK_EVERY)
        return set() if since else {calls[checks % len(calls)]}

    def delay(self, flow: Flow) -> float:
        """For how many seconds a flow must rest. Ask again then, since more cheap calls may have come."""
        if not self._is_costly(cost := self.cost(flow)):
            return 0
        usage = self._flows[flow]
        # Later turns do not hold it, or a flow that always woke first would starve it.
        usage.resting_since = min(usage.resting_since, time.monotonic())
        ends = (
            self._end_of_rest(turn) for turn in self._holding(cost) if turn.ended_at <= usage.resting_since
        )
        left = max(ends, default=0) - time.monotonic()
        return max(left, _TIMER_SECONDS) if left > 0 else 0

    def _end_of_rest(self, turn: _Turn) -> float:
        # A caller who waits for each reply is away between calls, so the rest allows for a gap. One who stays
        # away for longer than a turn keeps half of their rate without any help.
        for flow, usage in reversed(self._flows.items()):
            if usage.called_at < turn.ended_at - 2 * turn.seconds:
                break
            if flow.is_scoring and usage.cost is not None and usage.cost * RATIO < turn.cost:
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


def _averaged(average: float, newest: float) -> float:
    return average + _WEIGHT * (newest - average)
