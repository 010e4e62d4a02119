"""Exactly once through crashes, restoring a backup, and catching up.

    python -m benchmarks.crashes [TRIAL ...] [--database sqlite|postgres] [--outcomes 3000]

All traffic is simulated. Each outcome goes to real server processes twice at once, and again until it is
acknowledged. A trial fails on a lost or repeated outcome, a wrong total, a 500, a deadlock or a failed
`verify`. A fifth of the outcomes answer a ranked list, so it also fails on a list that is stored in part, or
that changes when it is sent again.

- kills: three `kill -9`s of every process.
- bulk: the same, with two web processes, overlapping bulk calls and sweeps.
- resets: as bulk, with about 300 resets and `verify` running.
- outage: three immediate shutdowns of PostgreSQL, with bulk calls and sweeps.
- backup: a backup half-way, a restore, and everything sent again.

`backlog` instead stores an hour of scores at 100 a second with no worker, all of which are pulls at once. It
then times a worker that sums them into periods, while a client goes on scoring.
"""

import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from benchmarks.databases import add_database_options, query
from tests.durability.backups import back_up_and_restore
from tests.durability.drill import Drill, check_logs, check_verify, race_for_decisions
from tests.durability.postgres import OwnPostgres
from tests.servers import Http, Install, eventually, new_database

Figures = dict[str, Any]
AN_HOUR_OF_SCORES = """
from models_app.core import clock
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score
for seconds_ago in range(3620, 20, -10):
    with clock.shifted(-seconds_ago):
        score("m", [ScoreRequest()] * {each})
"""


@contextmanager
def installed(server_url: str) -> Iterator[Any]:
    with (
        tempfile.TemporaryDirectory() as folder,
        new_database(server_url) as url,
        Install(folder, DATABASE_URL=url) as install,
    ):
        yield install


def kills(server_url: str, options: Namespace) -> Figures:
    with installed(server_url) as install:
        drill = Drill(install, options.outcomes)
        drill.run(mishaps=[drill.kill] * 3)
        return drill.audit()


def bulk(server_url: str, options: Namespace) -> Figures:
    with installed(server_url) as install:
        drill = Drill(install, options.outcomes, sweeps=True, workers=2)
        race_for_decisions(drill.api, 100)
        drill.run(mishaps=[drill.kill] * 3, beside=[drill.send_in_bulk] * 2)
        return drill.audit()


def resets(server_url: str, options: Namespace) -> Figures:
    with installed(server_url) as install:
        drill = Drill(install, options.outcomes, sweeps=True, workers=2)
        beside = [drill.send_in_bulk, drill.reset, lambda: check_verify(install)]
        drill.run(mishaps=[drill.kill] * 3, beside=beside)
        return drill.audit()


def outage(server_url: str, options: Namespace) -> Figures:
    if not server_url:
        return {}
    with (
        OwnPostgres() as database,
        tempfile.TemporaryDirectory() as folder,
        Install(folder, DATABASE_URL=database.url) as install,
    ):
        drill = Drill(install, options.outcomes, sweeps=True)
        drill.run(mishaps=[database.crash_and_recover] * 3, beside=[drill.send_in_bulk])
        drill.await_sweeps()
        return drill.audit()


def backup(server_url: str, options: Namespace) -> Figures:
    with installed(server_url) as install:
        return back_up_and_restore(Drill(install, options.outcomes), server_url)


def backlog(server_url: str, options: Namespace) -> Figures:
    """One client scores every 10 ms: first with no worker, then while a worker catches up on an hour."""
    waiting = 3600 * options.rate
    with installed(server_url) as install:
        api = Http(install.serve("--no-worker").url, install.key())
        api.create("abcdefghij")
        made = install.run("shell", "--command", AN_HOUR_OF_SCORES.format(each=10 * options.rate))
        assert made.returncode == 0, made.stderr
        api.patch(config={"rewardWaitSeconds": None})  # so that only the hour's decisions become pulls

        def pulls() -> int:
            return api.get()["modelState"]["totalPulls"]

        assert pulls() == waiting
        end = time.monotonic() + 5
        before = _score_until(api, lambda: time.monotonic() > end)
        install.start("worker")
        eventually(lambda: query(install, "SELECT 1 FROM models_app_period LIMIT 1"), 120)
        start = time.monotonic()
        during = _score_until(api, lambda: _summed(install) >= waiting or time.monotonic() > start + 900)
        seconds = time.monotonic() - start
        assert pulls() == _summed(install) == waiting
        check_verify(install)
        check_logs(install)
    return {
        "waiting": waiting,
        "seconds to catch up": round(seconds, 1),
        "score ms (median/p99/max) before": before,
        "during": during,
    }


def _summed(install: Install) -> int:
    """The pulls that the worker has summed into periods."""
    return int(query(install, "SELECT COALESCE(SUM(pulls), 0) FROM models_app_period WHERE level = 0")[0][0])


def _score_until(api: Any, done: Callable[[], bool]) -> str:
    times: list[float] = []
    while not times or not done():
        for _ in range(20):
            start = time.perf_counter()
            api.score()
            times.append(1000 * (time.perf_counter() - start))
            time.sleep(0.01)
    return "/".join(f"{value:.1f}" for value in np.percentile(times, [50, 99, 100]))


TRIALS = {trial.__name__: trial for trial in (kills, bulk, resets, outage, backup, backlog)}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"any of {', '.join(TRIALS)}")
    parser.add_argument("--outcomes", type=int, default=3000)
    parser.add_argument("--rate", type=int, default=100, help="scores a second in the backlog's hour")
    add_database_options(parser)
    options = parser.parse_args()
    if unknown := set(options.trials) - set(TRIALS):
        parser.error(f"unknown trial {unknown.pop()}")
    for name in options.trials or TRIALS:
        for database, server_url in [("sqlite", ""), ("postgres", options.postgres)]:
            if options.database in (None, database) and (figures := TRIALS[name](server_url, options)):
                print(f"{name:8} {database:9}", ", ".join(f"{k} {v}" for k, v in figures.items()), flush=True)


if __name__ == "__main__":
    main()
