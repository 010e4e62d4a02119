"""A period's counts by arm, lift sums and silences. They add up, so longer periods are rollups."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Mask
from models_app.core.inference.lift import LIFT_SUMS, lift_sums
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions, locate
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.silence import condense, stretches_of

#: The first byte of a stored period. Changing what is stored takes a new version, and a migration.
BLOB_VERSION = 1


class PeriodSum(IntEnum):
    """The rows of a summary's counts. Each has a value for every arm."""

    PULLS = 0
    REWARD = 1
    SQUARES = 2
    FAILURES = 3  # pulls that paid nothing
    DUE = 4  # decisions that will be pulls when their waits are over
    AWAITING = 5  # decisions that are due, or wait for an outcome with no time limit
    SERVED = 6  # decisions that were not retracted
    # For finding an arm that is chosen but not shown: its decisions that are or will be pulls, and how many
    # would be at the other arms' rate at the same time. Both have Mantel-Haenszel weights.
    KEPT = 7
    KEPT_ELSEWHERE = 8
    KEPT_VARIANCE = 9
    # For checking that the scored decisions agree with their propensities.
    CHOSEN = 10
    ELIGIBLE = 11
    GUARANTEED = 12  # the decisions that exploration alone should have given it
    INVERSE = 13  # the sum of 1/propensity, which should come to ELIGIBLE
    INVERSE_VARIANCE = 14


@dataclass(frozen=True)
class PeriodSummary:
    """`last_reset` is the model's latest reset by the period's end: `lift` and `stretches` start there."""

    keys: Keys
    counts: Floats
    lift: Floats
    stretches: Floats
    last_reset: int = 0

    @classmethod
    def empty(cls, last_reset: int = 0) -> "PeriodSummary":
        keys = np.zeros(0, dtype=np.int64)
        return cls(keys, np.zeros((len(PeriodSum), 0)), np.zeros(LIFT_SUMS), np.zeros((0, 4)), last_reset)

    @classmethod
    def of(cls, decisions: PeriodDecisions, typical_reward: float, last_reset: int = 0) -> "PeriodSummary":
        d = decisions
        fresh = d.time >= last_reset
        reward = d.reward * d.counted
        # Retracted decisions were drawn like any other, so leaving them out would fake a mismatch.
        scored = fresh & (d.propensity > 0)
        inverse = np.divide(1, d.propensity, out=np.zeros(len(scored)), where=scored)
        # A busy customer keeps one side, or one arm of a fixed split, which would look like a biased draw.
        inverse *= ~d.drawn_by_customer
        if d.holdout is not None:
            inverse[~np.isnan(d.holdout)] = 0
        per_decision = [
            d.counted,
            reward,
            reward**2,
            d.counted & (reward == 0),
            d.due,
            d.awaiting,
            ~d.retracted,
        ]
        counts = np.array(
            [
                *map(d.by_arm, per_decision),
                *_kept(d, scored & ~d.retracted),
                d.by_arm(scored),
                d.by_eligible_arm(scored),
                d.by_eligible_arm(np.where(scored, d.epsilon / d.choices, 0)),
                d.by_arm(inverse),
                d.by_arm(inverse * (inverse - 1)),
            ]
        )
        present = counts.any(axis=0)
        listening = fresh & ~d.retracted & ~d.set_aside & (d.responded | ~d.due)
        stretches = stretches_of(d.time[listening], d.responded[listening])
        return cls(
            d.keys[present], counts[:, present], lift_sums(d, fresh, typical_reward), stretches, last_reset
        )

    @classmethod
    def total(cls, parts: Iterable["PeriodSummary"], last_reset: int = 0) -> "PeriodSummary":
        """The sum of consecutive periods, given in order."""
        empty = cls.empty()
        keys, counts, lift, stretches = empty.keys, empty.counts, empty.lift, [empty.stretches]
        for part in parts:
            indices, found = locate(keys, part.keys)
            if not found.all():
                wider = np.union1d(keys, part.keys)
                keys, counts = wider, spread(keys, counts, wider)
                indices, _ = locate(keys, part.keys)
            counts[:, indices] += part.counts
            if part.last_reset == last_reset:
                lift += part.lift
                stretches.append(part.stretches)
        return cls(keys, counts, lift, condense(np.concatenate(stretches)), last_reset)

    @property
    def totals(self) -> tuple[int, float]:
        """The pulls and the reward, over all arms."""
        return int(self.counts[PeriodSum.PULLS].sum()), float(self.counts[PeriodSum.REWARD].sum())

    def select(self, keys: Keys) -> Floats:
        """The counts of these arms, in their order."""
        return spread(self.keys, self.counts, keys)

    def rekeyed(self, new_keys: Callable[[Keys], Keys]) -> "PeriodSummary":
        keys, counts = rekey(self.keys, self.counts, new_keys)
        return replace(self, keys=keys, counts=counts)

    def to_bytes(self) -> bytes:
        header = [self.last_reset, len(self.keys)]
        return pack(np.array(header), self.lift, self.keys, self.counts, self.stretches)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "PeriodSummary":
        numbers = unpack(data)
        arms = int(numbers[1])
        _, lift, keys, counts, stretches = _split(numbers, 2, LIFT_SUMS, arms, arms * len(PeriodSum))
        return cls(
            keys.astype(np.int64),
            counts.reshape(len(PeriodSum), arms),
            lift,
            stretches.reshape(-1, 4),
            int(numbers[0]),
        )


class ByArm(NamedTuple):
    """Rows of sums, with a column for each of the sorted arm `keys`."""

    keys: Keys
    rows: Floats

    @classmethod
    def empty(cls, rows: int) -> "ByArm":
        return cls(np.zeros(0, dtype=np.int64), np.zeros((rows, 0)))

    @classmethod
    def total(cls, parts: Sequence["ByArm"], only: Keys | None = None) -> "ByArm":
        keys = np.unique(np.concatenate([part.keys for part in parts]))
        keys = keys if only is None else np.intersect1d(keys, only)
        rows = np.zeros((len(parts[0].rows), len(keys)))
        for part in parts:
            indices, found = locate(keys, part.keys)
            rows[:, indices] += part.rows[:, found]
        return cls(keys, rows)

    def select(self, keys: Keys) -> Floats:
        return spread(self.keys, self.rows, keys)

    def without_blanks(self) -> "ByArm":
        present = self.rows.any(axis=0)
        return ByArm(self.keys[present], self.rows[:, present])

    def rekeyed(self, new_keys: Callable[[Keys], Keys]) -> "ByArm":
        return ByArm(*rekey(self.keys, self.rows, new_keys))

    def to_bytes(self) -> bytes:
        return pack(np.array(self.rows.shape), self.keys, self.rows)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "ByArm":
        numbers = unpack(data)
        rows, arms = int(numbers[0]), int(numbers[1])
        _, keys, sums = _split(numbers, 2, arms)
        return cls(keys.astype(np.int64), sums.reshape(rows, arms))


def pairs_to_bytes(pairs: Pairs) -> bytes:
    return pack(np.array(pairs.sums.shape[1:]), pairs.contenders, pairs.rivals, pairs.sums)


def pairs_from_bytes(data: bytes | memoryview, depth: int = 4) -> Pairs:
    numbers = unpack(data)
    rows, columns = int(numbers[0]), int(numbers[1])
    _, contenders, rivals, sums = _split(numbers, 2, rows, columns)
    return Pairs(contenders.astype(np.int64), rivals.astype(np.int64), sums.reshape(depth, rows, columns))


def _split(numbers: Floats, *sizes: int) -> list[Floats]:
    """Splits an array into parts of these sizes, and the rest. `np.split` takes ten times as long."""
    return [numbers[first:stop] for first, stop in pairwise([0, *accumulate(sizes), len(numbers)])]


def _kept(d: PeriodDecisions, included: Mask) -> Floats:
    """The three `KEPT` rows, which compare how often each arm's decisions become pulls, run by run."""
    kept = included & d.known
    runs = d.runs
    cells, cell = np.unique(runs * len(d.keys) + d.arm, return_inverse=True)
    run, arm = np.divmod(cells, len(d.keys))
    ours, our_kept = np.bincount(cell, included), np.bincount(cell, kept)
    everyone, all_kept = np.bincount(runs, included)[run], np.bincount(runs, kept)[run]
    others, total = everyone - ours, np.maximum(everyone, 2)
    variance = ours * others * all_kept * (everyone - all_kept) / (total * total * (total - 1))
    rows = [our_kept * others / total, (all_kept - our_kept) * ours / total, variance]
    return np.array([np.bincount(arm, row, len(d.keys)) for row in rows])


def spread(keys: Keys, counts: Floats, wanted: Keys) -> Floats:
    """Reindexes the columns of `counts` from `keys` to `wanted`, with zeros for arms that it lacks."""
    indices, found = locate(keys, wanted)
    spread = np.zeros((len(counts), len(wanted)))
    spread[:, found] = counts[:, indices]
    return spread


def rekey(keys: Keys, counts: Floats, new_keys: Callable[[Keys], Keys]) -> tuple[Keys, Floats]:
    """Replaces each arm key, and adds up the columns of `counts` whose keys become equal."""
    keys, columns = np.unique(new_keys(keys), return_inverse=True)
    return keys, np.array([np.bincount(columns, row, len(keys)) for row in counts], dtype=float)


def pack(*arrays: Floats | Keys) -> bytes:
    numbers = np.concatenate([array.ravel() for array in arrays]).astype("<f8")
    return bytes([BLOB_VERSION]) + zlib.compress(numbers.tobytes(), 1)


def unpack(data: bytes | memoryview) -> Floats:
    if (version := bytes(data[:1])[0]) != BLOB_VERSION:
        raise ValueError(f"A period is stored in version {version}, and this Kaireon reads {BLOB_VERSION}.")
    return np.frombuffer(zlib.decompress(data[1:]), "<f8")
