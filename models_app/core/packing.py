"""Long arrays of numbers as few bytes, exactly. These are stored forms, so they must always be read alike."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.int64]


def pack(words: ArrayLike, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    """Compresses every number's first byte, then every second byte, and so on, since those are alike."""
    planes = np.ascontiguousarray(words, dtype="<i8").reshape(-1, 1).view(np.uint8).T
    compressor = zlib.compressobj(strategy=strategy)
    blocks = [compressor.compress(plane.tobytes()) + compressor.flush(zlib.Z_BLOCK) for plane in planes]
    return b"".join(blocks) + compressor.flush()


def unpack(packed: bytes | memoryview) -> Words:
    """The numbers that were packed, in one row."""
    planes = np.frombuffer(zlib.decompress(packed), dtype=np.uint8).reshape(8, -1)
    return np.ascontiguousarray(planes.T).view("<i8").ravel()


def gaps(ids: ArrayLike) -> Words:
    """Each id less the one before it, which is a much smaller number. `cumsum` gives the ids back."""
    return np.diff(np.asarray(ids, dtype=np.int64), prepend=0).astype(np.int64)


def pack_ids(ids: bytes) -> bytes:
    """Ids of 16 bytes, end to end. Consecutive times take almost no room, nor does a shared random half."""
    halves = np.frombuffer(ids, dtype=">i8").reshape(-1, 2).T
    return pack(gaps(halves), zlib.Z_RLE)


def unpack_ids(packed: bytes | memoryview) -> bytes:
    return unpack(packed).reshape(2, -1).cumsum(axis=1).T.astype(">i8").tobytes()
