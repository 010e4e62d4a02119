"""Sealed periods: those whose decisions have all been pruned. They are the record, and are never rebuilt.

Where the finest of them have been thinned out, the periods above take their place.
"""

from dataclasses import dataclass, replace
from uuid import UUID

import numpy as np
from django.db.models import Q

from models_app.core import clock
from models_app.core.evidence.cells import Cells
from models_app.core.inference.periods.decisions import Keys, arm_keys, epochs_of
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import PeriodSummary, pairs_from_bytes, pairs_to_bytes
from models_app.health.period_queries import first_id_at
from models_app.models import AlgorithmModel, Level, Period, Pruning

#: The levels that are thinned. Hours are kept for good, since they do not grow with traffic.
THINNED = (Level.DECISIONS, Level.MINUTE, Level.TEN_MINUTES)


@dataclass(frozen=True)
class Seal:
    """It changes only under the model's lease, or when an undo ends that lease."""

    is_pruning: bool
    below: UUID
    thinned_before: list[int]  # for each level in THINNED
    moved_keys: dict[str, int]

    @classmethod
    def of(cls, model: AlgorithmModel) -> "Seal":
        stored = Pruning.objects.filter(model=model).first()
        pruning = stored or Pruning()
        thinned_before = pruning.thinned_before or [0] * len(THINNED)
        return cls(stored is not None, pruning.sealed_below, thinned_before, pruning.moved_keys)

    @property
    def time(self) -> int:
        return clock.instant_of(self.below.hex)

    def _edge(self, level: int) -> UUID:
        """Before this id, the level's periods have nothing left to be made from."""
        if level == Level.DECISIONS:
            return self.below
        return first_id_at(self.thinned_before[level - 1]) if level - 1 in THINNED else UUID(int=0)

    def holds(self, period: Period) -> bool:
        return period.first_id < self._edge(period.level)

    @property
    def periods(self) -> Q:
        """Those that it holds, without any that are about to be thinned out."""
        held = Q(level=Level.HOUR, first_id__lt=self._edge(Level.HOUR))
        for level, gone in zip(THINNED, self.thinned_before, strict=True):
            held |= Q(level=level, first_id__gte=first_id_at(gone), first_id__lt=self._edge(level))
        return held

    def epoch_now(self, arm_id: int, epoch: int) -> int:
        """The epoch that a pruned decision would have, after the resets that were undone since."""
        key = self.moved_keys and self.moved_keys.get(str(arm_keys(arm_id, epoch)))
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
        return np.array([self.moved_keys.get(str(key), key) for key in keys.tolist()], dtype=np.int64)

    def _summary(self, summary: PeriodSummary) -> PeriodSummary:
        keys, places = np.unique(self._keys(summary.keys), return_inverse=True)
        counts = np.array([np.bincount(places, row, len(keys)) for row in summary.counts], dtype=float)
        return replace(summary, keys=keys, counts=counts)

    def _pairs(self, pairs: Pairs) -> Pairs:
        contenders, rows = np.unique(self._keys(pairs.contenders), return_inverse=True)
        rivals, columns = np.unique(self._keys(pairs.rivals), return_inverse=True)
        sums = np.zeros((len(pairs.sums), len(contenders), len(rivals)))
        np.add.at(sums, (slice(None), rows[:, None], columns), pairs.sums)
        return Pairs(contenders, rivals, sums)

    def _cells(self, stored: bytes | memoryview) -> bytes:
        cells = Cells.from_bytes(stored)
        cells = replace(cells, table=cells.table.copy())
        cells.arm[:] = self._keys(cells.arm.astype(np.int64))
        return cells.to_bytes()
