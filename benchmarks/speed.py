"""Score and respond against MABWiser behind FastAPI: `make bench`. docs/measurements.md has the method."""

import multiprocessing
import os
import statistics
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.load import Run, Visit, bulk_calls, megabytes, single_calls
from benchmarks.stage import Service, add_postgres_option, kaireon, rival
from tests.servers import logged_in

GREEDY = "epsilon_greedy"
POLICIES = (GREEDY, "thompson_bandit", "auto")
PEER = "MABWiser behind FastAPI"


class Case(NamedTuple):
    service: Service
    model: str = GREEDY
    visit: Visit = single_calls
    #: A page that an operator keeps loading meanwhile, and the pause between loads.
    page: tuple[str, float] | None = None


def browse(url: str, path: str, pause: float, ready: Any, done: Any) -> None:
    opener = logged_in(url)
    while not done.wait(pause if ready.is_set() else 0):
        with opener.open(url + path) as reply:
            assert reply.url == url + path, "The login failed."
            while reply.read(65536) and not done.is_set():
                ready.set()


@contextmanager
def browsing(service: Service, path: str, pause: float) -> Iterator[None]:
    ready, done = multiprocessing.Event(), multiprocessing.Event()
    operator = multiprocessing.Process(target=browse, args=(service.api.url, path, pause, ready, done))
    operator.start()
    try:
        assert ready.wait(60), f"{path} did not load."
        yield
    finally:
        done.set()
        operator.join()
    assert operator.exitcode == 0, f"{path} failed."


def measure(case: Case, seconds: float) -> Run:
    service = case.service
    with browsing(service, *case.page) if case.page else nullcontext():
        run = service.drive(case.model, case.visit, seconds)
    if service.install:
        service.check(case.model)
    if case.visit is bulk_calls:
        time.sleep(seconds)  # so that checkpoints and vacuums do not fall into the next case
    return run


def flush_milliseconds(folder: Path) -> float:
    """How long this disk takes to make a small write durable, which bounds the commits a second."""
    times = []
    with (folder / "flush").open("wb", buffering=0) as file:
        for _ in range(200):
            started = time.perf_counter()
            os.pwrite(file.fileno(), b"x" * 8192, 0)
            os.fsync(file.fileno())
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def report(cases: dict[str, Case], runs: dict[str, list[Run]]) -> None:
    print("| | Pairs a second | Against the peer (range) | p50 ms | p99 ms | p99 / p50 | MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, case in cases.items():
        ratios = [run.rate / peer.rate for run, peer in zip(runs[name], runs[PEER], strict=True)]
        whole = Run(latencies=[latency for run in runs[name] for latency in run.latencies])
        p50, p99 = whole.milliseconds(50), whole.milliseconds(99)
        print(
            f"| {name} | {statistics.median(run.rate for run in runs[name]):,.0f} "
            f"| {statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f}) "
            f"| {p50:.1f} | {p99:.1f} | {p99 / p50:.1f} | {megabytes(case.service.pid):.0f} |"
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with mabwiser, fastapi and uvicorn")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    add_postgres_option(parser)
    options = parser.parse_args()
    uvicorn = (options.peer_python, "-m", "uvicorn", "--log-level", "warning")
    granian = (sys.executable, "-m", "granian", "--interface", "asginl", "--no-ws", "--no-log")
    with ExitStack() as stack:
        postgres = stack.enter_context(kaireon(options.postgres, POLICIES))
        sqlite = stack.enter_context(kaireon(""))
        peer = stack.enter_context(rival(*uvicorn, "benchmarks.rivals.mabwiser_service:app"))
        view = stack.enter_context(rival(*granian, "benchmarks.rivals.empty_service:through_django"))
        bare = stack.enter_context(rival(*granian, "benchmarks.rivals.empty_service:bare"))
        cases = {
            PEER: Case(peer),
            "PostgreSQL": Case(postgres),
            "SQLite": Case(sqlite),
            "PostgreSQL, Thompson": Case(postgres, "thompson_bandit"),
            "PostgreSQL, `auto`": Case(postgres, "auto"),
            "PostgreSQL, Model Health loaded each second": Case(postgres, page=(f"/models/{GREEDY}/", 1)),
            "SQLite, Model Health loaded each second": Case(sqlite, page=(f"/models/{GREEDY}/", 1)),
            "PostgreSQL, a page loading without pause": Case(postgres, page=(f"/models/{GREEDY}/", 0)),
            "An empty DRF view": Case(view),
            "An empty reply, without Django": Case(bare),
            "PostgreSQL, bulk calls of 1,000": Case(postgres, visit=bulk_calls),
            "SQLite, bulk calls of 1,000": Case(sqlite, visit=bulk_calls),
        }
        for case in cases.values():
            measure(case._replace(visit=single_calls, page=None), 0.5)
        runs: dict[str, list[Run]] = {name: [] for name in cases}
        for turn in range(options.rounds):
            print(f"Round {turn + 1} of {options.rounds}", file=sys.stderr)
            for name, case in cases.items():
                runs[name].append(measure(case, options.seconds))
        report(cases, runs)
        assert tuple(peer.api.ok("GET", "/healthz").values()) == peer.totals(GREEDY)
        postgres.verify()
        sqlite.verify()
        flush = flush_milliseconds(sqlite.install.folder)
        print(f"\nEvery count was exact. {os.cpu_count()} cores; a flush to disk takes {flush:.2f} ms.")


if __name__ == "__main__":
    main()
