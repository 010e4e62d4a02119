"""Stores `Evidence` as a NumPy archive keyed by field path, so its field names must not change."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from models_app.core.evidence.evidence import Evidence
from models_app.core.metrics import REWARD

#: A model's fits: the reward's, and one for each metric in its objective, by `Metric.key`.
Fits = dict[str, Evidence]
_OF_THE_REWARD, _OF_METRICS = "evidence", "metrics"


def to_bytes(fits: Fits) -> bytes:
    """Raises ValueError for NaN or infinite values, which would break scoring."""
    by_metric = tuple(_MetricFit(key, evidence) for key, evidence in fits.items() if key != REWARD)
    arrays: dict[str, Any] = dict(_flatten(_OF_THE_REWARD, fits.get(REWARD)))
    arrays.update(_flatten(_OF_METRICS, by_metric or None))
    for path, array in arrays.items():
        if array.dtype.kind == "f" and not path.endswith("evidence.cap") and not np.isfinite(array).all():
            raise ValueError(f"{path} is not finite.")
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def from_bytes(data: bytes | memoryview) -> Fits:
    with np.load(io.BytesIO(data)) as archive:
        arrays = dict(archive)
    by_metric = _build(_OF_METRICS, tuple[_MetricFit, ...] | None, arrays) or ()
    reward = _build(_OF_THE_REWARD, Evidence | None, arrays)
    return {each.key: each.evidence for each in by_metric} | ({REWARD: reward} if reward else {})


@dataclass(frozen=True)
class _MetricFit:
    key: str
    evidence: Evidence


def _flatten(path: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _flatten(f"{path}.{field.name}", getattr(value, field.name))
    elif isinstance(value, tuple):
        yield path, np.array(len(value))
        for index, item in enumerate(value):
            yield from _flatten(f"{path}.{index}", item)
    elif value is not None:
        yield path, np.asarray(value)


def _build(path: str, kind: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(kind, UnionType):  # optional
        present = any(name.startswith(f"{path}.") for name in arrays)
        return _build(path, get_args(kind)[0], arrays) if present else None
    if get_origin(kind) is tuple:
        return tuple(_build(f"{path}.{at}", get_args(kind)[0], arrays) for at in range(arrays.get(path, 0)))
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(*(_build(f"{path}.{field.name}", field.type, arrays) for field in fields(kind)))
    return arrays[path].item() if kind in (str, int, float, bool) else arrays[path]
