"""What unanswered decisions cost, and what a model learns from them when the worker is away.

    python -m benchmarks.silence {cost,share,away,headlines} [--against CHECKOUT]

Each part starts real servers with default settings, and reports only clicks. All visitors are simulated. The
traffic has a set pace, so each checkout gets the same amount in the same time.

`share` sends 100 decisions a second. Thompson and epsilon-greedy make the very same choices with and without
a worker, given the same random numbers, so their differences are chance. `away` stops the worker after 15 s,
and starts it 45 s later. `headlines` stops it from 20% to 60% of each test. `cost` waits until the worker has
caught up, and counts its queries' processor time with its own. One visitor in twenty clicks there.
"""

import time
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from statistics import mean
from threading import Event, Thread
from typing import Any

from benchmarks.checkouts import add_against_option, compared
from benchmarks.databases import add_database_options, chosen_databases, query, stored_bytes
from benchmarks.load import BULK_SIZE, CONNECTIONS, bulk_calls, processor_seconds, single_calls
from benchmarks.stage import Service, kaireon
from examples.replay_headlines import read_tests, visitors
from models_app.core.settings import Settings
from models_app.tables.table import Choices
from tests.servers import Process, eventually

RATES = {"a": 0.04, "b": 0.05, "c": 0.08}
BEST = max(RATES, key=RATES.__getitem__)
POLICIES = ("auto", "thompson_bandit", "epsilon_greedy")
#: Each model gets one bulk score, and one bulk report of its clicks, this often.
STEP_SECONDS = 0.5
DEFAULT_WAIT = Settings().reward_wait_seconds or 0
#: The name under which PostgreSQL lists the worker's connections.
_WORKER = "benchmarked-worker"

#: One checkout's results, by name. Numbers also get a ratio to the other checkout's.
Figures = dict[str, float | str]


class Worker:
    """`kaireon worker` beside a server that has none, so that it can be stopped and measured alone."""

    def __init__(self, service: Service) -> None:
        self.install = service.install
        self.install.env["PGAPPNAME"] = _WORKER  # the server has started already, and is not affected
        self.process: Process = self.install.start("worker")
        eventually(lambda: query(self.install, "SELECT 1 FROM models_app_heartbeat"), 120)

    def stop(self) -> None:
        """Does not wait for the exit, which would hold up the traffic."""
        self.process.popen.terminate()

    def start_again(self) -> None:
        self.process.kill()
        self.process = self.install.start("worker")

    @contextmanager
    def cpu_meter(self) -> Iterator[dict[str, float]]:
        """Afterwards the dict holds the CPU seconds of the worker, and of PostgreSQL's processes for it."""
        spent, done = dict[str, float](), Event()
        own, before = processor_seconds([self.process.popen.pid]), self._backend_seconds()
        latest = dict(before)

        def sample() -> None:  # a connection that closes takes its count with it
            while not done.wait(0.5):
                latest.update(self._backend_seconds())

        sampler = Thread(target=sample)
        sampler.start()
        try:
            yield spent
        finally:
            done.set()
            sampler.join()
        spent["own"] = processor_seconds([self.process.popen.pid]) - own
        spent["database"] = sum((latest | self._backend_seconds()).values()) - sum(before.values())

    def _backend_seconds(self) -> dict[int, float]:
        seconds = {}
        if self.install.env["KAIREON_DATABASE_URL"]:
            ours = f"datname = current_database() AND application_name = '{_WORKER}'"
            for (pid,) in query(self.install, f"SELECT pid FROM pg_stat_activity WHERE {ours}"):
                with suppress(OSError):
                    seconds[pid] = processor_seconds([pid])
        return seconds


@dataclass
class Audience:
    """One model's visitors, who click each offer at its true rate."""

    api: Any
    model: str
    rates: dict[str, float]
    rng: Random
    shown: list[str] = field(default_factory=list)
    clicks: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of_new_model(
        cls, service: Service, model: str, rates: dict[str, float], policy: str = "auto", **config: Any
    ) -> "Audience":
        service.api.create(list(rates), model, policy, **config)
        return cls(service.api, model, rates, Random(model))

    def visit_until(self, total: float) -> None:
        while (count := min(round(total) - len(self.shown), BULK_SIZE)) > 0:
            decisions = self.api.score_many(count, self.model)
            clicked = [each for each in decisions if self.rng.random() < self.rates[each["offerId"]]]
            self.shown += [each["offerId"] for each in decisions]
            self.clicks.update(each["offerId"] for each in clicked)
            outcomes = [
                {"recommendationId": each["recommendationId"], "outcome": "click"} for each in clicked
            ]
            if outcomes:
                self.api.ok("POST", "respond/bulk", {"outcomes": outcomes})

    def is_counted_exactly(self) -> bool:
        sent = {offer: (self.shown.count(offer), self.clicks[offer]) for offer in self.rates}
        return bool(self.api.counts(self.model) == sent)

    def highest_estimate(self) -> float:
        return max(arm["estimate"] or 0 for arm in self.api.get("health", self.model)["arms"])

    def shipped_offer(self) -> str | None:
        return self.api.get(model=self.model)["shippedOffer"]


def steps(seconds: float) -> Iterator[float]:
    """Keeps the pace for this long. Yields the seconds that will have passed at the end of each step."""
    started, count = time.monotonic(), round(seconds / STEP_SECONDS)
    for step in range(count):
        time.sleep(max(started + step * STEP_SECONDS - time.monotonic(), 0))
        yield seconds * (step + 1) / count
    if (late := time.monotonic() - started - seconds) > 0.1 * seconds + 1:
        print(f"The server could not keep the pace: {seconds:g} s of traffic took {late:.0f} s longer.")


def cost(options: Namespace, postgres: str, checkout: Path) -> Figures:
    """Disk and the worker's CPU for each decision, with one click in twenty, once the worker has caught up.

    The CPU is all that the worker used from the first call until then, its idle polling included.
    """
    figures: Figures = {}
    kinds = {
        "Single calls": (single_calls, CONNECTIONS, options.single_rate),
        "Bulk calls": (bulk_calls, 3, options.bulk_rate / BULK_SIZE),
    }
    for name, (visit, connections, pace) in kinds.items():
        with kaireon(postgres, ("auto",), checkout, worker=False) as service:
            worker = Worker(service)
            service.wait_for_worker()
            empty = stored_bytes(service.install)
            with worker.cpu_meter() as spent:
                run = service.drive("auto", visit, options.seconds, connections, pace)
                service.check("auto")
                service.wait_for_worker()
            figures[f"{name}: decisions"] = run.decisions
            figures[f"{name}: seconds of traffic"] = run.seconds
            figures[f"{name}: bytes a decision"] = (stored_bytes(service.install) - empty) / run.decisions
            figures[f"{name}: the worker's CPU, µs a decision"] = 1e6 * spent["own"] / run.decisions
            if postgres:
                whole = 1e6 * sum(spent.values()) / run.decisions
                figures[f"{name}: the same with its queries' CPU in PostgreSQL"] = whole
            service.verify()
    return figures


def share(options: Namespace, postgres: str, checkout: Path) -> Figures:
    """Each policy's pulls, and the best offer's share of its traffic, without a worker and with one."""
    figures: Figures = {}
    for has_worker in (False, True):
        with kaireon(postgres, (), checkout, worker=has_worker) as service:
            audiences = {
                policy: [
                    Audience.of_new_model(service, f"{policy}-{n}", RATES, policy)
                    for n in range(options.models)
                ]
                for policy in POLICIES
            }
            for passed in steps(options.decisions / options.rate):
                for audience in (each for models in audiences.values() for each in models):
                    audience.visit_until(passed * options.rate)
            time.sleep(DEFAULT_WAIT + (4 if has_worker else 1))
            for policy, models in audiences.items():
                name = f"{policy}, {'with a' if has_worker else 'no'} worker"
                pulls = (service.api.get(model=each.model)["modelState"]["totalPulls"] for each in models)
                figures[f"{name}: pulls of {options.decisions:,}"] = f"{mean(pulls):,.0f}"
                for part, start in (("all traffic", 0), ("the last third", options.decisions * 2 // 3)):
                    shares = [mean(offer == BEST for offer in each.shown[start:]) for each in models]
                    spread = f"{mean(shares):.0%} ({min(shares):.0%}–{max(shares):.0%})"
                    figures[f"{name}: the best offer's share of {part}"] = spread
    return dict(sorted(figures.items()))


def away(options: Namespace, postgres: str, checkout: Path) -> Figures:
    """The worker stops, the models reach their `finishWhen.decisions`, and the worker comes back."""
    rule = {"decisions": round(options.rate * (options.before + 0.9 * options.away))}
    with kaireon(postgres, (), checkout, worker=False) as service:
        worker = Worker(service)
        models = [
            Audience.of_new_model(service, f"m{n}", RATES, finishWhen=rule) for n in range(options.models)
        ]
        estimates: list[float] = []

        def traffic(seconds: float) -> Iterator[int]:
            sent = len(models[0].shown)
            for step, passed in enumerate(steps(seconds)):
                for audience in models:
                    audience.visit_until(sent + passed * options.rate)
                yield step

        def watch(step: int) -> None:
            estimates.extend(each.highest_estimate() for each in models[step % 4 :: 4])

        for _ in traffic(options.before):
            pass
        at_the_stop = max(each.highest_estimate() for each in models)
        worker.stop()
        for step in traffic(options.away):
            watch(step)
        worker.start_again()
        for step in traffic(90):
            watch(step)
            if all(each.shipped_offer() for each in models):
                break
        shipped = [each.shipped_offer() for each in models]
        service.verify()
    finished, wrong = sum(map(bool, shipped)), sum(each not in (None, BEST) for each in shipped)
    return {
        "The highest estimate when the worker stopped": f"{at_the_stop:.3f}",
        "The highest estimate from then on": f"{max(estimates):.3f}",
        f"Models that finished, after {rule['decisions']:,} decisions": f"{finished} of {len(models)}",
        "Models that shipped a wrong offer": f"{wrong} of {len(models)}",
    }


def headlines(options: Namespace, postgres: str, checkout: Path) -> Figures:
    """Recorded headline tests, all at once, with the worker stopped for a part of each.

    Each test gets as many visitors as it had impressions, and they click at its recorded rates.
    """
    tests = list(read_tests(options.file, Choices()).values())[: options.tests]
    stop_at, start_at = (options.seconds * each for each in options.stopped)
    with kaireon(postgres, (), checkout, worker=False) as service:
        worker, is_stopped = Worker(service), False
        stories = [
            Audience.of_new_model(service, f"story-{n}", {k: v.rate for k, v in test.items()}, options.policy)
            for n, test in enumerate(tests)
        ]
        for passed in steps(options.seconds):
            if is_stopped != (stop_at < passed <= start_at):
                is_stopped = not is_stopped
                (worker.stop if is_stopped else worker.start_again)()
            for story, test in zip(stories, tests, strict=True):
                story.visit_until(visitors(test) * passed / options.seconds)
        if is_stopped:
            worker.start_again()
        service.wait_for_worker()
        exact = sum(story.is_counted_exactly() for story in stories)
        named = [(service.api.get("health", story.model)["best"] or {}).get("offerId") for story in stories]
        service.verify()
    even = sum(len(story.shown) * mean(story.rates.values()) for story in stories)
    most = sum(len(story.shown) * max(story.rates.values()) for story in stories)
    expected = sum(story.rates[offer] for story in stories for offer in story.shown)
    clicks = sum(story.clicks.total() for story in stories)
    right = sum(
        story.rates.get(offer or "") == max(story.rates.values())
        for story, offer in zip(stories, named, strict=True)
    )
    return {
        "Visitors": f"{sum(len(story.shown) for story in stories):,}",
        "Clicks": f"{clicks:,} ({clicks / even - 1:+.1%} on an even split)",
        "The share of the possible gain that was collected": f"{(expected - even) / (most - even):.2f}",
        "Tests whose `best` is the best recorded headline": f"{right} of {len(stories)}",
        "Tests whose counts are exactly what was sent": f"{exact} of {len(stories)}",
    }


def print_table(title: str, columns: dict[str, Figures]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        ours, *others = values = [figures[name] for figures in columns.values()]
        cells = [each if isinstance(each, str) else f"{each:,.0f}" for each in values]
        for theirs in others:
            if not isinstance(ours, str) and not isinstance(theirs, str) and theirs:
                cells[0] += f" ({ours / theirs:.2f}×)"
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)

    def part(measure: Callable[..., Figures]) -> Callable[..., object]:
        own = parts.add_parser(measure.__name__, description=measure.__doc__)
        own.set_defaults(measure=measure)
        add_against_option(own)
        add_database_options(own)
        return own.add_argument

    option = part(cost)
    option("--seconds", type=float, default=20, help="of each kind of call")
    option("--single-rate", type=int, default=1000, help="decisions a second by single calls")
    option("--bulk-rate", type=int, default=5000, help="decisions a second by bulk calls")
    option = part(share)
    option("--decisions", type=int, default=9000, help="for each model")
    option("--rate", type=int, default=100, help="decisions a second for each model")
    option("--models", type=int, default=5, help="for each policy")
    option = part(away)
    option("--before", type=float, default=15, help="seconds of traffic before the worker stops")
    option("--away", type=float, default=45, help="seconds without the worker")
    option("--rate", type=int, default=100, help="decisions a second for each model")
    option("--models", type=int, default=10)
    option = part(headlines)
    option("file", help="a table of tests, as for examples/replay_headlines.py")
    option("--tests", type=int, default=10, help="how many, from the top of the file")
    option("--policy", choices=POLICIES, default="auto")
    option("--seconds", type=float, default=150, help="the time over which each test's visitors come")
    stopped = "the shares of each test that have passed when the worker stops and starts; 0 0 for no stop"
    option("--stopped", type=float, nargs=2, default=(0.2, 0.6), metavar=("FROM", "TO"), help=stopped)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    # Only `cost` measures time. The other parts are light enough to run both checkouts at once.
    at_once = 1 if options.measure is cost else 2
    with compared(options.against) as checkouts, ThreadPoolExecutor(at_once) as pool:
        for database, url in chosen_databases(options).items():
            runs = {
                name: pool.submit(options.measure, options, url, path) for name, path in checkouts.items()
            }
            print_table(database, {name: run.result() for name, run in runs.items()})


if __name__ == "__main__":
    main()
