"""The peers' bookkeeping. Only successes are reported, so a decision that stays unanswered is a miss."""

import os
import time
from itertools import takewhile
from typing import Generic, TypeVar
from uuid import uuid4

WAIT_SECONDS = float(os.environ.get("WAIT_SECONDS", 10))
#: Misses are learned in batches this far apart, which costs a peer far less than one at a time.
_BATCH_SECONDS = 0.25
Choice = TypeVar("Choice")


class Waiting(Generic[Choice]):
    """The decisions that have no outcome yet, oldest first."""

    def __init__(self) -> None:
        self._served: dict[str, tuple[float, Choice]] = {}
        self._next_batch = 0.0
        self.totals = {"pulls": 0, "reward": 0}

    def add(self, choice: Choice) -> str:
        recommendation_id = uuid4().hex
        self._served[recommendation_id] = time.monotonic() + WAIT_SECONDS, choice
        return recommendation_id

    def answer(self, recommendation_id: str, reward: int) -> Choice | None:
        """None if the decision has been learned as a miss already."""
        _, choice = self._served.pop(recommendation_id, (0, None))
        self.totals["pulls"] += choice is not None
        self.totals["reward"] += reward
        return choice

    def take_misses(self) -> list[Choice]:
        if (now := time.monotonic()) < self._next_batch:
            return []
        self._next_batch = now + _BATCH_SECONDS
        overdue = list(takewhile(lambda id_: self._served[id_][0] <= now, self._served))
        self.totals["pulls"] += len(overdue)
        return [self._served.pop(id_)[1] for id_ in overdue]
