"""Keeps a long-running process's memory near what it uses."""

import ctypes
import os

_M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """Stops glibc from giving each thread a heap of its own, whose freed space no other can use.

    Python's threads mostly take turns, so they seldom wait for the one heap. Only glibc has the option.
    """
    set_option = getattr(ctypes.CDLL(None), "mallopt", None)
    if set_option and "MALLOC_ARENA_MAX" not in os.environ:
        set_option(_M_ARENA_MAX, 1)
