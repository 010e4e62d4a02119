"""Times the same work on a small install and on a large one, in turns, so that other load cancels out.

Each install is a process with a throwaway database of its own. A benchmark that uses this has a function
`_prepare`, which fills an install of some size and returns the pieces of work to time, by name.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from subprocess import Popen
from typing import Any, NamedTuple

from benchmarks.checkouts import start_script, use_checkout
from tests.servers import Install, new_database


class Ratio(NamedTuple):
    """The median milliseconds on the small install and on the large one."""

    small: float
    large: float

    @property
    def times(self) -> float:
        return self.large / self.small


#: For each piece of work, its times in each checkout.
Timings = dict[str, list[Ratio]]


def compare(
    postgres: str, checkouts: Iterable[Path], benchmark: list[Any], sizes: tuple[int, int], rounds: int = 15
) -> Timings:
    """`benchmark` is a module's name, and then any arguments of its `_prepare` that come before the size."""
    with ExitStack() as stack:
        installs = [
            stack.enter_context(_install(postgres, checkout, *benchmark, size))
            for checkout in checkouts
            for size in sizes
        ]
        names, *_ = map(_read, installs)
        timings = {}
        for name in names:
            times = [[_time(install, name) for install in installs] for _ in range(rounds + 1)]
            medians = list(map(median, zip(*times[1:], strict=True)))  # the first round fills the caches
            timings[name] = list(map(Ratio, medians[::2], medians[1::2]))
        return timings


def report(databases: dict[str, str], measure: Callable[[str], Timings], sizes: str, most: float) -> int:
    """Prints a table, and returns 1 if a ratio is over `most`."""
    print(f"| | Database | {sizes} | Ratio |\n|---|---|---|---|---|")
    worst = 0.0
    for database, url in databases.items():
        for name, (ratio, *_) in measure(url).items():
            print(
                f"| {name} | {database} | {ratio.small:.1f} ms | {ratio.large:.1f} ms | {ratio.times:.2f}× |"
            )
            worst = max(worst, ratio.times)
    return int(worst > most)


def visitor() -> Callable[[str], Any]:
    """For `_prepare`: a function that gets a page or an API call, as an admin."""
    from tests.logins import logged_in

    client = logged_in("admin")

    def get(path: str) -> Any:
        response = client.get(path, headers={"Host": "localhost"})
        assert response.status_code == 200, (path, response.status_code)
        return response

    return get


def _read(install: Any) -> Any:
    return json.loads(install.stdout.readline() or sys.exit("An install has failed."))


def _time(install: Popen[str], name: str) -> float:
    print(name, file=install.stdin, flush=True)
    return float(_read(install))


@contextmanager
def _install(postgres: str, checkout: Path, *arguments: object) -> Iterator[Popen[str]]:
    with tempfile.TemporaryDirectory(prefix="kaireon-benchmark-") as folder, new_database(postgres) as url:
        install = Install(folder, DATABASE_URL=url)
        use_checkout(install, checkout)
        with start_script(install, "time_work", *arguments) as process:
            try:
                yield process
            finally:
                process.kill()
