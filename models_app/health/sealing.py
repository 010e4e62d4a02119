"""Sealed periods: those whose decisions have all been pruned. They are the record, and are never rebuilt.

Where the finest of them have been thinned out, the periods above take their place.
"""

from dataclasses import dataclass, replace
from uuid import UUID

import numpy as np

from models_app.core import clock
from models_app.core.evidence.cells import Cells
from models_app.core.inference.periods.decisions import Keys, arm_keys, epochs_of
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import PeriodSummary, pairs_from_bytes, pairs_to_bytes
from models_app.models import AlgorithmModel, Period, Pruning


@dataclass(frozen=True)
class Seal:
    """It changes only under the model's lease, or when an undo ends that lease."""

    pruning: Pruning

    @classmethod
    def of(cls, model: AlgorithmModel) -> "Seal":
        return cls(Pruning.objects.filter(model=model).first() or Pruning())

    @property
    def is_pruning(self) -> bool:
        return self.pruning.pk is not None

    @property
    def below(self) -> UUID:
        return self.pruning.sealed_below

    @property
    def time(self) -> int:
        return clock.instant_of(self.below.hex)

    def holds(self, period: Period) -> bool:
        return period.first_id < self.pruning.sealed_edge(period.level)

    def epoch_now(self, arm_id: int, epoch: int) -> int:
        """The epoch that a pruned decision would have, after the resets that were undone since."""
        key = self.pruning.moved_keys and self.pruning.moved_keys.get(str(arm_keys(arm_id, epoch)))
        return int(epochs_of(np.array(key))) if key else epoch

    def renewed(self, stale: Period) -> Period:
        """A sealed period that is stale only needs its arms moved to those epochs."""
        period = Period.objects.get(model=stale.model, level=stale.level, first_id=stale.first_id)
        period.pk, period.stale_since = None, None
        if period.opened is not None:
            period.summary = self._summary(PeriodSummary.from_bytes(period.summary)).to_bytes()
            period.pairs = pairs_to_bytes(self._pairs(pairs_from_bytes(period.pairs)))
            period.cells = period.cells and self._cells(period.cells)
            period.visitors = period.visitors and self._cells(period.visitors)
        return period

    def _keys(self, keys: Keys) -> Keys:
        return np.array([self.pruning.moved_keys.get(str(key), key) for key in keys.tolist()], dtype=np.int64)

    def _summary(self, summary: PeriodSummary) -> PeriodSummary:
        keys, places = np.unique(self._keys(summary.keys), return_inverse=True)
        counts = np.array([np.bincount(places, row, len(keys)) for row in summary.counts], dtype=float)
        return replace(summary, keys=keys, counts=counts)

    def _pairs(self, pairs: Pairs) -> Pairs:
        contenders, rows = np.unique(self._keys(pairs.contenders), return_inverse=True)
        rivals, columns = np.unique(self._keys(pairs.rivals), return_inverse=True)
        sums = np.zeros((len(pairs.sums), len(contenders), len(rivals)))
        for total, part in zip(sums, pairs.sums, strict=True):
            np.add.at(total, (rows[:, None], columns), part)
        return Pairs(contenders, rivals, sums)

    def _cells(self, stored: bytes | memoryview) -> bytes:
        cells = Cells.from_bytes(stored)
        cells = replace(cells, table=cells.table.copy())
        cells.arm[:] = self._keys(cells.arm.astype(np.int64))
        return cells.to_bytes()
