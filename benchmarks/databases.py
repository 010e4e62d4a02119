"""Chooses the databases that a benchmark runs on, and reads an install's database from outside."""

import os
import sqlite3
from argparse import ArgumentParser, Namespace
from contextlib import closing
from typing import Any

import psycopg

from tests.servers import Install

_STALE_PERIODS = "models_app_period WHERE stale_since IS NOT NULL"
_OUTDATED_FITS = """models_app_diagnosis d LEFT JOIN models_app_fit f USING (model_id)
    WHERE d.lease IS NOT NULL OR COALESCE(f.periods_rebuilt_at, 0) < d.rebuilt_at"""
#: Rows that are work for the worker, in this checkout and in 0.2.0.
_WORK = ("models_app_due WHERE at = 0", "models_app_period WHERE due_at IS NOT NULL")
_WORK_IN_0_2 = ("models_app_stalesecond", "models_app_wait")


def add_postgres_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--postgres",
        default=os.environ.get("KAIREON_TEST_DATABASE_URL") or "postgres://postgres@127.0.0.1/postgres",
        help="a PostgreSQL server on this machine, in which a database is made and dropped",
    )


def add_database_options(parser: ArgumentParser) -> None:
    parser.add_argument("--database", choices=["sqlite", "postgres"], help="both, unless one is named")
    add_postgres_option(parser)


def chosen_databases(options: Namespace) -> dict[str, str]:
    """Each database's server URL, by the name to print. Every benchmark takes an empty URL for SQLite."""
    both = {"postgres": ("PostgreSQL", options.postgres), "sqlite": ("SQLite", "")}
    return dict(each for option, each in both.items() if options.database in (None, option))


def query(install: Install, statement: str, on_sqlite: str | None = None) -> list[Any]:
    if url := install.env["KAIREON_DATABASE_URL"]:
        with psycopg.connect(url) as connection:
            return connection.execute(statement).fetchall()
    with closing(sqlite3.connect(install.folder / "data" / "kaireon.sqlite3", timeout=60)) as file:
        return file.execute(on_sqlite or statement).fetchall()


def stored_bytes(install: Install) -> int:
    """The database's size without its write-ahead log, though SQLite counts pages that are only there."""
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(query(install, "SELECT pg_database_size(current_database())", pages)[0][0])


def has_worker_caught_up(install: Install) -> bool:
    """Whether every wait is over, and the periods and the fits hold the whole ledger."""
    tables = query(install, "SELECT tablename FROM pg_tables", "SELECT name FROM sqlite_master")
    work = (*(_WORK if ("models_app_due",) in tables else _WORK_IN_0_2), _STALE_PERIODS, _OUTDATED_FITS)
    return not query(install, "SELECT " + " OR ".join(f"EXISTS (SELECT 1 FROM {rows})" for rows in work))[0][
        0
    ]
