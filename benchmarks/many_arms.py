"""Bytes on disk for a large model's snapshots and eligible sets: `python -m benchmarks.many_arms`.

Each figure is the growth of the tables' files, with their indexes, over many writes. "Hard" arms have UUIDs
for offer ids, continuous rewards and priors, all different.
"""

import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from benchmarks.checkouts import add_against_option, compared, run_script, use_checkout
from benchmarks.databases import add_database_options, chosen_databases
from tests.servers import Install, new_database

#: A function of any_checkout/weigh_arms.py, and its arguments.
CASES: dict[str, list[Any]] = {
    "Snapshot: one click, 5,000 new arms": ["snapshots", 5000, "new", 1, 40],
    "Snapshot: one click, 5,000 arms with different counts": ["snapshots", 5000, "counts", 1, 20],
    "Snapshot: one click, 5,000 hard arms": ["snapshots", 5000, "hard", 1, 20],
    "Snapshot: all 5,000 counts changed": ["snapshots", 5000, "counts", 5000, 5],
    "Snapshot: all 5,000 hard arms changed": ["snapshots", 5000, "hard", 5000, 5],
    "Snapshot: the first of 5,000 hard arms": ["snapshots", 5000, "hard", 0, 2],
    "Snapshot: all 51 counts changed": ["snapshots", 51, "counts", 51, 200],
    "Snapshot: one click, 3 arms": ["snapshots", 3, "counts", 1, 1000],
    "Set: 2,500 of 5,000": ["lists", 5000, 2500, 1, 100],
    "Set: 2,500 of 10,000": ["lists", 10_000, 2500, 1, 100],
    "Set: 2,500 of 10,000, ids mixed among 3 models": ["lists", 10_000, 2500, 3, 100],
    "Set: 2,500 of 5,000, ids mixed among 10 models": ["lists", 5000, 2500, 10, 100],
    "Set: 2,500 of 10,000, ids mixed among 100 models": ["lists", 10_000, 2500, 100, 100],
    "Set: 5 of 100": ["lists", 100, 5, 1, 3000],
    "Other: periods, for a click each minute": ["other_writes", "period", 10],
    "Other: a retraction's record": ["other_writes", "retraction", 4],
    "Time: µs for a score with 2,500 of 5,000": ["score_time", 5000, 2500, 60],
}


def measure(checkout: Path, postgres: str, cases: list[list[Any]]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, new_database(postgres) as url:
        install = Install(folder, DATABASE_URL=url)
        use_checkout(install, checkout)
        return run_script(install, "weigh_arms", cases)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_against_option(parser)
    parser.add_argument("--cases", default="", help="only those whose names hold this text")
    add_database_options(parser)
    options = parser.parse_args()
    cases = {name: case for name, case in CASES.items() if options.cases in name}
    with compared(options.against) as checkouts:
        for database, postgres in chosen_databases(options).items():
            columns = [measure(each, postgres, list(cases.values())) for each in reversed(checkouts.values())]
            print(f"{database:<56}{'that one' if options.against else '':>10}{'this one':>10}")
            for name, *before, now in zip(cases, *columns, strict=True):
                was, ratio = (f"{before[0]:,.0f}", f"{before[0] / max(now, 1):.1f}×") if before else ("", "")
                print(f"  {name:<54}{was:>10}{now:>10,.0f}{ratio:>9}", flush=True)


if __name__ == "__main__":
    main()
