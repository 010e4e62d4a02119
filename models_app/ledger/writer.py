"""The one place where decisions change, and their arms' totals with them."""

from dataclasses import dataclass
from operator import attrgetter

from models_app.catalog.live import LiveModels
from models_app.core.accounting import DecisionState
from models_app.core.clock import SECOND
from models_app.db import sql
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
    pulls = pulls + $pulls:bigint,
    total_reward = GREATEST(
        (pulls + $pulls:bigint) * $lowest:float8,
        LEAST((pulls + $pulls:bigint) * $highest:float8, total_reward + $reward:float8)),
    total_squares = GREATEST(
        0, LEAST((pulls + $pulls:bigint) * $highest:float8, total_squares + $squares:float8)),
    peak_reward = GREATEST(peak_reward, $peak:float8),
    last_learned_at = COALESCE($learned_at:bigint, last_learned_at) WHERE id = $arm_id:bigint"""
_UNBOUNDED = 1e100


@dataclass(slots=True)
class ArmDelta:
    """What a batch adds to one arm. `lowest` and `highest` bound a single reward."""

    arm_id: int
    lowest: float
    highest: float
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
        self._deltas: dict[int, ArmDelta] = {}

    def open(self, decision: DecisionState) -> None:
        """Call this before changing a decision."""
        if decision.id not in self._open:
            self._open[decision.id] = (decision, decision.contribution)

    def learned(self, decision: DecisionState, now: int) -> None:
        self._delta(decision).learned_at = now

    def save(self) -> dict[int, ArmDelta]:
        """Writes everything, with whatever else is in `writes`, and returns what each arm gained."""
        decisions = [decision for decision, _ in self._open.values()]
        for decision, before in self._open.values():
            after = decision.contribution
            if after != before:
                delta, old, new = self._delta(decision), before or 0.0, after or 0.0
                delta.pulls += (after is not None) - (before is not None)
                delta.reward += new - old
                delta.squares += new * new - old * old
                delta.peak = max(delta.peak, abs(new))
        stale = {(decision.model_id, decision.decided_at // SECOND) for decision in decisions}
        self.writes.insert(Decision, _FIXED + _CHANGING, list(map(_columns_of, decisions)), _UPSERT)
        self.writes.update_each(Arm, _ADD, list(self._deltas.values()))
        self.writes.insert(StaleSecond, ("model_id", "second"), list(stale), "ON CONFLICT DO NOTHING")
        self.writes.run()
        return self._deltas

    def _delta(self, decision: DecisionState) -> ArmDelta:
        if decision.arm_id not in self._deltas:
            bounds = (
                (-_UNBOUNDED, _UNBOUNDED) if self._models[decision.model_id].rules.continuous else (0.0, 1.0)
            )
            self._deltas[decision.arm_id] = ArmDelta(decision.arm_id, *bounds)
        return self._deltas[decision.arm_id]
