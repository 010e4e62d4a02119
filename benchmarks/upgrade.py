"""Upgrades a large database that the release wrote: `python -m benchmarks.upgrade ../release`.

One copy is upgraded by `kaireon serve`, and timed until health has caught up. On another, the upgrade is
killed half-way and started again. Both must end with the release's counts and rows, and each event in the
feed once.
"""

import shutil
import sqlite3
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import pairwise
from math import isclose
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

from benchmarks.checkouts import ROOT, run_script, use_checkout
from benchmarks.stage import add_postgres_option
from tests.servers import Http, Install, Process, eventually, new_database

PATIENCE = 3600
TABLES = ("decision", "outcome", "snapshot")
APPLIED = "SELECT name, applied FROM django_migrations WHERE app = 'models_app' ORDER BY id"
#: Models whose periods, fit or findings are still to be made from the whole ledger.
BEHIND = """SELECT count(*) FROM models_app_diagnosis d LEFT JOIN models_app_fit f USING (model_id)
    WHERE d.rebuilt_at = 0 OR d.diagnosed_at < d.rebuilt_at
    OR COALESCE(f.periods_rebuilt_at, 0) < d.rebuilt_at
    OR d.read_through < (SELECT max(p."end") FROM models_app_period p WHERE p.model_id = d.model_id)
    OR EXISTS (SELECT 1 FROM models_app_period p WHERE p.model_id = d.model_id AND stale_since IS NOT NULL)"""


def query(install: Install, statement: str) -> list[Any]:
    if url := install.env["KAIREON_DATABASE_URL"]:
        with psycopg.connect(url) as connection:
            return connection.execute(statement).fetchall()
    with closing(sqlite3.connect(install.folder / "data" / "kaireon.sqlite3", timeout=60)) as file:
        return file.execute(statement).fetchall()


def row_counts(install: Install) -> dict[str, int]:
    return {table: query(install, f"SELECT count(*) FROM models_app_{table}")[0][0] for table in TABLES}


@contextmanager
def copy_of(original: Install, postgres: str) -> Iterator[Install]:
    """With today's code."""
    name = urlsplit(original.env["KAIREON_DATABASE_URL"]).path[1:]
    with (
        tempfile.TemporaryDirectory() as folder,
        new_database(postgres, template=name) as url,
        Install(folder, DATABASE_URL=url) as install,
    ):
        shutil.copytree(original.folder / "data", install.folder / "data")
        use_checkout(install, ROOT)
        yield install


def wait_for(server: Process, text: str) -> float:
    """The time at which it printed that."""
    eventually(lambda: text in server.output or server.popen.poll() is not None, PATIENCE)
    expect(text in server.output, f"serve ended:\n{server.output}")
    return time.monotonic()


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {otherwise}")


def feed_counts(api: Http) -> dict[str, int]:
    kinds, seen, after = Counter[str](), set[int](), ""
    while (page := api.ok("GET", f"events?limit=1000{after}"))["data"]:
        kinds.update(event["type"] for event in page["data"])
        seen.update(hash((event["type"], event["id"])) for event in page["data"])
        after = f"&after={page['pagination']['cursor']}"
    expect(len(seen) == kinds.total(), "the feed has an event twice")
    return dict(kinds)


def check(install: Install, server: Any, facts: dict[str, Any]) -> None:
    api, rows, now = Http(server.url, facts["key"]), facts["rows"], row_counts(install)
    for model, arms in facts["counts"].items():
        for offer, (pulls, reward) in api.counts(model).items():
            expect(
                pulls == arms[offer][0] and isclose(reward, arms[offer][1]), f"{model} {offer} has changed"
            )

    expect(now == rows, f"the rows were {rows}, and are {now}")
    verified = install.run("verify")
    expect(verified.returncode == 0, verified.stdout + verified.stderr)
    events = feed_counts(api)
    wanted = {"decision": rows["decision"], "outcome": rows["outcome"], "repair": facts["repairs"]}
    expect(events == wanted, f"the feed has {events}, and should have {wanted}")
    print(
        f"    Counts, rows and verify are right, and the feed has {sum(events.values()):,} events, each once."
    )


def timed_upgrade(install: Install, facts: dict[str, Any]) -> float:
    """Gives the seconds that the migrations took."""
    started, server = time.monotonic(), install.serve("--no-worker", wait=False)
    began, ended, running = (wait_for(server, text) for text in ("Upgrading", "Upgraded", "is running"))
    print(f"  Migrated in {ended - began:.1f} s, and answering {running - started:.1f} s after the start.")
    steps = [(name, datetime.fromisoformat(str(at))) for name, at in query(install, APPLIED)[1:]]
    took = Counter({name: (at - before).total_seconds() for (_, before), (name, at) in pairwise(steps)})
    print("    Slowest:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in took.most_common(4)))
    check(install, server, facts)  # before the worker thins the snapshots
    started = time.monotonic()
    install.start("worker")
    while query(install, BEHIND)[0][0]:
        expect(time.monotonic() - started < PATIENCE, "health has not caught up")
        time.sleep(0.5)
    print(f"    Health and the fits caught up {time.monotonic() - started:.0f} s after the worker's start.")
    return ended - began


def killed_upgrade(install: Install, facts: dict[str, Any], after: float) -> None:
    server = install.serve("--no-worker", wait=False)
    wait_for(server, "Upgrading")
    time.sleep(after)
    server.kill()
    expect("Upgraded" not in server.output, "the upgrade ended before it could be killed")
    last, started = query(install, APPLIED)[-1][0], time.monotonic()
    server = install.serve("--no-worker", wait=False)
    took = wait_for(server, "is running") - started
    print(
        f"  Killed after {after:.1f} s, in the step after {last}. Answering {took:.1f} s after a new start."
    )
    check(install, server, facts)


def trial(release: Path, postgres: str, decisions: int) -> None:
    with tempfile.TemporaryDirectory() as folder, new_database(postgres) as url:
        original = Install(folder, DATABASE_URL=url)
        use_checkout(original, release)
        facts = run_script(original, "fill_release", decisions) | {"rows": row_counts(original)}
        verified = original.run("verify")
        expect(verified.returncode == 0, f"the release's own verify: {verified.stdout}{verified.stderr}")
        print("  The release wrote", ", ".join(f"{rows:,} {name}s" for name, rows in facts["rows"].items()))
        with copy_of(original, postgres) as install:
            seconds = timed_upgrade(install, facts)
        with copy_of(original, postgres) as install:
            killed_upgrade(install, facts, seconds / 2)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of 0.1.0: git worktree add ../release 9feb0fe")
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    add_postgres_option(parser)
    options = parser.parse_args()
    for database, postgres in {"SQLite": "", "PostgreSQL": options.postgres}.items():
        if options.only in (None, database):
            print(database, flush=True)
            trial(options.release, postgres, options.decisions)


if __name__ == "__main__":
    main()
