"""Notes what a reset, restore or import replaces, so that `undo.py` can put it back."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from models_app.catalog.audit import audit
from models_app.catalog.repair_events import announce, repaired_arm
from models_app.core import clock
from models_app.errors import Conflict
from models_app.models import AlgorithmModel, Arm, BalanceRepair
from models_app.repairs.snapshots import take_snapshot

State = BalanceRepair.State


class ArmStart(NamedTuple):
    """An arm's epoch, opening balance and prior: all that a reset, restore or import can set."""

    epoch: int = 0
    reset_at: int | None = None
    pulls: int = 0
    reward: float = 0.0
    squares: float | None = 0.0
    prior: dict[str, float] | None = None

    @classmethod
    def of(cls, arm: Arm) -> Self:
        reset_at = clock.to_micros(arm.reset_at) if arm.reset_at else None
        return cls(arm.epoch, reset_at, arm.opening_pulls, arm.opening_reward, arm.opening_squares, arm.prior)

    @classmethod
    def stored(cls, saved: dict[str, Any] | None) -> Self:
        """Reads the JSON in a repair. None stands for an arm that the repair added, and gives zeros."""
        start = cls(**saved or {})
        # PostgreSQL returns a large float in JSON as the integer with the same digits.
        squares = None if start.squares is None else float(start.squares)
        return start._replace(reward=float(start.reward), squares=squares)


class Recording:
    """Records one repair. Create it with the model locked, change and save the arms, then call `finish`."""

    def __init__(self, model: AlgorithmModel, action: str) -> None:
        if undoing := model.repairs.filter(state=State.UNDOING).first():
            raise Conflict("undo_in_progress", f"Repair {undoing.pk} is being undone. Try again when it is.")
        self.model, self.action = model, action
        self.snapshot = take_snapshot(model, action)
        self._starts, self._excess_pulls = self._read_starts(), model.excess_pulls
        self._features = self._read_features()
        self._imports = list(model.imports.values("id", "digest", "epochs"))

    def finish(
        self, actor: str, summary: str, *, replaced_imports: bool = False, listed: Iterable[Arm] = ()
    ) -> BalanceRepair:
        """`listed` are arms that an import names without giving them counts."""
        model, features = self.model, self._read_features()
        arms: dict[str, dict[str, Any]] = {}
        for arm_id, after in self._read_starts().items():
            old, new = self._features.get(arm_id, ""), features.get(arm_id, "")
            is_described = arm_id in self._starts and old != new
            if (before := self._starts.get(arm_id)) != after or is_described:
                # A model's first arms are not noted as new: retiring them would leave it nothing to serve.
                before = before or (None if self._starts else ArmStart())
                arms[str(arm_id)] = {"before": before and before._asdict(), "after": after._asdict()}
                arms[str(arm_id)] |= {"features": [old, new]} if is_described else {}
        known = max((row["id"] for row in self._imports), default=0)
        made = model.imports.filter(id__gt=known).values("id", "epochs").first()
        if self.action == "import":
            self._bring_back({*(arms if made else ()), *(str(arm.pk) for arm in listed)})
        repair = BalanceRepair.objects.create(
            model=model,
            entry=audit(model, actor, self.action, summary, self.snapshot),
            arms=arms,
            excess_pulls=model.excess_pulls - self._excess_pulls,
            imports={"before": self._imports, "made": made, "replaced": replaced_imports},
        )
        changed = (repaired_arm(arm) for arm in Arm.objects.filter(model=model) if str(arm.pk) in arms)
        announce(model.pk, self.action, repair.pk, changed)
        return repair

    def _read_starts(self) -> dict[int, ArmStart]:
        return {arm.pk: ArmStart.of(arm) for arm in Arm.objects.filter(model=self.model)}

    def _read_features(self) -> dict[int, str]:
        described = self.model.arms.exclude(features="").values_list("id", "features")
        return dict(described) if self.action == "import" else {}

    def _bring_back(self, imported: set[str]) -> None:
        """Reactivates imported arms that were retired only because an earlier import of them was undone."""
        for undone in self.model.repairs.filter(state=State.UNDONE, entry__action="import"):
            ids = [id_ for id_, arm in undone.arms.items() if arm["before"] is None and id_ in imported]
            for arm in Arm.objects.filter(id__in=ids, status="retired"):
                if self._starts[arm.pk].pulls == 0:
                    arm.status = "active"
                    arm.save(update_fields=["status"])
