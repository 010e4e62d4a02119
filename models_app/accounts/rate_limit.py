"""How often one address may call, counted in this process."""

import threading
import time
from collections import OrderedDict

_MINUTE = 60


class RateLimit:
    """An address may use a minute's calls at once, and earns them back evenly over the next minute.

    Only the addresses that called last are remembered. One that is being refused is always among them.
    """

    def __init__(self, most_addresses: int = 50_000) -> None:
        self._most_addresses = most_addresses
        self._rested_at: OrderedDict[str, float] = OrderedDict()  # when each has all its calls back
        self._lock = threading.Lock()

    def take(self, address: str, per_minute: int) -> float:
        """Counts a call and gives 0, or gives the seconds until there is room for one."""
        now, cost = time.monotonic(), _MINUTE / per_minute
        with self._lock:
            owed = max(self._rested_at.pop(address, now) - now, 0)
            wait = max(owed + cost - _MINUTE, 0)
            self._rested_at[address] = now + owed + (0 if wait else cost)
            if len(self._rested_at) > self._most_addresses:
                self._rested_at.popitem(last=False)
        return wait
