"""Each process keeps the fits that it has used lately, so that a score seldom reads or decodes one."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from models_app.core.evidence import storage
from models_app.core.evidence.storage import Fits
from models_app.core.learned import Learned
from models_app.db import sql
from models_app.models import Fit

logger = logging.getLogger(__name__)

_KEPT_BYTES = 32 << 20
_OVERHEAD_BYTES = 5000


class FitStamp(NamedTuple):
    """Identifies a version of a model's fit. Score reads the fit itself only when the stamp changes."""

    model_id: int
    fitted_at: int

    def fits(self) -> Fits:
        return _cache.get(self)


class _Cache:
    """A least-recently-used cache of decoded fits, one per model, limited by size."""

    def __init__(self) -> None:
        self._fits: OrderedDict[int, tuple[int, Fits, int]] = OrderedDict()
        self._lock, self._bytes = threading.Lock(), 0

    def get(self, stamp: FitStamp) -> Fits:
        with self._lock:
            kept = self._fits.get(stamp.model_id)
            if kept and kept[0] == stamp.fitted_at:
                self._fits.move_to_end(stamp.model_id)
                return kept[1]
        rows = sql.select("SELECT evidence FROM models_app_fit WHERE model_id = $bigint", stamp.model_id)
        return self._keep(stamp, rows[0][0] if rows else b"")

    def preload(self, stamps: Sequence[FitStamp]) -> None:
        with self._lock:
            missing = {
                stamp.model_id: stamp
                for stamp in stamps
                if self._fits.get(stamp.model_id, (None,))[0] != stamp.fitted_at
            }
        for model_id, data in Fit.objects.filter(model__in=missing).values_list("model_id", "evidence"):
            self._keep(missing[model_id], data)

    def _keep(self, stamp: FitStamp, data: bytes | memoryview) -> Fits:
        fits, size = _decode(data), len(data) + _OVERHEAD_BYTES
        with self._lock:
            self._bytes += size - self._fits.pop(stamp.model_id, (0, {}, 0))[2]
            self._fits[stamp.model_id] = (stamp.fitted_at, fits, size)
            while self._bytes > _KEPT_BYTES and len(self._fits) > 1:
                self._bytes -= self._fits.popitem(last=False)[1][2]
        return fits


def _decode(data: bytes | memoryview) -> Fits:
    try:
        return storage.from_bytes(data) if data else {}
    except Exception:
        logger.exception("A stored fit cannot be read, so its model uses plain counts until the next.")
        return {}


_cache = _Cache()


def preload_stamps(stamps: Sequence[FitStamp]) -> None:
    """Caches these fits with one query, instead of one query for each."""
    _cache.preload(stamps)


def preload_fits(models: Sequence[Learned]) -> None:
    preload_stamps([each.stamp for each in models if isinstance(each.stamp, FitStamp)])
