"""A period's decisions and rewards on each side, the control group's and the bandit's, in hash buckets.

All of a customer's decisions fall in one bucket, so buckets are independent even though decisions are not.
Buckets add up over periods, and hold no customer ids.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.inference.periods.summary import pack, unpack

BUCKETS = 128
_SHAPE = (2, 2, BUCKETS)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def anonymous_buckets(instants: Floats) -> Indices:
    """Buckets for visits without a customer, by a hash of the time, so that regular traffic spreads too."""
    return ((instants.astype(np.uint64) * _SCRAMBLE >> np.uint64(32)) % BUCKETS).astype(np.intp)


@dataclass(frozen=True)
class Sides:
    """`sums` has the bandit's side and then the control's, each with decisions and rewards by bucket."""

    since: int  # when this comparison began, in microseconds
    sums: Floats

    @classmethod
    def of(cls, since: int, held_out: Mask, bucket: Indices, reward: Floats) -> "Sides":
        cell = held_out * BUCKETS + bucket
        sums = [np.bincount(cell, weights, 2 * BUCKETS).reshape(2, BUCKETS) for weights in (None, reward)]
        return cls(since, np.stack(sums, axis=1).astype(float))

    @classmethod
    def total(cls, parts: Iterable["Sides"], since: int) -> "Sides":
        """Adds up the parts whose comparison began at `since`, and ignores the others."""
        return cls(since, sum((part.sums for part in parts if part.since == since), np.zeros(_SHAPE)))

    def to_bytes(self) -> bytes:
        return pack(np.array([self.since]), self.sums)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "Sides":
        numbers = unpack(data)
        return cls(int(numbers[0]), numbers[1:].reshape(_SHAPE))
