"""Score and respond against services that store nothing. docs/measurements.md has the method.

`targets.py` runs it. A pair is a score and its outcome. Of other visitors, one in twenty clicks, and every
service must count the rest as misses.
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
    CONNECTIONS,
    OFFERS,
    Run,
    Visit,
    bulk_calls,
    megabytes,
    personalised_calls,
    processor_seconds,
    single_calls,
)
from benchmarks.stage import Service, kaireon, rival
from tests.servers import logged_in

AUTO, PERSONAL = "auto", "personal"
MABWISER, VOWPAL = "MABWiser", "Vowpal Wabbit"


class Traffic(NamedTuple):
    name: str
    visit: Visit = single_calls
    are_pairs: bool = False
    connections: int = CONNECTIONS
    model: str = AUTO
    is_browsed: bool = False  # an operator loads its Model Health page without pause meanwhile


PAIRS = Traffic("pairs", are_pairs=True)
LONE = Traffic("pairs on one connection", are_pairs=True, connections=1)
BULK_PAIRS = Traffic("bulk pairs", bulk_calls, are_pairs=True)
BULK = Traffic("bulk visitors", bulk_calls)
SINGLE = Traffic("visitors")
BROWSED = Traffic("visitors, with a page reloading", is_browsed=True)
PERSONALISED = Traffic("personalised visitors", personalised_calls, model=PERSONAL)
#: What each kind of traffic is compared with. Without a peer, that is the same service.
AGAINST = {
    PAIRS: (MABWISER, PAIRS),
    BULK_PAIRS: (MABWISER, PAIRS),
    BULK: (MABWISER, PAIRS),
    LONE: (MABWISER, LONE),
    SINGLE: (MABWISER, SINGLE),
    BROWSED: ("", SINGLE),
    PERSONALISED: (VOWPAL, PERSONALISED),
}


class Case(NamedTuple):
    service: Service
    traffic: Traffic
    against: str  # the name of the case that it is compared with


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
    service, traffic = case.service, case.traffic
    service.answer_all, before = traffic.are_pairs, service.processor_seconds()
    with browsing(service, f"/models/{traffic.model}/") if traffic.is_browsed else nullcontext():
        run = service.drive(traffic.model, traffic.visit, seconds, traffic.connections)
    service.check(traffic.model)
    if service.install:
        service.wait_for_worker()
        wait_until_idle(service)
    run.processor_seconds = sum(
        used - before.get(pid, 0) for pid, used in service.processor_seconds().items()
    )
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
        if case.traffic.model != PERSONAL or not case.service.install or is_personalised(case.service):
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
    print("| | Decisions a second | Ratio (range) | CPU µs a decision | p50 ms | p99 ms | MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    results = {}
    for name, case in cases.items():
        ratios = [run.rate / other.rate for run, other in zip(runs[name], runs[case.against], strict=True)]
        whole = Run(latencies=[latency for run in runs[name] for latency in run.latencies])
        results[name] = result = Result(statistics.median(ratios), megabytes(case.service.pid), runs[name])
        print(
            f"| {name} | {statistics.median(run.rate for run in runs[name]):,.0f} "
            f"| {result.ratio:.2f}× ({min(ratios):.2f}–{max(ratios):.2f}) "
            f"| {statistics.median(run.processor_seconds / run.decisions for run in runs[name]) * 1e6:,.0f} "
            f"| {whole.milliseconds(50):.1f} | {whole.milliseconds(99):.1f} | {result.megabytes:.0f} |"
        )
    return results


def case_name(service: str, traffic: Traffic, checkout: int = 0) -> str:
    return f"{service}, {traffic.name}{', the other checkout' if checkout else ''}"


def plan(ours: dict[tuple[str, int], Service], peers: dict[str, Service]) -> list[dict[str, Case]]:
    """The cases of a round, in order. Each group holds one kind of traffic, for each checkout."""
    groups: dict[object, dict[str, Case]] = {}
    for traffic, (peer, theirs) in AGAINST.items():
        if peer:
            name = case_name(peer, theirs)
            groups[name] = {name: Case(peers[peer], theirs, name)}
        for (database, checkout), service in ours.items():
            against = case_name(peer, theirs) if peer else case_name(database, theirs, checkout)
            group = groups.setdefault((database, traffic), {})
            group[case_name(database, traffic, checkout)] = Case(service, traffic, against)
    return list(groups.values())


def measure(
    options: Namespace, databases: dict[str, str], checkouts: list[Path]
) -> dict[tuple[str, Traffic], list[Result]]:
    """By database and kind of traffic, the result of each checkout."""
    uvicorn = (options.peer_python, "-m", "uvicorn", "--log-level", "warning")
    with ExitStack() as stack:
        ours = {
            (database, index): stack.enter_context(kaireon(url, (), checkout))
            for database, url in databases.items()
            for index, checkout in enumerate(checkouts)
        }
        for service in ours.values():
            create = partial(service.api.create, list(OFFERS), modelType=AUTO, rewardWaitSeconds=options.wait)
            create(key=AUTO)
            create(key=PERSONAL, personalizeBy=list(ATTRIBUTES))
        peer = partial(rival, *uvicorn, wait=options.wait)
        peers = {
            MABWISER: stack.enter_context(peer("benchmarks.rivals.mabwiser_service:app")),
            VOWPAL: stack.enter_context(peer("benchmarks.rivals.vowpal_service:app")),
        }
        groups = plan(ours, peers)
        cases = {name: case for group in groups for name, case in group.items()}
        for case in cases.values():
            if case.traffic in (SINGLE, PERSONALISED):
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
        for kind in AGAINST
        for database in databases
    }


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--peer-python", required=True, help="a Python with requirements-bench.txt")
    parser.add_argument("--seconds", type=float, default=3, help="of each case, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--wait",
        type=float,
        default=1,
        help="seconds until silence is a miss. Below --seconds, counting the misses is part of what is timed",
    )
    add_database_options(parser)
