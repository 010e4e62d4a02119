"""Model Health just after a burst of 450,000 simulated decisions, against one of 50,000.

    python -m benchmarks.burst [--postgres URL]

The worker has not run since the burst began. Exits with 1 if the larger makes Health 1.5 times as slow.
"""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.checkouts import ROOT
from benchmarks.databases import add_database_options, chosen_databases
from benchmarks.sizes import Timings, compare, report, visitor

SIZES, MOST = (50_000, 450_000), 1.5
_RATES = {f"offer-{number}": 0.03 + 0.005 * number for number in range(10)}


def measure(postgres: str, sizes: tuple[int, int] = SIZES, checkouts: Iterable[Path] = (ROOT,)) -> Timings:
    """On SQLite if `postgres` is empty."""
    return compare(postgres, checkouts, ["burst"], sizes)


def _prepare(decisions: int) -> dict[str, Callable[[], object]]:
    from models_app.catalog.models import create_model
    from models_app.schemas.models import ModelBody
    from tests import simulated
    from tests.refreshing import refresh_health

    body = ModelBody.parse({"key": "shop", "modelState": {"arms": {offer: {} for offer in _RATES}}})
    model = create_model(body=body, actor="benchmark")
    for hours_ago in (3, 2, 1):
        simulated.serve(model, _RATES, 1000, hours_ago)
    refresh_health(model)
    for _ in range(decisions // 1000):
        simulated.report(simulated.decide(model, 1000)[:20], outcome="click")
    get = visitor()
    return {
        "Health, by the API": lambda: get("/api/v1/algorithm-models/shop/health"),
        "Health, the page": lambda: get("/models/shop/"),
    }


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    add_database_options(parser)
    return report(chosen_databases(parser.parse_args()), measure, "After 50,000 | After 450,000", MOST)


if __name__ == "__main__":
    sys.exit(main())
