"""Splits customers among arms by a hash, so that each keeps an arm without anything being stored."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from models_app.core.arms import Floats
from models_app.core.control import customer_hash


def customer_noise(
    model_uid: str, customers: Sequence[str | None], offers: tuple[str, ...], rng: np.random.Generator
) -> Floats:
    """An exponential variable for each customer and offer: fixed for a customer, and fresh without one.

    The offer with the largest weight / noise wins with a chance in proportion to its weight. This is weighted
    rendezvous hashing: a change to one offer moves only customers who go to it, or leave it.
    """
    seeds = [
        rng.integers(2**64, dtype=np.uint64) if who is None else customer_hash(model_uid, who)
        for who in customers
    ]
    bits = np.array(seeds, dtype=np.uint64)[:, None] ^ _offer_hashes(offers)
    for shift, factor in (
        (30, 0xBF58476D1CE4E5B9),
        (27, 0x94D049BB133111EB),
        (31, 1),
    ):  # SplitMix64's finaliser
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return -np.log(((bits >> np.uint64(12)) + 0.5) / 2.0**52)


@lru_cache(maxsize=256)
def _offer_hashes(offers: tuple[str, ...]) -> NDArray[np.uint64]:
    return np.array([customer_hash("offer", offer) for offer in offers], dtype=np.uint64)
