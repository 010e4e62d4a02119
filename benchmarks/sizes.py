"""Times the same work on a small install and on a large one, turn about, so that other load cancels out.

Each install is a process with a throwaway database of its own.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from statistics import median
from typing import Any, NamedTuple

import django
from django.core.management import call_command

from tests.servers import new_database

#: Fills an install of some size, and gives the pieces of work to time, by name. It runs with Django set up.
Prepare = Callable[[int], dict[str, Callable[[], object]]]


class Ratio(NamedTuple):
    """Median milliseconds."""

    small: float
    large: float

    @property
    def times(self) -> float:
        return self.large / self.small


def compare(postgres: str, prepare: Prepare, sizes: tuple[int, int], rounds: int = 15) -> dict[str, Ratio]:
    """On SQLite if `postgres` is empty."""
    with ExitStack() as stack:
        installs = [stack.enter_context(_install(postgres, prepare, size)) for size in sizes]
        names, _ = (install.recv() for install in installs)
        ratios = {}
        for name in names:
            times = [[_time(install, name) for install in installs] for _ in range(rounds + 1)]
            ratios[name] = Ratio(*map(median, zip(*times[1:], strict=True)))  # the first fills the caches
        return ratios


def report(postgres: str, measure: Callable[[str], dict[str, Ratio]], sizes: str, most: float) -> int:
    """Prints a table for both databases. Gives 1 if a ratio is over `most`."""
    print(f"| | Database | {sizes} | Ratio |\n|---|---|---|---|---|")
    worst = 0.0
    for database, url in (("SQLite", ""), ("PostgreSQL", postgres)):
        for name, ratio in measure(url).items():
            print(
                f"| {name} | {database} | {ratio.small:.1f} ms | {ratio.large:.1f} ms | {ratio.times:.2f}× |"
            )
            worst = max(worst, ratio.times)
    return int(worst > most)


def visitor() -> Callable[[str], Any]:
    """In an install: gets a page or an API call, as an admin."""
    from tests.logins import logged_in

    client = logged_in("admin")

    def get(path: str) -> Any:
        response = client.get(path, headers={"Host": "localhost"})
        assert response.status_code == 200, (path, response.status_code)
        return response

    return get


def _time(install: Connection, name: str) -> float:
    install.send(name)
    return float(install.recv())


@contextmanager
def _install(postgres: str, prepare: Prepare, size: int) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory(prefix="kaireon-benchmark-") as folder, new_database(postgres) as url:
        process = context.Process(target=_serve, args=(theirs, folder, url, prepare, size))
        process.start()
        theirs.close()
        try:
            yield ours
        finally:
            process.kill()
            process.join()


def _serve(parent: Connection, folder: str, url: str, prepare: Prepare, size: int) -> None:
    for name in [name for name in os.environ if name.startswith("KAIREON_")]:
        del os.environ[name]
    os.environ |= {"KAIREON_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "kaireon.settings"}
    if url:
        os.environ["KAIREON_DATABASE_URL"] = url
    django.setup()
    call_command("migrate", verbosity=0)
    work = prepare(size)
    parent.send(list(work))
    while name := parent.recv():
        started = time.perf_counter()
        work[name]()
        parent.send(1000 * (time.perf_counter() - started))
