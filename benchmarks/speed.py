"""Score and respond against services that store nothing. docs/measurements.md has the method."""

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

from benchmarks.load import (
    ATTRIBUTES,
    OFFERS,
    Run,
    Visit,
    bulk_calls,
    megabytes,
    personalised_calls,
    processor_seconds,
    single_calls,
)
from benchmarks.stage import Service, add_postgres_option, kaireon, rival
from tests.servers import logged_in

AUTO, PERSONAL = "auto", "personal"
MABWISER, VOWPAL = "MABWiser behind FastAPI", "Vowpal Wabbit behind FastAPI"


class Case(NamedTuple):
    service: Service
    against: str  # the case that it is compared with
    model: str = AUTO
    visit: Visit = single_calls
    is_browsed: bool = False  # an operator loads its Model Health page without pause meanwhile


class Result(NamedTuple):
    ratio: float
    megabytes: float


def browse(url: str, path: str, ready: Any, done: Any) -> None:
    opener = logged_in(url)
    while not done.is_set():
        with opener.open(url + path) as reply:
            assert reply.url == url + path, "The login failed."
            while reply.read(65536) and not done.is_set():
                ready.set()


@contextmanager
def browsing(service: Service, path: str) -> Iterator[None]:
    ready, done = multiprocessing.Event(), multiprocessing.Event()
    operator = multiprocessing.Process(target=browse, args=(service.api.url, path, ready, done))
    operator.start()
    try:
        assert ready.wait(60), f"{path} did not load."
        yield
    finally:
        done.set()
        operator.join()
    assert operator.exitcode == 0, f"{path} failed."


def run_case(case: Case, seconds: float) -> Run:
    service = case.service
    with browsing(service, f"/models/{case.model}/") if case.is_browsed else nullcontext():
        run = service.drive(case.model, case.visit, seconds)
    if service.install:
        service.check(case.model)
        wait_until_idle(service)
    return run


def wait_until_idle(service: Service) -> None:
    """A worker that is still catching up would slow the next case, which may be a peer's."""
    quiet = 0
    while quiet < 3:
        before = processor_seconds([service.pid])
        time.sleep(0.5)
        quiet = quiet + 1 if processor_seconds([service.pid]) - before < 0.1 else 0


def check_personalised(service: Service) -> None:
    def chances(device: str) -> dict[str, float]:
        reply = service.api.score(PERSONAL, attributes={"device": device}, dryRun=True)
        return {each["offerId"]: each["probability"] for each in reply["explanations"]}

    assert chances("device-0") != chances("device-1"), "The model did not personalise."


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


def report(cases: dict[str, Case], runs: dict[str, list[Run]]) -> dict[str, Result]:
    print("| | Pairs a second | Ratio (range) | p50 ms | p99 ms | MB |")
    print("|---|--:|--:|--:|--:|--:|")
    results = {}
    for name, case in cases.items():
        ratios = [run.rate / other.rate for run, other in zip(runs[name], runs[case.against], strict=True)]
        whole = Run(latencies=[latency for run in runs[name] for latency in run.latencies])
        results[name] = result = Result(statistics.median(ratios), megabytes(case.service.pid))
        print(
            f"| {name} | {statistics.median(run.rate for run in runs[name]):,.0f} "
            f"| {result.ratio:.2f}× ({min(ratios):.2f}–{max(ratios):.2f}) "
            f"| {whole.milliseconds(50):.1f} | {whole.milliseconds(99):.1f} | {result.megabytes:.0f} |"
        )
    return results


def measure(postgres: str, peer_python: str, seconds: float, rounds: int) -> dict[str, Result]:
    uvicorn = (peer_python, "-m", "uvicorn", "--log-level", "warning")
    with ExitStack() as stack:
        urls = {"PostgreSQL": postgres, "SQLite": ""}
        ours = {name: stack.enter_context(kaireon(url, (AUTO,))) for name, url in urls.items()}
        mabwiser = stack.enter_context(rival(*uvicorn, "benchmarks.rivals.mabwiser_service:app"))
        vowpal = stack.enter_context(rival(*uvicorn, "benchmarks.rivals.vowpal_service:app"))
        cases = {MABWISER: Case(mabwiser, MABWISER)}
        cases |= {f"{name}, single calls": Case(service, MABWISER) for name, service in ours.items()}
        for name, service in ours.items():
            service.api.create(list(OFFERS), key=PERSONAL, modelType=AUTO, personalizeBy=list(ATTRIBUTES))
            cases[f"{name}, a page reloading"] = Case(service, f"{name}, single calls", is_browsed=True)
        for name, service in ours.items():
            cases[f"{name}, bulk calls"] = Case(service, MABWISER, visit=bulk_calls)
        cases[VOWPAL] = Case(vowpal, VOWPAL, PERSONAL, personalised_calls)
        for name, service in ours.items():
            cases[f"{name}, personalised"] = Case(service, VOWPAL, PERSONAL, personalised_calls)
        for case in cases.values():
            if case.visit is not bulk_calls and not case.is_browsed:
                run_case(case, seconds)  # long enough for the first fits
        runs: dict[str, list[Run]] = {name: [] for name in cases}
        for turn in range(rounds):
            print(f"Round {turn + 1} of {rounds}", file=sys.stderr)
            for name, case in cases.items():
                runs[name].append(run_case(case, seconds))
        results = report(cases, runs)
        for peer, model in ((mabwiser, AUTO), (vowpal, PERSONAL)):
            assert tuple(peer.api.ok("GET", "/healthz").values()) == peer.totals(model)
        for service in ours.values():
            check_personalised(service)
            service.verify()
        flush = flush_milliseconds(ours["SQLite"].install.folder)
        print(f"\nEvery count was exact. {os.cpu_count()} cores; a flush to disk takes {flush:.2f} ms.")
    return results


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--peer-python", required=True, help="a Python with requirements-bench.txt")
    parser.add_argument("--seconds", type=float, default=3, help="of each case, in each round")
    parser.add_argument("--rounds", type=int, default=5)
    add_postgres_option(parser)
