"""Model Health just after a burst of 450,000 simulated decisions, against one of 50,000.

    python -m benchmarks.burst [--postgres URL]

No sweep has run since the burst began. Exits with 1 if the larger makes Health 1.5 times as slow.
"""

import sys
from argparse import ArgumentParser
from collections.abc import Callable

from benchmarks.sizes import Ratio, compare, report, visitor
from benchmarks.stage import add_postgres_option

SIZES, MOST = (50_000, 450_000), 1.5
_RATES = {f"offer-{number}": 0.03 + 0.005 * number for number in range(10)}


def measure(postgres: str) -> dict[str, Ratio]:
    """On SQLite if `postgres` is empty."""
    return compare(postgres, _prepare, SIZES)


def _prepare(decisions: int) -> dict[str, Callable[[], object]]:
    from models_app.catalog.models import create_model
    from models_app.health.sweep import refresh_health
    from models_app.schemas.models import ModelBody
    from tests import simulated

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
    add_postgres_option(parser)
    return report(parser.parse_args().postgres, measure, "After 50,000 | After 450,000", MOST)


if __name__ == "__main__":
    sys.exit(main())
