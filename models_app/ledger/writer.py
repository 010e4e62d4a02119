"""The one place where decisions change, and their arms' totals with them."""

from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

from models_app.core.accounting import DecisionState
from models_app.core.clock import SECOND
from models_app.db import sql
from models_app.ledger.queries import LiveModels
from models_app.models import Arm, Decision, StaleSecond

_FIXED = ("id", "model_id", "arm_id", "epoch", "decided_at", "paused", "joinable")
_CHANGING = (
    "customer_id", "due_at", "claimable", "impressed", "answered", "settled", "not_presented", "retractions",
    "reward",
)  # fmt: skip
_columns_of = attrgetter(*_FIXED, *_CHANGING)
_UPSERT = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in _CHANGING)

# Adding 0.1 and 0.7 and taking them away leaves -3e-17, so sums are held to what the pulls allow.
_ADD = """
    pulls = pulls + $bigint,
    total_reward = GREATEST(
        (pulls + $bigint) * $float8, LEAST((pulls + $bigint) * $float8, total_reward + $float8)),
    total_squares = GREATEST(0, LEAST((pulls + $bigint) * $float8, total_squares + $float8)),
    peak_reward = GREATEST(peak_reward, $float8),
    last_learned_at = COALESCE($bigint, last_learned_at) WHERE id = $bigint"""
_UNBOUNDED = 1e100


@dataclass(slots=True)
class Change:
    """What a batch adds to one arm."""

    pulls: int = 0
    reward: float = 0.0
    squares: float = 0.0
    peak: float = 0.0
    learned_at: int | None = None


class LedgerWriter:
    """Changes to decisions in one transaction that holds their models' locks."""

    def __init__(self, models: LiveModels) -> None:
        self.writes = sql.Writes()
        self._models = models
        self._open: dict[str, tuple[DecisionState, float | None]] = {}
        self._changes: dict[tuple[int, int], Change] = defaultdict(Change)

    def open(self, decision: DecisionState) -> None:
        """Call this before changing an entry."""
        if decision.id not in self._open:
            self._open[decision.id] = (decision, decision.contribution)

    def learned(self, decision: DecisionState, now: int) -> None:
        self._changes[decision.model_id, decision.arm_id].learned_at = now

    def save(self) -> dict[int, Change]:
        """Writes everything, with whatever else is in `writes`, and returns what each arm gained."""
        decisions = [decision for decision, _ in self._open.values()]
        for decision, before in self._open.values():
            after = decision.contribution
            if after != before:
                change, old, new = (
                    self._changes[decision.model_id, decision.arm_id],
                    before or 0.0,
                    after or 0.0,
                )
                change.pulls += (after is not None) - (before is not None)
                change.reward += new - old
                change.squares += new * new - old * old
                change.peak = max(change.peak, abs(new))
        stale = {(decision.model_id, decision.decided_at // SECOND) for decision in decisions}
        writes = self.writes
        writes.insert(
            Decision, _FIXED + _CHANGING, [_columns_of(decision) for decision in decisions], _UPSERT
        )
        writes.update_each(Arm, _ADD, [self._arm_row(*arm, change) for arm, change in self._changes.items()])
        writes.insert(StaleSecond, ("model_id", "second"), list(stale), "ON CONFLICT DO NOTHING")
        writes.run()
        return {arm_id: change for (_, arm_id), change in self._changes.items()}

    def _arm_row(self, model_id: int, arm_id: int, change: Change) -> sql.Row:
        low, high = (-_UNBOUNDED, _UNBOUNDED) if self._models[model_id].rules.continuous else (0.0, 1.0)
        reward = (change.pulls, low, change.pulls, high, change.reward)
        squares = (change.pulls, high, change.squares)
        return (change.pulls, *reward, *squares, change.peak, change.learned_at, arm_id)
