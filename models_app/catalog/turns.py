"""Shares a sweep's time among the work that waits, so that no piece of it holds up the rest."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from models_app.catalog.changes import caused_by
from models_app.catalog.locks import ModelBusy, ShortWait
from models_app.db import OUTAGES
from models_app.errors import NotFound
from models_app.models import Lane

logger = logging.getLogger(__name__)

#: As a turn's `again_at`: work is left, and it goes on once the others have had their turns.
AGAIN = 0
#: The same, but not before the sweep's next run.
NEXT_RUN = 1
Work = TypeVar("Work", bound=Hashable)


class Turn(NamedTuple):
    """What one turn did, and when another is wanted even if nothing changes, in microseconds."""

    done: int = 0
    again_at: int | None = None


@cache
def _short_wait(sweep: str) -> ShortWait:
    return ShortWait()


class Turns(Generic[Work]):
    """One run of a sweep. Work that fails, or whose model stays locked, is left for the next run."""

    def __init__(self, sweep: str, waiting: Mapping[Work, Lane]) -> None:
        self._sweep = sweep
        # The lane that has waited longest starts, since a timeout in another would end the run before it.
        self._queues: dict[Lane, deque[Work]] = defaultdict(deque)
        for work, lane in waiting.items():
            self._queues[lane].append(work)
        self._failure: Exception | None = None
        self.done = 0
        #: The `again_at` of all that had a turn, in the order of their latest turns.
        self.taken: dict[Work, int | None] = {}

    def take(self, turn: Callable[[Work, float], Turn], seconds: float) -> None:
        """`turn` is told when to stop, by the monotonic clock. Even if that is past, it does a little.

        Each lane gets one turn, however long the others took.
        """
        now, used = time.monotonic(), dict[Lane, float]()
        deadline = now + seconds
        while lanes := [
            lane for lane, queue in self._queues.items() if queue and (now < deadline or lane not in used)
        ]:
            lane = min(lanes, key=lambda each: used.get(each, 0))
            queue, started = self._queues[lane], now
            share = (deadline - now) / len(lanes) / len(queue)
            work = queue.popleft()
            self.taken.pop(work, None)
            self.taken[work] = NEXT_RUN  # stays if the turn fails
            with caused_by(self._sweep, lane):
                self._take_one(turn, work, now + share)
            if self.taken[work] == AGAIN:
                queue.append(work)
            now = time.monotonic()
            used[lane] = used.get(lane, 0) + now - started

    def _take_one(self, turn: Callable[[Work, float], Turn], work: Work, deadline: float) -> None:
        try:
            with _short_wait(self._sweep).applied():
                done, self.taken[work] = turn(work, deadline)
            self.done += done
        except (ModelBusy, NotFound):  # the second, if the model was deleted meanwhile
            pass
        except OUTAGES:
            raise
        except Exception as error:
            logger.exception("The sweep %s failed on %r.", self._sweep, work)
            self._failure = error

    def raise_any_failure(self) -> None:
        """For a sweep that must not be taken for a healthy one while it fails on some model."""
        if self._failure:
            raise self._failure
