"""Saves changes to decisions, and keeps arm totals, wait counts and the feed in step with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import fsum
from operator import attrgetter
from typing import NamedTuple

from models_app.catalog.due import mark_dirty
from models_app.catalog.live import LiveModels
from models_app.core.accounting import DecisionState
from models_app.core.sums import add_exactly
from models_app.db import sql
from models_app.ledger.feed_entries import add_to_feed
from models_app.ledger.wait_counts import LOCKED_SHARD, Bucket, add_to_wait_counts
from models_app.models import Arm, Decision

_CHANGING = {
    "due_at": "bigint", "claimable": "boolean", "impressed": "boolean", "answered": "boolean",
    "settled": "boolean", "not_presented": "boolean", "retractions": "bigint", "reward": "float8",
    "epoch": "bigint",
}  # fmt: skip
_ALL = ("id", "model_id", "arm_id", "paused", "finished", "joinable", "customer_id", *_CHANGING)
_state_of, _row_of = attrgetter(*_CHANGING), attrgetter(*_ALL)
_SET_STATE = ", ".join(f"{name} = ${kind}" for name, kind in _CHANGING.items())

# The end of both arm updates below.
_SET_COMMON = """peak_reward = GREATEST(peak_reward, $peak:float8),
    last_learned_at = COALESCE($learned_at:bigint, last_learned_at) WHERE id = $arm_id:bigint"""
# Binary totals are clamped between 0 and the pulls, since adding and removing 0.1 and 0.7 leaves -3e-17.
_ADD = f"""pulls = pulls + $pulls:bigint,
    total_reward = GREATEST(0, LEAST(pulls + $pulls:bigint, total_reward + $reward:float8)),
    total_squares = GREATEST(0, LEAST(pulls + $pulls:bigint, total_squares + $squares:float8)),
    {_SET_COMMON}"""
_READ_AMOUNTS = """SELECT id, pulls, total_reward, reward_remainder, total_squares, squares_remainder
    FROM models_app_arm WHERE id AMONG $bigint"""
_SET_AMOUNTS = f"""pulls = $pulls:bigint,
    total_reward = $reward:float8, reward_remainder = $reward_rest:float8,
    total_squares = GREATEST(0, $squares:float8), squares_remainder = $squares_rest:float8, {_SET_COMMON}"""


@dataclass(slots=True)
class ArmDelta:
    """What a batch adds to one arm: the rewards that enter its counts, and those that leave them."""

    arm_id: int
    continuous: bool
    entering: list[float] = field(default_factory=list)
    leaving: list[float] = field(default_factory=list)
    learned_at: int | None = None

    @property
    def pulls(self) -> int:
        return len(self.entering) - len(self.leaving)

    def terms(self, power: int) -> list[float]:
        entering = [reward**power for reward in self.entering if reward]
        return entering + [-(reward**power) for reward in self.leaving]

    @property
    def reward(self) -> float:
        return fsum(self.terms(1))

    @property
    def squares(self) -> float:
        return fsum(self.terms(2))

    @property
    def peak(self) -> float:
        return max(map(abs, self.entering), default=0.0)


class _Amounts(NamedTuple):
    """A continuous arm's new totals."""

    arm_id: int
    pulls: int
    reward: float
    reward_rest: float
    squares: float
    squares_rest: float
    peak: float
    learned_at: int | None


class LedgerWriter:
    """Collects one transaction's changes to decisions. The caller holds their models' locks."""

    def __init__(self, models: LiveModels) -> None:
        self.writes = sql.Writes()
        #: The decisions that are not stored yet, by their ids.
        self._new: dict[str, DecisionState] = {}
        self._models = models
        #: Each decision, with its contribution, its customer and its wait bucket before the change.
        self._open: dict[str, tuple[DecisionState, float | None, str | None, int | None]] = {}
        self._deltas: dict[int, ArmDelta] = {}

    def open(self, decision: DecisionState, *, is_new: bool = False) -> None:
        """Records a decision's state, so that `save` can work out the difference. Call it before a change."""
        if decision.id not in self._open:
            bucket = None if is_new else decision.wait_bucket
            self._open[decision.id] = decision, decision.contribution, decision.customer_id, bucket
            if is_new:
                self._new[decision.id] = decision

    def learned(self, decision: DecisionState, now: int) -> None:
        """Sets `last_learned_at` on the decision's arm."""
        (self._deltas.get(decision.arm_id) or self._new_delta(decision)).learned_at = now

    def save(self, outcomes: Sequence[sql.Row] = ()) -> None:
        """Writes the changes, with anything else in `writes`. New decisions and `outcomes` join the feed."""
        waits: dict[Bucket, int] = defaultdict(int)
        for decision, before, _, old_bucket in self._open.values():
            if (after := decision.contribution) != before:
                delta = self._deltas.get(decision.arm_id) or self._new_delta(decision)
                if before is not None:
                    delta.leaving.append(before)
                if after is not None:
                    delta.entering.append(after)
            if old_bucket is not None:
                waits[decision.model_id, decision.arm_id, decision.arm_epoch, old_bucket] -= 1
            if (bucket := decision.wait_bucket) is not None:
                waits[decision.model_id, decision.arm_id, decision.arm_epoch, bucket] += 1
        self._write_decisions()
        add_to_wait_counts(self.writes, waits, LOCKED_SHARD)
        self.writes.update_each(Arm, _ADD, [delta for delta in self._deltas.values() if not delta.continuous])
        self.writes.update_each(Arm, _SET_AMOUNTS, self._new_amounts())
        add_to_feed(self.writes, [(each.id, each.model_id) for each in self._new.values()], outcomes)
        mark_dirty(self.writes, [each for each, _, _, _ in self._open.values()], self._models)
        self.writes.run()

    def _write_decisions(self) -> None:
        """Inserts new decisions and updates the rest, with one update for all that end in the same state."""
        alike, with_new_customer = defaultdict(list), []
        for id_, (decision, _, customer_id, _) in self._open.items():
            if id_ in self._new:
                continue
            if decision.customer_id == customer_id:
                alike[_state_of(decision)].append(id_)
            else:  # a separate update, since SQLite rewrites the index of any column that one names
                with_new_customer.append((*_state_of(decision), decision.customer_id, id_))
        self.writes.insert(Decision, _ALL, list(map(_row_of, self._new.values())))
        groups = [(*state, ids) for state, ids in alike.items()]
        self.writes.update_each(Decision, f"{_SET_STATE} WHERE id AMONG $uuid", groups)
        self.writes.update_each(
            Decision, f"{_SET_STATE}, customer_id = $text WHERE id = $uuid", with_new_customer
        )

    def _new_delta(self, decision: DecisionState) -> ArmDelta:
        continuous = self._models[decision.model_id].rules.continuous
        return self._deltas.setdefault(decision.arm_id, ArmDelta(decision.arm_id, continuous))

    def _new_amounts(self) -> list[_Amounts]:
        """Adds up continuous arms' totals exactly in Python. SQL would round small amounts away."""
        ids = [delta.arm_id for delta in self._deltas.values() if delta.continuous]
        amounts = []
        for arm_id, pulls, *totals in sql.select(_READ_AMOUNTS, ids) if ids else []:
            delta = self._deltas[arm_id]
            pulls += delta.pulls
            reward = add_exactly(*totals[:2], *delta.terms(1)) if pulls else (0.0, 0.0)
            squares = add_exactly(*totals[2:], *delta.terms(2)) if pulls else (0.0, 0.0)
            amounts.append(_Amounts(arm_id, pulls, *reward, *squares, delta.peak, delta.learned_at))
        return amounts
