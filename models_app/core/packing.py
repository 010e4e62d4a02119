"""Lossless compression of integer arrays. The results are stored, so the format must not change."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.int64]


def pack(words: ArrayLike, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    """Compresses 64-bit integers with a byte shuffle: all first bytes, then all second bytes, and so on."""
    planes = np.ascontiguousarray(words, dtype="<i8").reshape(-1, 1).view(np.uint8).T
    compressor = zlib.compressobj(strategy=strategy)
    blocks = [compressor.compress(plane.tobytes()) + compressor.flush(zlib.Z_BLOCK) for plane in planes]
    return b"".join(blocks) + compressor.flush()


def unpack(packed: bytes | memoryview) -> Words:
    """The integers that `pack` compressed, as a flat array."""
    planes = np.frombuffer(zlib.decompress(packed), dtype=np.uint8).reshape(8, -1)
    return np.ascontiguousarray(planes.T).view("<i8").ravel()


def gaps(ids: ArrayLike) -> Words:
    """Delta encoding: each id minus the one before, which compresses better. `cumsum` reverses it."""
    return np.diff(np.asarray(ids, dtype=np.int64), prepend=0).astype(np.int64)


def pack_ids(ids: bytes) -> bytes:
    """Compresses concatenated 16-byte ids, by delta-encoding their two 8-byte halves separately."""
    halves = np.frombuffer(ids, dtype=">i8").reshape(-1, 2).T
    return pack(gaps(halves), zlib.Z_RLE)


def unpack_ids(packed: bytes | memoryview) -> bytes:
    return unpack(packed).reshape(2, -1).cumsum(axis=1).T.astype(">i8").tobytes()
