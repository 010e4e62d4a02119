"""What is kept of a control group: each side's decisions and rewards, in a fixed number of buckets.

All of a customer's decisions fall in one bucket, so buckets are independent even though decisions are not.
They add up over periods, and say nothing of who is in them.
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
    """Spreads visits evenly over the buckets, whatever their rhythm."""
    return ((instants.astype(np.uint64) * _SCRAMBLE >> np.uint64(32)) % BUCKETS).astype(np.intp)


@dataclass(frozen=True)
class Sides:
    """`sums` has the bandit's side and then the control's, each with decisions and rewards by bucket."""

    since: int  # when this comparison began, in microseconds
    sums: Floats

    @classmethod
    def of(cls, since: int, held_out: Mask, bucket: Indices, reward: Floats) -> "Sides":
        place = held_out * BUCKETS + bucket
        sums = [np.bincount(place, weights, 2 * BUCKETS).reshape(2, BUCKETS) for weights in (None, reward)]
        return cls(since, np.stack(sums, axis=1).astype(float))

    @classmethod
    def total(cls, parts: Iterable["Sides"], since: int) -> "Sides":
        """Of the parts that belong to this comparison."""
        return cls(since, sum((part.sums for part in parts if part.since == since), np.zeros(_SHAPE)))

    def to_bytes(self) -> bytes:
        return pack(np.array([self.since]), self.sums)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "Sides":
        numbers = unpack(data)
        return cls(int(numbers[0]), numbers[1:].reshape(_SHAPE))
