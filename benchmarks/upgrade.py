"""Upgrades a large database that release 0.2.0 wrote: `python -m benchmarks.upgrade`.

One copy is upgraded by `kaireon serve`, and timed until health has caught up. On another, the upgrade is
killed half-way and started again. Both must end with the release's rows, its counts plus the misses that it
had not counted yet, and each event in the feed once, and pass `verify`. One decision in twenty has an
outcome.
"""

import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from math import isclose
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.checkouts import ROOT, checked_out, run_script, use_checkout
from benchmarks.databases import add_database_options, chosen_databases, has_worker_caught_up, query
from tests.servers import Http, Install, Process, eventually, new_database

RELEASE = "f437b1e"
PATIENCE = 3600
TABLES = ("decision", "outcome", "snapshot")
APPLIED = "SELECT name, applied FROM django_migrations WHERE app = 'models_app' ORDER BY id"


def row_counts(install: Install) -> dict[str, int]:
    return {table: query(install, f"SELECT count(*) FROM models_app_{table}")[0][0] for table in TABLES}


@contextmanager
def copy_of(original: Install, postgres: str) -> Iterator[Install]:
    """An install with this checkout's code, on a copy of the original's data."""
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
    """Waits until the server prints this text, and returns the time."""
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
    """Upgrades and checks the install, and returns the seconds that the migrations took."""
    released = len(query(install, APPLIED))
    started, server = time.monotonic(), install.serve("--no-worker", wait=False)
    began, ended, running = (wait_for(server, text) for text in ("Upgrading", "Upgraded", "is running"))
    print(f"  Migrated in {ended - began:.1f} s, and answering {running - started:.1f} s after the start.")
    # The first new migration is not timed, since only the time at which each one ended is stored.
    steps = [(name, datetime.fromisoformat(str(at))) for name, at in query(install, APPLIED)[released:]]
    took = Counter({name: (at - before).total_seconds() for (_, before), (name, at) in pairwise(steps)})
    print("    Slowest:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in took.most_common(4)))
    check(install, server, facts)  # before the worker thins the snapshots
    started = time.monotonic()
    install.start("worker")
    while not has_worker_caught_up(install):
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
    parser.add_argument("release", nargs="?", default=RELEASE, help="a checkout of 0.2.0, or else its commit")
    parser.add_argument("--decisions", type=int, default=1_000_000)
    add_database_options(parser)
    options = parser.parse_args()
    with checked_out(options.release) as release:
        for database, postgres in chosen_databases(options).items():
            print(database, flush=True)
            trial(release, postgres, options.decisions)


if __name__ == "__main__":
    main()
