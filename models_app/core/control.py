"""Who is in a model's control group, and what that does to each arm's chance."""

import hashlib

import numpy as np

from models_app.core.arms import Floats, Mask


def customer_hash(model_uid: str, customer_id: str) -> int:
    """64 bits that are fixed for a customer in one model, and unrelated in any other."""
    return int.from_bytes(hashlib.blake2b(f"{model_uid}\0{customer_id}".encode(), digest_size=8).digest())


def is_held_out(model_uid: str, customer_id: str, share: float) -> bool:
    """Whether the customer is in the control group. Raising `share` only ever adds customers to it."""
    return customer_hash(model_uid, customer_id) < share * 2**64


def with_control(chances: Floats, theirs: Floats | Mask, share: Floats | float) -> Floats:
    """Each arm's overall chance when `share` of visitors have `theirs`, and the rest the policy's `chances`.

    >>> with_control(np.array([0.5, 0.5]), np.array([True, False]), 0.5).tolist()
    [0.75, 0.25]
    """
    return np.minimum((1 - share) * chances + share * theirs, 1.0)
