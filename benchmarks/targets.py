"""Every figure of speed and size that Kaireon holds itself to, in one run: `make bench`.

It takes about ten minutes on an idle machine, and exits with 1 if a figure misses its limit.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks import burst, disk, many_models, retention, speed

DATABASES = ("PostgreSQL", "SQLite")


class Target(NamedTuple):
    name: str
    measured: list[float]  # on each database
    limits: tuple[float, float]
    aims: tuple[float, float]
    unit: str = "×"

    def misses(self, place: int) -> bool:
        more_is_better = self.aims[place] > self.limits[place]
        excess = self.measured[place] - self.limits[place]
        return excess < 0 if more_is_better else excess > 0

    def row(self) -> str:
        digits = 2 if self.unit == "×" else 0
        cells = [
            f"{value:.{digits}f}{self.unit}{', missed' * self.misses(place)}"
            for place, value in enumerate(self.measured)
        ]
        for pair in (self.limits, self.aims):
            cells.append(", ".join(f"{value:g}{self.unit}" for value in dict.fromkeys(pair)))
        return f"| {self.name} | {' | '.join(cells)} |"


def _speed(options: Namespace) -> Iterator[Target]:
    results = speed.measure(options.postgres, options.peer_python, options.seconds, options.rounds)

    def ratios(case: str) -> list[float]:
        return [results[f"{database}, {case}"].ratio for database in DATABASES]

    yield Target("Single calls, against MABWiser", ratios("single calls"), (0.8, 0.8), (1.2, 1.2))
    yield Target("Bulk calls, against its single calls", ratios("bulk calls"), (12, 8), (25, 15))
    yield Target("Personalised calls, against Vowpal Wabbit", ratios("personalised"), (0.6, 0.6), (1, 1))
    yield Target("While a page reloads, against alone", ratios("a page reloading"), (0.7, 0.7), (0.9, 0.9))
    memory = [results[f"{database}, single calls"].megabytes for database in DATABASES]
    yield Target("Memory of `serve`, after all of those", memory, (450, 450), (300, 300), " MB")


def _bytes(options: Namespace) -> Iterator[Target]:
    sizes = [disk.bytes_a_pair(url) for url in (options.postgres, "")]
    yield Target("Bytes for a decision with its outcome", sizes, (844, 564), (500, 350), "")


def _retention(options: Namespace) -> Iterator[Target]:
    with ThreadPoolExecutor() as both:  # it runs at a set pace, and times nothing
        ratios = [each.ratio for each in both.map(retention.disk_over_time, (options.postgres, ""))]
    yield Target("Disk with retention, last third against middle", ratios, (1.1, 1.1), (1, 1))


def _models(options: Namespace) -> Iterator[Target]:
    measured = [many_models.measure(url) for url in (options.postgres, "")]
    for name in measured[0]:
        ratios = [each[name].times for each in measured]
        yield Target(f"{name}: 3,000 models against 300", ratios, (many_models.MOST,) * 2, (1, 1))


def _burst(options: Namespace) -> Iterator[Target]:
    measured = [burst.measure(url) for url in (options.postgres, "")]
    for name in measured[0]:
        ratios = [each[name].times for each in measured]
        yield Target(f"{name}: a burst of 450,000 against 50,000", ratios, (burst.MOST,) * 2, (1, 1))


PARTS: dict[str, Callable[[Namespace], Iterator[Target]]] = {
    "speed": _speed,
    "bytes": _bytes,
    "retention": _retention,
    "models": _models,
    "burst": _burst,
}


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    speed.add_options(parser)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    targets = [target for part in options.only for target in PARTS[part](options)]
    print(f"\n| | {' | '.join(DATABASES)} | Limit | Aim |\n|---|--:|--:|--:|--:|")
    print(*(target.row() for target in targets), sep="\n")
    return int(any(target.misses(place) for target in targets for place in range(len(DATABASES))))


if __name__ == "__main__":
    sys.exit(main())
