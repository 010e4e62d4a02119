"""A period is sealed once its decisions have all been pruned, and is then never rebuilt.

When retention later deletes the finest sealed periods too, the longer periods above them become sealed.
"""

from dataclasses import dataclass, replace
from uuid import UUID

import numpy as np

from models_app.core import clock
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.periods import CellsByMetric, PeriodCells
from models_app.core.inference.periods.decisions import Keys
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.inference.periods.summary import PeriodSummary, pairs_from_bytes, pairs_to_bytes
from models_app.models import AlgorithmModel, Period, Pruning


@dataclass(frozen=True)
class Seal:
    """Which of a model's periods are sealed. That changes only under the model's lease."""

    pruning: Pruning

    @classmethod
    def of(cls, model: AlgorithmModel) -> "Seal":
        return cls(Pruning.objects.filter(model=model).first() or Pruning())

    @property
    def below(self) -> UUID:
        return self.pruning.sealed_below

    @property
    def time(self) -> int:
        return clock.instant_of(self.below.hex)

    def holds(self, period: Period) -> bool:
        return period.first_id < self.pruning.sealed_edge(period.level)

    def rekeyed(self, stale: Period) -> Period:
        """A copy of a sealed period with its sums moved to the arms' new keys, after a reset was undone."""
        period = Period.objects.get(model=stale.model, level=stale.level, first_id=stale.first_id)
        period.pk, period.stale_since = None, None
        if period.opened is not None:
            period.summary = PeriodSummary.from_bytes(period.summary).rekeyed(self._keys).to_bytes()
            period.pairs = pairs_to_bytes(pairs_from_bytes(period.pairs).rekeyed(self._keys))
            period.metrics = (
                period.metrics and Metrics.from_bytes(period.metrics).rekeyed(self._keys).to_bytes()
            )
            period.cells, period.visitors = self._both(PeriodCells(period.cells, period.visitors))
            by_metric = CellsByMetric.from_bytes(period.objective).items()
            period.objective = CellsByMetric({key: self._both(cells) for key, cells in by_metric}).to_bytes()
        return period

    def _keys(self, keys: Keys) -> Keys:
        return np.array([self.pruning.moved_keys.get(str(key), key) for key in keys.tolist()], dtype=np.int64)

    def _both(self, cells: PeriodCells) -> PeriodCells:
        plain, visitors = cells
        return PeriodCells(plain and self._cells(plain), visitors and self._cells(visitors))

    def _cells(self, stored: bytes | memoryview) -> bytes:
        cells = Cells.from_bytes(stored)
        cells = replace(cells, table=cells.table.copy())
        cells.arm[:] = self._keys(cells.arm.astype(np.int64))
        return cells.to_bytes()
