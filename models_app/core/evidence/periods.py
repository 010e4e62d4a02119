"""Turns a period's decisions into cells for the fit, and rolls those up into longer periods."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.attribute_paths import LONGEST_NAME, Attributes, leaves, value_at
from models_app.core.clock import SECOND
from models_app.core.evidence.attributes import encode_all, is_plain
from models_app.core.evidence.cells import MOST_CELLS, SET_ASIDE, UNSCORED, Cells
from models_app.core.inference.periods.decisions import PeriodDecisions, arm_ids

_MOST_NAMES = 64
#: A path that is not personalised needs this share of a period's visitors, since an object's keys may be ids.
_LEAST_PATH_SHARE = 0.05
_DROPPED_BITS = 16
_MOST_SETS, _FAVOURITES = 16, 4
#: A batch of more decisions than this is a bulk call or part of an assigned list, and no ranked list.
_BULK = 50
_LEADING = 0.25


class Circumstances(NamedTuple):
    """What cells need to know of each decision, beyond what `PeriodDecisions` holds."""

    set_ids: Sequence[int | None]
    customer_bits: Sequence[int]
    attributes: Sequence[Any]
    paid_at: Floats  # when a decision's reward was received, in microseconds, or 0


class PeriodCells(NamedTuple):
    """A period's cells as stored: `plain` without visitor attributes, and `visitors` with them.

    `visitors` is empty if no decision had attributes, and None if it would need too many cells.
    """

    plain: bytes | memoryview
    visitors: bytes | memoryview | None

    @classmethod
    def of(
        cls, d: PeriodDecisions, more: Circumstances, wanted: Sequence[str], *, others: bool = True
    ) -> "PeriodCells":
        """Keeps the `wanted` attributes, and as many of the commonest `others` as there is room for."""
        kept = np.flatnonzero(d.known)
        if not len(kept):
            return cls(b"", b"")
        teaching = d.teaching
        attributes = [more.attributes[at] if teaching[at] else None for at in kept.tolist()]
        sent = [each for each in attributes if isinstance(each, dict)]
        used = [name for name in wanted if any(value_at(each, name) is not None for each in sent)]
        names = tuple(dict.fromkeys([*used, *(_names_sent(sent) if others else ())]))[:_MOST_NAMES]
        time, paid_at, answered = d.time[kept] / SECOND, more.paid_at[kept] / SECOND, d.responded[kept]
        moment = _moments(d.time[kept], answered, d.arm[kept], d.reward[kept] > 0) / SECOND
        cells = Cells.of(
            names,
            encode_all(attributes, names),
            time=moment,
            arm=d.keys[d.arm[kept]],
            stratum=np.where(teaching, _strata(d, more.set_ids), SET_ASIDE)[kept],
            slot=np.broadcast_to(d.slot, d.arm.shape)[kept],
            pulls=1,
            reward=d.reward[kept],
            delay=np.maximum(paid_at - time, 0),
            heard=answered * (moment + np.maximum(paid_at - time, 0)),
            customers=np.array(more.customer_bits)[kept],
        )
        return cls(cells.having(()).merged().to_bytes(), cells.merged().to_bytes() if names else b"")

    @classmethod
    def total(cls, parts: Sequence["PeriodCells"]) -> "PeriodCells":
        parts = [part for part in parts if part.plain]
        if len(parts) < 2:
            return parts[0] if parts else cls(b"", b"")
        plain = Cells.total([Cells.from_bytes(part.plain) for part in parts]).to_bytes()
        if all(part.visitors == b"" for part in parts):
            return cls(plain, b"")
        visitors = newest_visitors(reversed(parts), 4 * MOST_CELLS)
        if len(visitors) < len(parts):
            return cls(plain, None)
        cells = Cells.total(visitors, _commonest(part.names for part in visitors))
        return cls(plain, cells.to_bytes() if len(cells) <= MOST_CELLS else None)


class CellsByMetric(dict[str, PeriodCells]):
    """A period's cells for each metric in the objective, by `Metric.key`."""

    @classmethod
    def total(cls, parts: Sequence["CellsByMetric"]) -> "CellsByMetric":
        keys = dict.fromkeys(key for part in parts for key in part)
        return cls({key: PeriodCells.total([part[key] for part in parts if key in part]) for key in keys})

    def to_bytes(self) -> bytes | None:
        return msgpack.encode(dict(self)) if self else None

    @classmethod
    def from_bytes(cls, data: bytes | memoryview | None) -> "CellsByMetric":
        return cls({key: PeriodCells(*cells) for key, cells in msgpack.decode(data).items()} if data else {})


def newest_visitors(newest_first: Iterable[PeriodCells], most: int) -> list[Cells]:
    """The newest periods' cells with attributes, oldest first.

    It stops at a period that did not keep its attributes, or once it has about `most` cells.
    """
    found: list[Cells] = []
    for period in newest_first:
        if period.visitors is None or most <= 0:
            break
        found.append(Cells.from_bytes(period.visitors or period.plain))
        most -= len(found[-1])
    return found[::-1]


def names_in(parts: Iterable[Cells]) -> tuple[str, ...]:
    """The names that are worth suggesting. In place of an object, those are the paths within it."""
    return _commonest(compress(part.names, map(np.any, is_plain(part.attributes))) for part in parts)


def stratum_of(set_id: int | None) -> float:
    """An eligible set's id without its last bits, which a float could not hold."""
    return float(UNSCORED if set_id is None else set_id >> _DROPPED_BITS)


def _commonest(names: Iterable[Iterable[str]], at_least: float = 0) -> tuple[str, ...]:
    counts = Counter(name for each in names for name in each if len(name) <= LONGEST_NAME)
    return tuple(name for name, count in counts.most_common(_MOST_NAMES) if count >= at_least)


def _names_sent(visitors: list[Attributes]) -> tuple[str, ...]:
    """The commonest names, and after them the commonest paths."""
    nested = (dict(leaves(each)) for each in visitors if dict in map(type, each.values()))
    return _commonest(visitors) + _commonest(nested, _LEAST_PATH_SHARE * len(visitors))


def _moments(time: Floats, answered: Mask, arm: Indices, rewarded: Mask) -> Floats:
    """Groups decisions into moments, and gives each decision its moment's mean time, in microseconds.

    A batch, which is the decisions of one call, is never divided. A moment ends at a long pause, and after
    the last batch that has an outcome. Beside a bulk batch a second's pause is enough: that keeps other
    traffic out of a mailing's moments, which a fit joins across periods (see `mailings.py`). A moment also
    ends after a much-served arm's last reward, which is where that arm may have broken.
    """
    pause = np.diff(time)
    is_between_batches = pause > 1  # a call's decisions have consecutive microseconds
    batch = np.append(0, is_between_batches.cumsum())
    is_bulk = np.bincount(batch)[batch] > _BULK
    ends = (pause > np.ptp(time) / 4) | (batch[:-1] == batch[answered].max(initial=-1))
    ends |= (is_bulk[:-1] | is_bulk[1:]) & (pause > SECOND)
    for leader in np.flatnonzero(np.bincount(arm) >= _LEADING * len(arm)):
        ends |= batch[:-1] == batch[rewarded & (arm == leader)].max(initial=-1)
    moment = np.append(0, (ends & is_between_batches).cumsum())
    return (time[0] + np.bincount(moment, time - time[0]) / np.bincount(moment))[moment]


def _strata(d: PeriodDecisions, set_ids: Sequence[int | None]) -> Floats:
    """Each decision's stratum, which is normally its eligible set.

    With many sets, the rare ones are pooled by which of the most served arms they include.
    """
    strata = np.zeros(len(d.eligible))
    rows, firsts = np.unique(d.offered, return_index=True)
    strata[rows] = [stratum_of(set_ids[at]) for at in firsts.tolist()]
    if len(strata) > _MOST_SETS:
        favourites = np.sort(np.argsort(-np.bincount(d.arm))[:_FAVOURITES])
        for row in np.flatnonzero(np.bincount(d.offered) * _MOST_SETS < len(d.arm)):
            strata[row] = zlib.crc32((arm_ids(d.keys[favourites]) * d.eligible[row, favourites]).tobytes())
    return strata[d.offered]
