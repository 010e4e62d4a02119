"""The input of a fit. A cell is a group of similar decisions, added up, with no customer id and no text."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.attributes import MISSING
from models_app.core.evidence.mailings import find_mailings

#: The first byte of stored cells. Changing what is stored takes a new version, and a migration.
BLOB_VERSION = 1
#: A period with more cells than this is merged more coarsely. With very many arms it can still have more.
MOST_CELLS = 4096
#: Nothing reads `due`. It stays because stored cells have that row.
COLUMNS = ("time", "arm", "stratum", "slot", "pulls", "due", "reward", "delay", "heard", "customers")
_TIME, _ARM, _STRATUM, _SLOT, _PULLS, _DUE, _REWARD, _DELAY, _HEARD, _CUSTOMERS = range(len(COLUMNS))
#: The stratum of decisions that were never scored, but created by an outcome.
UNSCORED = 0
#: The stratum of heavy visitors' decisions. A fit only counts them: see `core/heavy_visitors.py`.
SET_ASIDE = 2
_RARE_STRATA, _COMMON_STRATA = 1, 16
_UPLOAD_PAUSE = 60  # seconds


class _Column:
    def __init__(self, row: int) -> None:
        self.row = row

    def __get__(self, cells: "Cells", _: type) -> Floats:
        return cells.table[self.row]


@dataclass(frozen=True)
class Cells:
    """Cells in time order. `table` has a row for each of `COLUMNS`, then one for each of the `names`."""

    table: Floats = field(default_factory=lambda: np.zeros((len(COLUMNS), 0)))
    names: tuple[str, ...] = ()  # of visitor attributes

    time = _Column(_TIME)  # in seconds. Decisions made close together share one time, called a moment.
    arm = _Column(_ARM)  # the arm's key: see `arm_keys`
    stratum = _Column(_STRATUM)  # a number for the set of eligible arms
    slot = _Column(_SLOT)  # the position in a ranked list, from 0
    pulls = _Column(_PULLS)  # the decisions, including those that are still waiting
    reward = _Column(_REWARD)  # the sum. The decisions of a cell paid about the same.
    delay = _Column(_DELAY)  # from the decision until its reward was received
    heard = _Column(_HEARD)  # when the latest outcome was received, or 0 if none was
    customers = _Column(_CUSTOMERS)  # a bitmap of hashed customers, enough to tell a few from many

    @classmethod
    def of(cls, names: Sequence[str] = (), attributes: ArrayLike = (), **columns: ArrayLike) -> "Cells":
        """Builds cells from columns by name. A missing column is 0. `attributes` has a row for each name."""
        table = np.zeros((len(COLUMNS) + len(names), np.size(columns["arm"])))
        for name, values in columns.items():
            table[COLUMNS.index(name)] = values
        if names:
            table[len(COLUMNS) :] = attributes
        return cls(table, tuple(names))

    @classmethod
    def joined(cls, parts: Sequence["Cells"], names: Sequence[str] = ()) -> "Cells":
        """Concatenates consecutive parts, keeping only the attributes in `names`."""
        return cls(np.hstack([part.having(names).table for part in (cls(), *parts)]), tuple(names))

    @classmethod
    def total(cls, parts: Sequence["Cells"], names: Sequence[str] = ()) -> "Cells":
        """Rolls consecutive parts up into one moment. Cells after the last outcome get a second moment."""
        cells = cls.joined(parts, names)
        for within in (reported := cells.reported, ~reported):
            if within.any():
                cells.time[within] = np.average(cells.time[within], weights=cells.pulls[within])
        cells = cells.merged()
        if len(cells) > MOST_CELLS:
            cells = cells.merged(roughly=True)
        if len(cells) > MOST_CELLS and not names:
            strata, stratum = np.unique(cells.stratum, return_inverse=True)
            rare = strata[np.argsort(-np.bincount(stratum, cells.pulls))[_COMMON_STRATA:]]
            cells.stratum[np.isin(cells.stratum, rare) & cells.teaching] = _RARE_STRATA
            cells = cells.merged(roughly=True)
        return cells

    def __len__(self) -> int:
        return self.table.shape[1]

    def __getitem__(self, which: Mask | Indices | slice) -> "Cells":
        return replace(self, table=self.table[:, which])

    @property
    def attributes(self) -> Floats:
        return self.table[len(COLUMNS) :]

    @property
    def amount(self) -> Floats:
        return self.reward / self.pulls

    @property
    def teaching(self) -> Mask:
        return self.stratum != SET_ASIDE

    @property
    def reported(self) -> Mask:
        """False after the newest decision that has an outcome: those may simply not be reported yet."""
        return self.time <= self.time[self.heard > 0].max(initial=-np.inf)

    def by_mailing(self, lists: Sequence[float] = ()) -> "Cells":
        """The same cells, with each mailing as one moment, however many periods it spans."""
        mailing = find_mailings(self.time, self.heard, self.pulls * (self.reward != 0), lists)
        time = self.time[np.diff(mailing, append=len(self)) > 0][mailing]  # that of its last moment
        if np.array_equal(time, self.time):
            return self
        cells = replace(self, table=self.table.copy())
        cells.time[:] = time
        return cells

    def moments(self) -> Indices:
        """Each cell's moment, from 0. An upload sorted by offer is one moment, as its order is not time's."""
        starts = np.diff(self.time, prepend=-np.inf) > 0
        moment, unscored = starts.cumsum() - 1, self.stratum == UNSCORED
        if not unscored.any():
            return moment
        arms, arm = np.unique(self.arm, return_inverse=True)
        arms_in = np.bincount(np.unique(moment * len(arms) + arm) // len(arms))
        uploaded, is_sorted = np.bincount(moment, ~unscored) == 0, arms_in < min(len(arms), 3)
        joins = uploaded[1:] & uploaded[:-1] & (is_sorted[1:] | is_sorted[:-1])
        return np.append(0, ~joins | (np.diff(self.time[starts]) > _UPLOAD_PAUSE)).cumsum()[moment]

    def having(self, names: Sequence[str]) -> "Cells":
        """The same cells with exactly these attributes. One that they lack is `MISSING` throughout."""
        if tuple(names) == self.names:
            return self
        known, missing = dict(zip(self.names, self.attributes, strict=True)), np.full(len(self), MISSING)
        rows = [known.get(name, missing) for name in names]
        return Cells(np.vstack([self.table[: len(COLUMNS)], *rows]), tuple(names))

    def merged(self, roughly: bool = False) -> "Cells":
        """Adds up cells that match. With `roughly`, amounts and delays need only be of similar magnitude."""
        if not len(self):
            return self
        amount = self.amount
        size = np.log2(np.abs(amount) + 1e-100).round() if roughly else amount
        lag = (np.log2(self.delay + 1e-3) * (0.5 if roughly else 3)).round()
        keys = np.vstack([self.attributes, lag, size, np.sign(amount), self.table[_SLOT::-1]])
        order = np.lexsort(keys)
        keys, table = keys[:, order], self.table[:, order]
        firsts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
        merged = table[:, firsts]
        merged[_PULLS : _REWARD + 1] = np.add.reduceat(table[_PULLS : _REWARD + 1], firsts, axis=1)
        merged[_DELAY] = np.add.reduceat(table[_DELAY] * table[_PULLS], firsts) / merged[_PULLS]
        merged[_HEARD] = np.maximum.reduceat(table[_HEARD], firsts)
        merged[_CUSTOMERS] = np.bitwise_or.reduceat(table[_CUSTOMERS].astype(np.int64), firsts)
        return replace(self, table=merged)

    def to_bytes(self) -> bytes:
        content = json.dumps(self.names).encode() + b"\n" + self.table.astype("<f8").tobytes()
        return bytes([BLOB_VERSION]) + zlib.compress(content, 1)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "Cells":
        if (version := bytes(data[:1])[0]) != BLOB_VERSION:
            raise ValueError(f"Cells are stored in version {version}, and this Kaireon reads {BLOB_VERSION}.")
        header, _, numbers = zlib.decompress(data[1:]).partition(b"\n")
        names = tuple(json.loads(header))
        return cls(np.frombuffer(numbers, "<f8").reshape(len(COLUMNS) + len(names), -1), names)
