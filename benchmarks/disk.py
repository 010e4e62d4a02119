"""Bytes for a decision with a customer id and its one outcome: `python -m benchmarks.disk`.

Indexes, the feed and the periods are included, and the empty database is not.
"""

import sqlite3
import time
from argparse import ArgumentParser
from contextlib import closing

import psycopg

from benchmarks.load import CONNECTIONS, bulk_calls, single_calls
from benchmarks.stage import Service, add_postgres_option, kaireon
from tests.servers import eventually

MODEL = "auto"
_UNBUILT = """SELECT (SELECT COUNT(*) FROM models_app_stalesecond)
    + (SELECT COUNT(*) FROM models_app_period WHERE stale_since IS NOT NULL)"""


def _ask(service: Service, on_postgresql: str, on_sqlite: str) -> int:
    if url := service.install.env["KAIREON_DATABASE_URL"]:
        with psycopg.connect(url) as connection:
            return int(next(connection.execute(on_postgresql))[0])
    with closing(sqlite3.connect(service.install.folder / "data" / "kaireon.sqlite3", timeout=30)) as file:
        return int(next(file.execute(on_sqlite))[0])


def stored_bytes(service: Service) -> int:
    """On SQLite, with the pages that are still only in its log."""
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return _ask(service, "SELECT pg_database_size(current_database())", pages)


def _vacuum(service: Service) -> None:
    with psycopg.connect(service.install.env["KAIREON_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("VACUUM")


def bytes_a_pair(
    postgres: str, decisions: int = 200_000, *, singly: bool = False, vacuum: bool = False
) -> float:
    """On SQLite if `postgres` is empty. By bulk calls, or `singly` by single calls on many connections."""
    visit, connections = (single_calls, CONNECTIONS) if singly else (bulk_calls, 3)
    with kaireon(postgres, (MODEL,)) as service:
        empty = stored_bytes(service)
        while not service.sent or service.totals(MODEL)[0] < decisions:
            service.drive(MODEL, visit, 1, connections)
            if vacuum and postgres:
                _vacuum(service)
        service.check(MODEL)
        eventually(lambda: not _ask(service, _UNBUILT, _UNBUILT), 120)
        time.sleep(1)  # for the last fit
        return (stored_bytes(service) - empty) / service.totals(MODEL)[0]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=200_000)
    parser.add_argument("--singly", action="store_true", help="send single calls instead of bulk calls")
    parser.add_argument("--vacuum", action="store_true", help="vacuum PostgreSQL after each second of calls")
    parser.add_argument("--only", choices=("PostgreSQL", "SQLite"))
    add_postgres_option(parser)
    options = parser.parse_args()
    for name, postgres in (("PostgreSQL", options.postgres), ("SQLite", "")):
        if options.only in (None, name):
            size = bytes_a_pair(postgres, options.decisions, singly=options.singly, vacuum=options.vacuum)
            print(f"{name}: {size:.0f} bytes a decision with its outcome", flush=True)


if __name__ == "__main__":
    main()
