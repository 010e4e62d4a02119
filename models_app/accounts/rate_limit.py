"""A per-address rate limit, kept in this process's memory, so each web process counts by itself."""

import threading
import time
from collections import OrderedDict

_MINUTE = 60


class RateLimit:
    """A token bucket per address: a minute's calls may come at once, and refill evenly over a minute.

    The least recently seen addresses are evicted. Refused calls count as seen, so eviction never frees an
    address that keeps calling.
    """

    def __init__(self, most_addresses: int = 50_000) -> None:
        self._most_addresses = most_addresses
        self._rested_at: OrderedDict[str, float] = OrderedDict()  # when each bucket is full again
        self._lock = threading.Lock()

    def take(self, address: str, per_minute: int) -> float:
        """Counts a call and returns 0, or, over the limit, returns the seconds to wait."""
        now, cost = time.monotonic(), _MINUTE / per_minute
        with self._lock:
            owed = max(self._rested_at.pop(address, now) - now, 0)
            wait = max(owed + cost - _MINUTE, 0)
            self._rested_at[address] = now + owed + (0 if wait else cost)
            if len(self._rested_at) > self._most_addresses:
                self._rested_at.popitem(last=False)
        return wait
