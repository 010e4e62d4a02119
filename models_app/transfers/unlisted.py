"""Totals for decisions that were pruned before an export reached them, so that the export still adds up."""

from collections import defaultdict
from collections.abc import Mapping

from models_app.core import clock
from models_app.db import sql
from models_app.models import AlgorithmModel, Arm, Pruning

# A single statement, so that the totals and the pruning cursor are consistent with each other.
_TOTALS = """SELECT p."cursor", t.arm_id, t.epoch, t.pulls, t.reward, t.squares FROM models_app_pruning p
    LEFT JOIN models_app_arm a ON a.model_id = p.model_id
    LEFT JOIN models_app_prunedtotal t ON t.arm_id = a.id
    WHERE p.model_id = $bigint ORDER BY a.id"""


class UnlistedPulls:
    def __init__(self, model: AlgorithmModel, arms: Mapping[int, Arm]) -> None:
        self._model, self._arms = model, arms
        self._listed: dict[int, list[float]] = defaultdict(lambda: [0, 0.0, 0.0])
        #: By arm: the pulls, their reward and its squares.
        self.totals: dict[int, list[float]] = {}

    def note_listed(self, arm_id: int, reward: float) -> None:
        sums = self._listed[arm_id]
        sums[0], sums[1], sums[2] = sums[0] + 1, sums[1] + reward, sums[2] + reward * reward

    def pruned_past(self, last_id: str) -> str | None:
        """If pruning has overtaken `last_id`, updates `totals` and returns the id to resume from."""
        if not Pruning.objects.filter(model=self._model, cursor__gt=clock.instant_of(last_id) + 1).exists():
            return None
        rows = sql.select(_TOTALS, self._model.pk)
        # Every row exported so far has been pruned too, so subtract those to avoid counting them twice.
        self.totals = {
            arm_id: [pruned - listed for pruned, listed in zip(sums, self._listed[arm_id], strict=True)]
            for _, arm_id, epoch, *sums in rows
            if arm_id in self._arms
            and epoch == self._arms[arm_id].epoch
            and sums[0] > self._listed[arm_id][0]
        }
        return clock.lowest_id(rows[0][0]) if rows else None
