import shutil
import threading

import pytest
from django.db import connection

from models_app.api import fast_path
from models_app.db import disk
from models_app.models import Decision
from tests.support import on_a_loop


def test_the_health_check_answers_503_while_the_database_hangs(monkeypatch):
    free, sent = threading.Event(), []
    monkeypatch.setattr(fast_path, "MAX_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(fast_path, "check_health", lambda: free.wait(10))

    async def send(message):
        sent.append(message)

    on_a_loop(fast_path.FastPath(None)({"path": "/healthz", "method": "GET"}, None, send))
    free.set()
    assert sent[0]["status"] == 503


def test_it_is_503_on_a_full_disk_before_any_write_has_failed(api, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL's disk may be on another machine.")
    assert api.ok("GET", "/healthz") == {"status": "ok"}
    full = shutil.disk_usage(".")._replace(free=4096)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    assert api.send("GET", "/healthz")[0] == 503


def test_it_is_503_for_a_while_after_a_write_found_no_room(transactional_db, api, monkeypatch):
    monkeypatch.setattr(disk, "_full_until", 0)
    api.create()
    fill, empty = "PRAGMA max_page_count = 1", "PRAGMA max_page_count = 1000000000"
    if connection.vendor == "postgresql":
        fill = f"""
            CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
            CREATE TRIGGER no_room BEFORE INSERT ON {Decision._meta.db_table} EXECUTE FUNCTION no_room()
        """
        empty = "DROP FUNCTION no_room CASCADE"
    with connection.cursor() as cursor:
        cursor.execute(fill)
        try:
            bulk = {"requests": [{"attributes": {"note": "x" * 500}}] * 1000}
            replies = (api.send("POST", "algorithm-models/m/score/bulk", bulk)[0] for _ in range(100))
            assert 503 in replies
        finally:
            cursor.execute(empty)
    assert api.error("GET", "/healthz")["code"] == "disk_full"
    monkeypatch.setattr(disk, "_full_until", 0)
    api.ok("GET", "/healthz")


def test_it_is_503_while_postgresql_is_read_only(api):
    if connection.vendor != "postgresql":
        pytest.skip("Only PostgreSQL has this state.")
    connection.cursor().execute("SET TRANSACTION READ ONLY")
    assert api.error("GET", "/healthz")["code"] == "database_read_only"
