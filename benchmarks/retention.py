"""Disk over six retention windows of steady, simulated traffic: `python -m benchmarks.retention`.

Each decision has a customer of its own, and one in twenty gets a click. The figure is the largest size of the
database in the last third of the run, against its largest in the middle third.
"""

import statistics
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from benchmarks.checkouts import ROOT
from benchmarks.databases import add_database_options, chosen_databases, query, stored_bytes
from benchmarks.load import OFFERS, customer
from benchmarks.stage import add_traffic_option, kaireon
from models_app.core.clock import instant_of

WINDOWS, WINDOW_SECONDS, RATE = 6, 20, 1000
_MODEL, _STEP_SECONDS = "retained", 0.2
_OLDEST = "SELECT id FROM models_app_decision ORDER BY id LIMIT 1"


class Disk(NamedTuple):
    sizes: list[int]  # the largest of each window, in bytes
    decisions: int
    oldest_seconds: float  # the greatest age of a stored decision
    slowest_ms: float  # the 99th percentile of a bulk score and its respond

    @property
    def ratio(self) -> float:
        third = len(self.sizes) // 3
        return max(self.sizes[-third:]) / max(self.sizes[third:-third])


def disk_over_time(
    postgres: str,
    window: float = WINDOW_SECONDS,
    rate: int = RATE,
    *,
    checkout: Path = ROOT,
    answer_all: bool = False,
) -> Disk:
    """On SQLite if `postgres` is empty. It stops the benchmark unless the counts are what was sent."""
    with kaireon(postgres, (), checkout, answer_all=answer_all) as service:
        api, run = service.api, service.new_run(_MODEL)
        limits = {"rewardWaitSeconds": window / 2, "attributionSeconds": window, "retentionSeconds": window}
        api.create(list(OFFERS), _MODEL, "auto", **limits)
        started, sizes, age = time.monotonic(), [0] * WINDOWS, 0.0
        for step in range(steps := round(WINDOWS * window / _STEP_SECONDS)):
            time.sleep(max(started + step * _STEP_SECONDS - time.monotonic(), 0))
            sent, requests = time.perf_counter(), [customer() for _ in range(round(rate * _STEP_SECONDS))]
            decisions = api.post("score/bulk", _MODEL, requests=requests)["decisions"]
            if outcomes := run.outcomes(decisions):
                api.ok("POST", "respond/bulk", {"outcomes": outcomes})
            run.latencies.append(time.perf_counter() - sent)
            if step % 5 == 4:
                size, oldest = stored_bytes(service.install), query(service.install, _OLDEST)[0][0]
                index = step * WINDOWS // steps
                sizes[index], age = (
                    max(sizes[index], size),
                    max(age, time.time() - instant_of(UUID(str(oldest)).hex) / 1e6),
                )
        service.check(_MODEL)
        service.verify()
    return Disk(sizes, run.decisions, age, statistics.quantiles(run.latencies, n=100)[-1] * 1000)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=float, default=WINDOW_SECONDS, help="the retention, in seconds")
    parser.add_argument("--rate", type=int, default=RATE, help="decisions a second")
    add_traffic_option(parser)
    add_database_options(parser)
    options = parser.parse_args()
    for name, postgres in chosen_databases(options).items():
        disk = disk_over_time(postgres, options.window, options.rate, answer_all=options.answer_all)
        print(f"{name}: {disk.ratio:.2f}× over {disk.decisions:,} decisions")
        print(f"  MB by window: {', '.join(f'{size / 1e6:.1f}' for size in disk.sizes)}")
        print(f"  oldest decision {disk.oldest_seconds:.0f} s; p99 of a bulk pair {disk.slowest_ms:.0f} ms")


if __name__ == "__main__":
    main()
