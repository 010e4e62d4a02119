"""Starts the services that the speed benchmarks measure, each on throwaway data."""

import os
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import urllib3

from benchmarks.load import CONNECTIONS, OFFERS, Run, Visit, drive
from tests.servers import Http, Install, eventually, free_port, new_database

ROOT = Path(__file__).resolve().parent.parent


def add_postgres_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--postgres",
        default=os.environ.get("KAIREON_TEST_DATABASE_URL") or "postgres://postgres@127.0.0.1/postgres",
        help="a PostgreSQL server on this machine, in which a database is made and dropped",
    )


@dataclass
class Service:
    """A running service, and everything that was sent to each of its models."""

    port: int
    pid: int
    api: Any
    install: Any = None
    sent: dict[str, list[Run]] = field(default_factory=dict)

    def drive(self, model: str, visit: Visit, seconds: float, connections: int = CONNECTIONS) -> Run:
        run = drive(self.port, self.api.key or "none", model, visit, seconds, connections)
        self.sent.setdefault(model, []).append(run)
        return run

    def totals(self, model: str) -> tuple[int, int]:
        return sum(run.pairs for run in self.sent[model]), sum(run.clicks for run in self.sent[model])

    def check(self, model: str) -> None:
        """Stops the benchmark unless Kaireon's counts are exactly what was sent."""
        counted = tuple(map(sum, zip(*self.api.counts(model).values(), strict=True)))
        if counted != self.totals(model):
            sys.exit(f"{model}: sent {self.totals(model)} pulls and clicks, but it counted {counted}.")

    def verify(self) -> None:
        result = self.install.run("verify")
        if result.returncode:
            sys.exit(result.stdout + result.stderr)


@contextmanager
def kaireon(postgres: str, policies: tuple[str, ...] = ("epsilon_greedy",)) -> Iterator[Service]:
    """`kaireon serve` with its defaults, on SQLite if `postgres` is empty. Each policy gets a model."""
    with (
        tempfile.TemporaryDirectory() as folder,
        new_database(postgres) as url,
        Install(folder, DATABASE_URL=url) as install,
    ):
        process = install.serve()
        api = Http(process.url, install.key())
        for policy in policies:
            api.create(list(OFFERS), key=policy, modelType=policy)
        yield Service(process.port, process.popen.pid, api, install)


@contextmanager
def rival(*command: str) -> Iterator[Service]:
    """A server whose command line ends with --port."""
    port = free_port()
    api = Http(f"http://127.0.0.1:{port}")

    def answers() -> bool:
        with suppress(urllib3.exceptions.HTTPError):
            return bool(api.send("GET", "/healthz"))
        return False

    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen([*command, "--port", str(port)], cwd=ROOT, env=Install(folder).env)
        try:
            eventually(answers, 120)
            yield Service(port, process.pid, api)
        finally:
            process.terminate()
            process.wait()
