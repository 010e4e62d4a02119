"""The processor time of the client's calls that must never hold up a page: python -m benchmarks.client

The service is a port that refuses connections, so outcomes pile up and the circuit breaker is open.
"""

import asyncio
import logging
import socket
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial

from kaireon.client import AsyncClient, Client

CALLS, RUNS, DECISION = 3000, 5, "0" * 32


async def measure(name: str, call: Callable[[], object]) -> None:
    runs = []
    for _ in range(RUNS):
        began = time.process_time()
        for _ in range(CALLS):
            if isinstance(result := call(), Awaitable):
                await result
        runs.append((time.process_time() - began) / CALLS * 1e6)
    print(f"{name:42} {statistics.median(runs):5.0f} µs ({min(runs):.0f}–{max(runs):.0f})")


async def main() -> None:
    logging.getLogger("kaireon.client").disabled = True
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for kind in (Client, AsyncClient):
            name, client = kind.__name__, kind(url, "unused", retries=0, probe_seconds=600)
            await measure(f"{name}.score, breaker open", partial(client.score, "m", fallback="a"))
            await measure(f"{name}.track", partial(client.track, DECISION, "click"))
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                client = kind(url, "unused", spool=folder)
                await measure(f"{name}.track with a spool", partial(client.track, DECISION, "click"))
                if isinstance(closing := client.close(), Awaitable):
                    await closing


if __name__ == "__main__":
    asyncio.run(main())
