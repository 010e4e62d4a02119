"""Has a release write a database of simulated traffic, and keeps it with what the release said about it.

    git worktree add ../release f437b1e
    python tests/upgrade/make_fixture.py 2 ../release
    python tests/upgrade/make_fixture.py 2 ../release postgres://postgres@localhost/postgres

Format 1 needs commit 9feb0fe (0.1.0), and format 2 needs f437b1e (0.2.0). PostgreSQL needs `pg_dump`.
"""

import argparse
import gzip
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent


def dump_sqlite(file):
    with closing(sqlite3.connect(file)) as connection:
        return "\n".join(connection.iterdump())


def dump_postgres(url):
    """Plain statements, without comments or the commands that only psql knows."""
    command = ["pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=500", url]
    dump = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    return re.sub(r"^(--.*|\\.*|)\n", "", dump, flags=re.MULTILINE)


def use_checkout(release):
    """Makes Kaireon and the tests' helpers come from the release, and only files that it lacks from here."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(release))
    assert Path(import_module("kaireon").__file__).is_relative_to(release), "That is not a checkout."
    import_module("tests").__path__.append(str(HERE.parent))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("format", type=int, choices=(1, 2), help="the release's database format")
    parser.add_argument("release", type=Path, help="a checkout of the release")
    parser.add_argument("postgres", nargs="?", help="a PostgreSQL server's URL; without it, SQLite")
    arguments = parser.parse_args()
    use_checkout(arguments.release.resolve())

    import django

    from tests.servers import new_database

    with tempfile.TemporaryDirectory() as data, new_database(arguments.postgres) as url:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="kaireon.settings", KAIREON_DATA_DIR=data, KAIREON_DATABASE_URL=url
        )
        django.setup()
        dump = partial(dump_postgres, url) if url else partial(dump_sqlite, Path(data, "kaireon.sqlite3"))
        statements, facts = import_module(f"tests.upgrade.history_{arguments.format}").fill_database(dump)
    folder, name = HERE / f"format_{arguments.format}", "postgres" if url else "sqlite"
    folder.mkdir(exist_ok=True)
    for suffix, text in (("sql", statements), ("json", json.dumps(facts, separators=(",", ":")))):
        (folder / f"{name}.{suffix}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
