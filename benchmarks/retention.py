"""Disk over six retention windows of steady, simulated traffic: `python -m benchmarks.retention`.

Each decision has a customer of its own and one outcome. The figure is the largest size of the database in the
last third of the run, against its largest in the middle third.
"""

import sqlite3
import statistics
import time
from argparse import ArgumentParser
from contextlib import closing
from typing import NamedTuple

import psycopg

from benchmarks.load import OFFERS, Run, customer
from benchmarks.stage import Service, add_postgres_option, kaireon

WINDOWS, WINDOW_SECONDS, RATE = 6, 20, 1000
_MODEL, _STEP_SECONDS = "retained", 0.2


class Disk(NamedTuple):
    sizes: list[int]  # the largest of each window, in bytes
    decisions: int
    oldest_seconds: float  # the greatest age of a stored decision
    slowest_ms: float  # the 99th percentile of a bulk score and its respond

    @property
    def ratio(self) -> float:
        third = len(self.sizes) // 3
        return max(self.sizes[-third:]) / max(self.sizes[third:-third])


def _measure(service: Service) -> tuple[int, int]:
    """The database's bytes, without its write-ahead log, and the time of its oldest decision."""
    oldest = "SELECT decided_at FROM models_app_decision ORDER BY id LIMIT 1"
    if url := service.install.env["KAIREON_DATABASE_URL"]:
        with psycopg.connect(url) as server:
            return next(server.execute(f"SELECT pg_database_size(current_database()), ({oldest})"))
    with closing(sqlite3.connect(service.install.folder / "data" / "kaireon.sqlite3")) as file:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return next(file.execute(f"SELECT ({size}), ({oldest})"))


def disk_over_time(postgres: str, window: float = WINDOW_SECONDS, rate: int = RATE) -> Disk:
    """On SQLite if `postgres` is empty. It stops the benchmark unless the counts are what was sent."""
    with kaireon(postgres, policies=()) as service:
        api, run = service.api, Run()
        api.create(list(OFFERS), _MODEL, "auto", attributionSeconds=window, retentionSeconds=window)
        service.sent[_MODEL] = [run]
        started, sizes, age = time.monotonic(), [0] * WINDOWS, 0.0
        for step in range(steps := round(WINDOWS * window / _STEP_SECONDS)):
            time.sleep(max(started + step * _STEP_SECONDS - time.monotonic(), 0))
            sent, requests = time.perf_counter(), [customer() for _ in range(round(rate * _STEP_SECONDS))]
            decisions = api.post("score/bulk", _MODEL, requests=requests)["decisions"]
            api.ok("POST", "respond/bulk", {"outcomes": list(map(run.outcome, decisions))})
            run.latencies.append(time.perf_counter() - sent)
            if step % 5 == 4:
                size, oldest = _measure(service)
                place = step * WINDOWS // steps
                sizes[place], age = max(sizes[place], size), max(age, time.time() - oldest / 1e6)
        service.check(_MODEL)
        service.verify()
    return Disk(sizes, run.pairs, age, statistics.quantiles(run.latencies, n=100)[-1] * 1000)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=float, default=WINDOW_SECONDS, help="the retention, in seconds")
    parser.add_argument("--rate", type=int, default=RATE, help="decisions a second")
    parser.add_argument("--only", choices=("PostgreSQL", "SQLite"))
    add_postgres_option(parser)
    options = parser.parse_args()
    for name, postgres in (("PostgreSQL", options.postgres), ("SQLite", "")):
        if options.only in (None, name):
            disk = disk_over_time(postgres, options.window, options.rate)
            print(f"{name}: {disk.ratio:.2f}× over {disk.decisions:,} decisions")
            print(f"  MB by window: {', '.join(f'{size / 1e6:.1f}' for size in disk.sizes)}")
            print(
                f"  oldest decision {disk.oldest_seconds:.0f} s; p99 of a bulk pair {disk.slowest_ms:.0f} ms"
            )


if __name__ == "__main__":
    main()
