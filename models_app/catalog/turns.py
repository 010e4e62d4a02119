"""Shares a sweep's time among the work that waits, so that no piece of it holds up the rest."""

import logging
import time
from collections import deque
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
        self._queues = {lane: deque(work for work in waiting if waiting[work] == lane) for lane in Lane}
        self._failure: Exception | None = None
        self.done = 0
        #: The `again_at` of all that had a turn, in the order of their latest turns.
        self.taken: dict[Work, int | None] = {}

    def take(self, turn: Callable[[Work, float], Turn], seconds: float) -> None:
        """`turn` is told when to stop, by the monotonic clock. Even if that is past, it does a little."""
        now, used = time.monotonic(), dict.fromkeys(Lane, 0.0)
        deadline = now + seconds
        while (lanes := [lane for lane in Lane if self._queues[lane]]) and (now < deadline or not self.taken):
            lane = min(lanes, key=used.__getitem__)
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
            used[lane] += now - started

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
