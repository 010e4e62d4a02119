"""Keeps a long-running process's memory near what it uses."""

import ctypes

_M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """Stops glibc from giving each thread a heap of its own, which stays as large as it has ever been.

    Python's threads take turns anyway, so they lose no time by sharing. Other C libraries need no telling.
    """
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)
