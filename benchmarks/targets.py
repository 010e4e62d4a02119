"""Every figure of speed and size that Kaireon holds itself to, in one run: `make bench`.

It takes about ten minutes on an idle machine, and exits with 1 if a figure misses its limit. With --against,
it measures another checkout in the same run, and prints each figure beside that one's.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import burst, disk, many_models, retention, speed
from benchmarks.checkouts import add_against_option, compared
from benchmarks.databases import chosen_databases
from benchmarks.sizes import Timings
from benchmarks.stage import add_traffic_option


class Target(NamedTuple):
    name: str
    measured: dict[str, float]  # by database
    limits: tuple[float, float]  # on PostgreSQL and on SQLite
    aims: tuple[float, float]
    unit: str = "×"

    def misses(self, database: str) -> bool:
        index = ("PostgreSQL", "SQLite").index(database)
        more_is_better = self.aims[index] > self.limits[index]
        excess = self.measured[database] - self.limits[index]
        return excess < 0 if more_is_better else excess > 0

    def row(self) -> str:
        digits = 2 if self.unit == "×" else 0
        cells = [
            f"{value:.{digits}f}{self.unit}{', missed' * self.misses(database)}"
            for database, value in self.measured.items()
        ]
        for pair in (self.limits, self.aims):
            cells.append(", ".join(f"{value:g}{self.unit}" for value in dict.fromkeys(pair)))
        return f"| {self.name} | {' | '.join(cells)} |"


class Comparison(NamedTuple):
    """One figure in this checkout and in the other, with a value for each round."""

    name: str
    database: str
    rounds: list[list[float]]  # by checkout
    better: str = "lower"

    def row(self) -> str:
        ratios = [ours / theirs for ours, theirs in zip(*self.rounds, strict=True)]
        spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" if len(ratios) > 1 else ""
        values = (f"{value:,.{0 if value >= 100 else 2}f}" for value in map(median, self.rounds))
        cells = [self.name, self.database, *values, f"{median(ratios):.2f}×{spread}", self.better]
        return f"| {' | '.join(cells)} |"


Figures = Iterator[Target | Comparison]


def _speed(options: Namespace, databases: dict[str, str], checkouts: list[Path]) -> Figures:
    results = speed.measure(options, databases, checkouts)

    def ratios(case: speed.Traffic) -> dict[str, float]:
        return {database: results[database, case][0].ratio for database in databases}

    yield Target("Pairs on 16 connections, against MABWiser", ratios(speed.PAIRS), (1, 1), (2, 2))
    yield Target("Pairs on one connection", ratios(speed.LONE), (0.3, 0.3), (0.5, 0.5))
    yield Target("Bulk visitors, against its pairs", ratios(speed.BULK), (25, 25), (40, 40))
    yield Target("Bulk pairs", ratios(speed.BULK_PAIRS), (12, 12), (25, 25))
    yield Target("Personalised calls, against Vowpal Wabbit", ratios(speed.PERSONALISED), (0.6, 0.6), (1, 1))
    yield Target("While a page reloads, against alone", ratios(speed.BROWSED), (0.7, 0.7), (0.9, 0.9))
    memory = {database: results[database, speed.SINGLE][0].megabytes for database in databases}
    yield Target("Memory of `serve`, after all of those", memory, (400, 400), (250, 250), " MB")
    for (database, case), both in results.items():
        rates = [[run.rate for run in each.runs] for each in both]
        yield Comparison(f"Decisions a second, {case.name}", database, rates, "higher")
        slowest = [[run.milliseconds(99) for run in each.runs] for each in both]
        yield Comparison(f"p99 in ms, {case.name}", database, slowest)
    for database in databases:
        yield Comparison(
            "MB of memory", database, [[each.megabytes] for each in results[database, speed.SINGLE]]
        )


def _bytes(options: Namespace, databases: dict[str, str], checkouts: list[Path]) -> Figures:
    name, ours = "Bytes for a decision" + " with its outcome" * options.answer_all, {}
    decisions = round(disk.DECISIONS * options.scale)
    for database, url in databases.items():
        sizes = [
            disk.bytes_a_decision(url, decisions, each, answer_all=options.answer_all) for each in checkouts
        ]
        ours[database] = sizes[0]
        yield Comparison(name, database, [[size] for size in sizes])
    yield Target(name, ours, (400, 400), (250, 250), "")


def _retention(options: Namespace, databases: dict[str, str], checkouts: list[Path]) -> Figures:
    name, ours = "Disk with retention, last third against middle", {}
    window = max(retention.WINDOW_SECONDS * options.scale, 2)

    def measure(url: str, checkout: Path) -> retention.Disk:
        return retention.disk_over_time(url, window, checkout=checkout, answer_all=options.answer_all)

    by_checkout = []
    for checkout in checkouts:
        with (
            ThreadPoolExecutor() as pool
        ):  # the databases run at once, since the pace is set and nothing is timed
            by_checkout.append(list(pool.map(measure, databases.values(), [checkout] * len(databases))))
    for database, *disks in zip(databases, *by_checkout, strict=True):
        ours[database] = disks[0].ratio
        yield Comparison(name, database, [[each.ratio] for each in disks])
        yield Comparison(
            "Most MB on disk with retention", database, [[max(each.sizes) / 1e6] for each in disks]
        )
    yield Target(name, ours, (1.1, 1.1), (1, 1))


def _scaling(measured: dict[str, Timings], sizes: tuple[int, int], unit: str, most: float) -> Figures:
    for name in next(iter(measured.values())):
        ratios = {database: timings[name][0].times for database, timings in measured.items()}
        label = f"{name}: {sizes[1]:,} {unit} against {sizes[0]:,}"
        yield Target(label, ratios, (most, most), (1, 1))
        for database, timings in measured.items():
            yield Comparison(label, database, [[each.times] for each in timings[name]])
            yield Comparison(
                f"{name}: ms with {sizes[1]:,}", database, [[each.large] for each in timings[name]]
            )


def _models(options: Namespace, databases: dict[str, str], checkouts: list[Path]) -> Figures:
    sizes = _scaled(many_models.SIZES, options.scale)
    measured = {name: many_models.measure(url, sizes, checkouts) for name, url in databases.items()}
    return _scaling(measured, sizes, "models", many_models.MOST)


def _burst(options: Namespace, databases: dict[str, str], checkouts: list[Path]) -> Figures:
    sizes = _scaled(burst.SIZES, options.scale)
    measured = {name: burst.measure(url, sizes, checkouts) for name, url in databases.items()}
    return _scaling(measured, sizes, "decisions in a burst", burst.MOST)


def _scaled(sizes: tuple[int, int], scale: float) -> tuple[int, int]:
    return round(sizes[0] * scale), round(sizes[1] * scale)


PARTS: dict[str, Callable[[Namespace, dict[str, str], list[Path]], Figures]] = {
    "speed": _speed,
    "bytes": _bytes,
    "retention": _retention,
    "models": _models,
    "burst": _burst,
}


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    speed.add_options(parser)
    add_against_option(parser)
    add_traffic_option(parser)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="shrinks each part but speed, for a quick try")
    options = parser.parse_args()
    databases = chosen_databases(options)
    with compared(options.against) as checkouts:
        folders = list(checkouts.values())
        figures = [figure for part in options.only for figure in PARTS[part](options, databases, folders)]
    targets = [figure for figure in figures if isinstance(figure, Target)]
    print(f"\n| | {' | '.join(databases)} | Limit | Aim |\n|---|{'--:|' * (len(databases) + 2)}")
    print(*(target.row() for target in targets), sep="\n")
    if options.against:
        print(f"\n| | Database | This checkout | {options.against} | Ratio (range) | Better |")
        print("|---|---|--:|--:|--:|---|")
        print(*(figure.row() for figure in figures if isinstance(figure, Comparison)), sep="\n")
    return int(any(target.misses(database) for target in targets for database in databases))


if __name__ == "__main__":
    sys.exit(main())
