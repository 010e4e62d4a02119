"""Runs a repair that changes more decisions than one transaction should hold.

A `RepairRun` row says that the repair is under way, and has a cursor. Each batch takes the model's lock,
changes the decisions after the cursor and moves it. So live traffic goes on between batches, any number of
processes can work on one run, and the worker can finish a run whose process died.
"""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Self
from uuid import UUID

from django.db import transaction

from models_app.catalog.due import note_change
from models_app.catalog.live import LiveModels
from models_app.catalog.locks import lock_models
from models_app.catalog.model_queries import unknown_model
from models_app.core import clock
from models_app.core.accounting import DecisionState, Rules
from models_app.db.batches import in_batches
from models_app.ledger import queries
from models_app.ledger.restating import restate_outcomes
from models_app.ledger.wait_counts import fold_overdue
from models_app.ledger.writer import LedgerWriter
from models_app.models import AlgorithmModel, Decision
from models_app.models.history import RepairRun

#: Decisions changed under one hold of a model's lock, which respond waits for.
BATCH = 250
_BATCHES_A_SEARCH = 20
#: If a run's cursor has not moved for this long, its process is taken for dead and the worker takes over.
ABANDONED_AFTER = 10 * clock.SECOND
#: A short repair changes at most this many decisions, and has at most this many to search for them.
SHORT, _SHORT_SEARCH = 4 * BATCH, 100_000

#: The pulls and the reward that each offer gained.
Gains = dict[str, list[Any]]
_only_short: ContextVar[bool] = ContextVar("only_short", default=False)


class TooLong(Exception):
    """A repair was started, and none of its batches was run."""


@contextmanager
def only_if_short() -> Iterator[None]:
    """In this block a repair that is not short raises TooLong. It is for a caller with a transaction open."""
    token = _only_short.set(True)
    try:
        yield
    finally:
        _only_short.reset(token)


class LongRepair(ABC):
    """A subclass is one kind of repair. `change`, `record` and `close` are called with the model locked."""

    action: ClassVar[str]

    def __init__(self, run: RepairRun, *, is_resumed: bool = False) -> None:
        self.run, self._is_resumed = run, is_resumed

    @classmethod
    def start(cls, model: AlgorithmModel, subject_id: int) -> Self:
        """Creates the run for a retraction, repair or list, or joins its existing one. It needs the lock."""
        owned = {"resume_at": clock.now() + ABANDONED_AFTER}
        return cls(
            model.repair_runs.get_or_create(action=cls.action, subject_id=subject_id, defaults=owned)[0]
        )

    @abstractmethod
    def next_ids(self, after: UUID, limit: int) -> list[UUID]:
        """The next decisions to change, in order. Empty if none is left."""

    @abstractmethod
    def change(self, decisions: list[DecisionState], rules: Rules) -> None:
        """Changes a batch in memory."""

    @abstractmethod
    def record(self, decisions: list[DecisionState], gains: Gains) -> None:
        """Stores the repair's own records of a batch, in the transaction that saves the decisions."""

    @abstractmethod
    def close(self) -> bool:
        """Ends the repair, once no decision is left. Returns False if it cannot end yet."""

    def finish(self, deadline: float = math.inf) -> None:
        """Works until the run is over, or until `deadline` on the monotonic clock."""
        if _only_short.get() and not self._is_short():
            raise TooLong
        while run := RepairRun.objects.filter(pk=self.run.pk).first():
            self.run.cursor = run.cursor
            # The search can be slow, so it runs outside the lock.
            ids = self.next_ids(run.cursor, _BATCHES_A_SEARCH * BATCH)
            if not ids and self._advance([]):
                return
            for batch in in_batches(ids, BATCH):
                if not self._advance(batch):
                    break
                if time.monotonic() >= deadline:
                    return

    def _is_short(self) -> bool:
        ledger = Decision.objects.filter(model=self.run.model_id).order_by()
        return not ledger[_SHORT_SEARCH:].exists() and len(self.next_ids(self.run.cursor, SHORT + 1)) <= SHORT

    @transaction.atomic
    def _advance(self, ids: list[UUID]) -> bool:
        """Does one batch, or without `ids` closes the run. Returns False if another process was first."""
        models = lock_models(ids=[self.run.model_id])
        if not models:
            raise unknown_model(self.run.model.key)
        row = RepairRun.objects.filter(pk=self.run.pk, cursor=self.run.cursor)
        if not row.exists():
            return False
        if ids:
            self._change_batch(ids, models)
            self.run.cursor = ids[-1]
            row.update(cursor=ids[-1], resume_at=0 if self._is_resumed else clock.now() + ABANDONED_AFTER)
        elif self.close():
            row.delete()
            note_change(self.run.model_id)
        return True

    def _change_batch(self, ids: list[UUID], models: LiveModels) -> None:
        writer, decisions = LedgerWriter(models), queries.read_decisions([id_.hex for id_ in ids])
        now = clock.now()
        before = pulls_by_offer(decisions, now)
        for decision in decisions:
            writer.open(decision)
        self.change(decisions, models[self.run.model_id].rules)
        writer.save()
        # Changing old decisions writes a wait count for each of their due times, so fold those at once.
        fold_overdue(self.run.model_id)
        self.record(decisions, add_gains(pulls_by_offer(decisions, now), before, -1))
        restate_outcomes(decisions)


def pulls_by_offer(decisions: Iterable[DecisionState], now: int) -> Gains:
    rewards = defaultdict(list)
    for decision in decisions:
        if decision.is_pull(now):
            rewards[decision.offer_id].append(decision.reward)
    return {offer: [len(each), math.fsum(each)] for offer, each in rewards.items()}


def add_gains(totals: Gains, gains: Gains, sign: int = 1) -> Gains:
    """Adds `gains`, times `sign`, to `totals`, and returns `totals`."""
    for offer, (pulls, reward) in gains.items():
        if pulls or reward:
            had = totals.get(offer, (0, 0.0))
            totals[offer] = [had[0] + sign * pulls, had[1] + sign * reward]
    return totals
