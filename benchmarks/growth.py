"""Cost, memory and disk as the ledger grows: `python -m benchmarks.growth`. It takes half an hour.

Two services are filled through the API, one with a tenth of the other's decisions, and then timed in turn.
"""

import random
import statistics
import time
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from benchmarks.databases import add_database_options, chosen_databases, stored_bytes
from benchmarks.load import Connection, bulk_calls, customer, megabytes
from benchmarks.stage import Service, kaireon

MODEL = "epsilon_greedy"
CALLS = ("score", "respond", "respond by customer", "health")


def fill(service: Service, decisions: int) -> list[dict[str, str]]:
    """Makes that many decisions, and returns a sample of their customers and offers from all over."""
    sample = []

    async def sampled(connection: Connection, model: str) -> None:
        await bulk_calls(connection, model)
        for _ in range(2):
            request = customer()
            decision = await connection.post(f"algorithm-models/{model}/score", request)
            for outcome in connection.run.outcomes([decision]):
                await connection.post("respond", outcome)
            sample.append({**request, "offerId": decision["offerId"]})

    shown = 0
    while not service.sent or service.totals(MODEL)[0] < decisions:
        service.drive(MODEL, sampled, 1, connections=3)
        if (made := service.totals(MODEL)[0]) >= shown:
            print(f"  {made:>9,} decisions: {megabytes(service.pid):.0f} MB", flush=True)
            shown += decisions // 5
    service.check(MODEL)
    return sample


def time_calls(service: Service, sample: list[dict[str, str]], times: dict[str, list[float]]) -> None:
    def timed(name: str, call: Callable[..., Any], *arguments: Any, **body: Any) -> Any:
        started = time.perf_counter()
        result = call(*arguments, **body)
        times[name].append(time.perf_counter() - started)
        return result

    api = service.api
    timed("respond", api.respond, timed("score", api.score, MODEL, **customer()), "click")
    old = {**random.choice(sample), "modelKey": MODEL, "idempotencyKey": uuid4().hex}
    assert timed("respond by customer", api.respond, None, "click", **old)["matchedBy"] == "customer"
    timed("health", api.get, "health", MODEL)


def compare(postgres: str, decisions: int) -> None:
    with kaireon(postgres) as small, kaireon(postgres) as large:
        samples = [fill(small, decisions // 10), fill(large, decisions)]
        small.wait_for_worker()
        large.wait_for_worker()
        print(f"  {stored_bytes(large.install) / large.totals(MODEL)[0]:.0f} bytes a decision")
        times: list[dict[str, list[float]]] = [{name: [] for name in CALLS} for _ in samples]
        for _ in range(400):
            for service, sample, its_times in zip((small, large), samples, times, strict=True):
                time_calls(service, sample, its_times)
        for name in CALLS:
            before, after = (statistics.median(each[name]) * 1000 for each in times)
            print(f"  {name}: {before:.2f} ms, then {after:.2f} ms: {after / before:.2f}×", flush=True)
        large.verify()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=5_000_000)
    add_database_options(parser)
    options = parser.parse_args()
    for name, postgres in chosen_databases(options).items():
        print(name)
        compare(postgres, options.decisions)


if __name__ == "__main__":
    main()
