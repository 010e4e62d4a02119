"""Loads what make_fixture.py stored, and compares a release's answers with today's."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.servers import POSTGRES_URL


def _stored(format_number, suffix):
    name = "postgres" if POSTGRES_URL else "sqlite"
    path = Path(__file__).parent / f"format_{format_number}" / f"{name}.{suffix}.gz"
    return gzip.decompress(path.read_bytes()).decode()


def recorded(format_number):
    """What the release said about its database."""
    return json.loads(_stored(format_number, "json"))


def load(format_number, url, data_folder, then=""):
    """Restores the dump into the PostgreSQL database at `url`, or else as SQLite. `then` is more SQL."""
    dump = _stored(format_number, "sql")
    if url:
        with psycopg.connect(url) as connection:
            connection.execute(f"{dump}; SET search_path = public; {then}")
    else:
        data_folder.mkdir()
        with closing(sqlite3.connect(data_folder / "kaireon.sqlite3")) as connection:
            connection.executescript(f"{dump}; {then}")


def assert_kept(old, new, where, tolerance=1e-9):
    """A reply may have gained fields. Those that it had are the same."""
    if isinstance(old, dict):
        assert isinstance(new, dict), f"{where} is now {new!r}"
        for name, value in old.items():
            assert name in new, f"{where} has lost {name}"
            assert_kept(value, new[name], f"{where}.{name}", tolerance)
    elif isinstance(old, list):
        assert isinstance(new, list), f"{where} is now {new!r}"
        assert len(new) == len(old), f"{where} had {len(old)} items, and has {len(new)}"
        for index, value in enumerate(old):
            assert_kept(value, new[index], f"{where}[{index}]", tolerance)
    else:
        # A float's last digits depend on the processor.
        expected = pytest.approx(old, rel=tolerance, abs=tolerance / 1000) if isinstance(old, float) else old
        assert new == expected, f"{where} was {old!r}, and is {new!r}"
