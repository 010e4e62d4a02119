"""Score and respond against services that store nothing. docs/measurements.md has the method.

`targets.py` runs it. One decision in twenty gets a click, and every service must count the rest as misses.
"""

import multiprocessing
import os
import statistics
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.databases import add_database_options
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
from benchmarks.stage import Service, add_traffic_option, kaireon, rival
from tests.servers import logged_in

AUTO, PERSONAL = "auto", "personal"
MABWISER, VOWPAL = "MABWiser behind FastAPI", "Vowpal Wabbit behind FastAPI"
SINGLE, BROWSED, BULK, PERSONALISED = "single calls", "a page reloading", "bulk calls", "personalised"


class Case(NamedTuple):
    service: Service
    against: str  # the name of the case that it is compared with
    model: str = AUTO
    visit: Visit = single_calls
    is_browsed: bool = False  # an operator loads its Model Health page without pause meanwhile


class Result(NamedTuple):
    ratio: float  # the median over the rounds, against its peer
    megabytes: float
    runs: list[Run]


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
    service.check(case.model)
    if service.install:
        service.wait_for_worker()
        wait_until_idle(service)
    return run


def wait_until_idle(service: Service) -> None:
    """A worker that is still catching up would slow the next case, which may be a peer's."""
    quiet = 0
    while quiet < 2:
        before = processor_seconds([service.pid])
        time.sleep(0.5)
        quiet = quiet + 1 if processor_seconds([service.pid]) - before < 0.1 else 0


def warm_up(case: Case, seconds: float) -> None:
    """Sends traffic until there is a fit, and until a model that should personalise does."""
    for _ in range(30):
        run_case(case, seconds)
        if case.model != PERSONAL or not case.service.install or is_personalised(case.service):
            return
    sys.exit("The model did not personalise.")


def is_personalised(service: Service) -> bool:
    def chances(device: str) -> dict[str, float]:
        reply = service.api.score(PERSONAL, attributes={"device": device}, dryRun=True)
        return {each["offerId"]: each["probability"] for each in reply["explanations"]}

    return chances("device-0") != chances("device-1")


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
    print("| | Decisions a second | Ratio (range) | p50 ms | p99 ms | MB |")
    print("|---|--:|--:|--:|--:|--:|")
    results = {}
    for name, case in cases.items():
        ratios = [run.rate / other.rate for run, other in zip(runs[name], runs[case.against], strict=True)]
        whole = Run(latencies=[latency for run in runs[name] for latency in run.latencies])
        results[name] = result = Result(statistics.median(ratios), megabytes(case.service.pid), runs[name])
        print(
            f"| {name} | {statistics.median(run.rate for run in runs[name]):,.0f} "
            f"| {result.ratio:.2f}× ({min(ratios):.2f}–{max(ratios):.2f}) "
            f"| {whole.milliseconds(50):.1f} | {whole.milliseconds(99):.1f} | {result.megabytes:.0f} |"
        )
    return results


def case_name(database: str, kind: str, checkout: int) -> str:
    return f"{database}, {kind}{', the other checkout' if checkout else ''}"


def plan(ours: dict[tuple[str, int], Service], mabwiser: Service, vowpal: Service) -> list[dict[str, Case]]:
    """The cases of a round, in order. Each group holds one kind of traffic, for each checkout."""
    groups = {MABWISER: {MABWISER: Case(mabwiser, MABWISER)}}
    for kind in (SINGLE, BROWSED, BULK, PERSONALISED):
        if kind == PERSONALISED:
            groups[VOWPAL] = {VOWPAL: Case(vowpal, VOWPAL, PERSONAL, personalised_calls)}
        for (database, checkout), service in ours.items():
            case = {
                SINGLE: Case(service, MABWISER),
                BROWSED: Case(service, case_name(database, SINGLE, checkout), is_browsed=True),
                BULK: Case(service, MABWISER, visit=bulk_calls),
                PERSONALISED: Case(service, VOWPAL, PERSONAL, personalised_calls),
            }[kind]
            groups.setdefault(database + kind, {})[case_name(database, kind, checkout)] = case
    return list(groups.values())


def measure(
    options: Namespace, databases: dict[str, str], checkouts: list[Path]
) -> dict[tuple[str, str], list[Result]]:
    """By database and kind of traffic, the result of each checkout."""
    uvicorn = (options.peer_python, "-m", "uvicorn", "--log-level", "warning")
    with ExitStack() as stack:
        ours = {
            (database, index): stack.enter_context(kaireon(url, (), checkout, answer_all=options.answer_all))
            for database, url in databases.items()
            for index, checkout in enumerate(checkouts)
        }
        for service in ours.values():
            create = partial(service.api.create, list(OFFERS), modelType=AUTO, rewardWaitSeconds=options.wait)
            create(key=AUTO)
            create(key=PERSONAL, personalizeBy=list(ATTRIBUTES))
        peer = partial(rival, *uvicorn, wait=options.wait, answer_all=options.answer_all)
        mabwiser = stack.enter_context(peer("benchmarks.rivals.mabwiser_service:app"))
        vowpal = stack.enter_context(peer("benchmarks.rivals.vowpal_service:app"))
        groups = plan(ours, mabwiser, vowpal)
        cases = {name: case for group in groups for name, case in group.items()}
        for case in cases.values():
            if case.visit is not bulk_calls and not case.is_browsed:
                warm_up(case, options.seconds)
        runs: dict[str, list[Run]] = {name: [] for name in cases}
        for turn in range(options.rounds):
            print(f"Round {turn + 1} of {options.rounds}", file=sys.stderr)
            for group in groups:
                for name in reversed(group) if turn % 2 else group:  # the checkouts take turns to go first
                    runs[name].append(run_case(cases[name], options.seconds))
        results = report(cases, runs)
        for service in ours.values():
            assert is_personalised(service), "The model stopped personalising."
            service.verify()
        flush = flush_milliseconds(service.install.folder)
        print(f"\nEvery count was exact. {os.cpu_count()} cores; a flush to disk takes {flush:.2f} ms.")
    return {
        (database, kind): [results[case_name(database, kind, index)] for index in range(len(checkouts))]
        for kind in (SINGLE, BROWSED, BULK, PERSONALISED)
        for database in databases
    }


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--peer-python", required=True, help="a Python with requirements-bench.txt")
    parser.add_argument("--seconds", type=float, default=3, help="of each case, in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--wait",
        type=float,
        default=1,
        help="seconds until silence is a miss. Below --seconds, counting the misses is part of what is timed",
    )
    add_traffic_option(parser)
    add_database_options(parser)
