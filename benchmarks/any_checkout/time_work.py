"""One install of `sizes.py`, in 0.2.0 or later. It times each piece of work that is named on its input.

The install is filled by the checkout's own copy of the benchmark, since only that knows its tables.
"""

import json
import sys
import time
from importlib import import_module
from typing import Any


def main(benchmark: str, *arguments: Any) -> None:
    work = import_module(f"benchmarks.{benchmark}")._prepare(*arguments)
    print(json.dumps(list(work)), flush=True)
    for name in sys.stdin:
        started = time.perf_counter()
        work[name.strip()]()
        print(1000 * (time.perf_counter() - started), flush=True)
