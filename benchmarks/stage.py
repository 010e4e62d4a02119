"""Starts the services that the speed benchmarks measure, each on throwaway data."""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import urllib3

from benchmarks.checkouts import ROOT, use_checkout
from benchmarks.databases import has_worker_caught_up, query
from benchmarks.load import CONNECTIONS, OFFERS, Run, Visit, drive, processor_seconds
from tests.servers import Http, Install, eventually, free_port, new_database

PATIENCE_SECONDS = 300


def add_traffic_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--answer-all", action="store_true", help="report an outcome for every decision, and not only clicks"
    )


@dataclass
class Service:
    """A running service, and everything that was sent to each of its models. A peer has no `install`."""

    port: int
    pid: int
    api: Any
    install: Any = None
    answer_all: bool = False
    sent: dict[str, list[Run]] = field(default_factory=dict)

    def new_run(self, model: str) -> Run:
        self.sent.setdefault(model, []).append(run := Run(self.answer_all))
        return run

    def drive(
        self,
        model: str,
        visit: Visit,
        seconds: float,
        connections: int = CONNECTIONS,
        pace: float | None = None,
    ) -> Run:
        run = self.new_run(model)
        drive(run, self.port, self.api.key or "none", model, visit, seconds, connections, pace)
        return run

    def totals(self, model: str) -> tuple[int, int]:
        return sum(run.decisions for run in self.sent[model]), sum(run.clicks for run in self.sent[model])

    def check(self, model: str) -> None:
        """Waits until every miss is a pull, and stops the benchmark unless the counts are what was sent."""
        sent, deadline = self.totals(model), time.monotonic() + PATIENCE_SECONDS
        while (counted := self._counted(model))[0] < sent[0] and time.monotonic() < deadline:
            time.sleep(0.25)
        if counted != sent:
            sys.exit(f"{model}: sent {sent} pulls and clicks, but it counted {counted}.")

    def _counted(self, model: str) -> tuple[float, ...]:
        if self.install is None:
            return tuple(self.api.ok("GET", "/healthz").values())
        return tuple(map(sum, zip(*self.api.counts(model).values(), strict=True)))

    def processor_seconds(self) -> dict[int, float]:
        """What the service has used so far, and each of its connections to PostgreSQL, by process id."""
        theirs = (
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        used = {self.pid: processor_seconds([self.pid])}
        for (pid,) in query(self.install, theirs, "SELECT 1 WHERE 0") if self.install else ():
            with suppress(OSError):  # it has closed since
                used[pid] = processor_seconds([pid])
        return used

    def wait_for_worker(self) -> None:
        eventually(lambda: has_worker_caught_up(self.install), PATIENCE_SECONDS, every=0.5)

    def verify(self) -> None:
        result = self.install.run("verify")
        if result.returncode:
            sys.exit(result.stdout + result.stderr)


@contextmanager
def kaireon(
    postgres: str,
    policies: tuple[str, ...] = ("epsilon_greedy",),
    checkout: Path = ROOT,
    *,
    worker: bool = True,
    answer_all: bool = False,
) -> Iterator[Service]:
    """`kaireon serve` with its defaults, on SQLite if `postgres` is empty. Each policy gets a model."""
    with (
        tempfile.TemporaryDirectory() as folder,
        new_database(postgres) as url,
        Install(folder, DATABASE_URL=url) as install,
    ):
        use_checkout(install, checkout)
        process = install.serve() if worker else install.serve("--no-worker")
        api = Http(process.url, install.key())
        for policy in policies:
            api.create(list(OFFERS), key=policy, modelType=policy)
        yield Service(process.port, process.popen.pid, api, install, answer_all)


@contextmanager
def rival(*command: str, wait: float) -> Iterator[Service]:
    """Starts a peer with this command and a --port. After `wait` seconds, it takes silence as a miss."""
    port = free_port()
    api = Http(f"http://127.0.0.1:{port}")

    def answers() -> bool:
        with suppress(urllib3.exceptions.HTTPError):
            return bool(api.send("GET", "/healthz"))
        return False

    with tempfile.TemporaryDirectory() as folder:
        env = Install(folder).env | {"WAIT_SECONDS": str(wait)}
        process = subprocess.Popen([*command, "--port", str(port)], cwd=ROOT, env=env)
        try:
            eventually(answers, 120)
            yield Service(port, process.pid, api)
        finally:
            process.terminate()
            process.wait()
