import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.feed.readers import Reader, ids
from tests.operations.visitors import Visitor
from tests.servers import Http, Install, eventually

pytestmark = pytest.mark.processes

ODD = 'crème\t"brûlée"\\N\n😀'
FILE = bytes(range(256))
JOB = """INSERT INTO models_app_job
(id, actor, state, handler, arguments, progress, error, attempts, created_at)
VALUES (:job, 'tests', 'draft', '', '{}', 0, '', 0, '2026-01-01 00:00:00')"""
CHUNK = "INSERT INTO models_app_jobchunk (job_id, name, data) VALUES (:job, :name, :data)"


def fill(api):
    deleted = api.create(key="gone")
    api.create({ODD: {}, "b": {"pulls": 10, "totalReward": 1e9 / 3}}, rewardType="continuous")
    # Some misses are overdue, and the others go on waiting, so the counts stand still during the test.
    api.patch(config={"rewardWaitSeconds": 0.1})
    api.score_many(5)
    eventually(lambda: api.get()["modelState"]["totalPulls"] == 15)
    api.patch(config={"rewardWaitSeconds": 3600})
    api.patch(config={"limits": [{"of": "views", "max": 999, "seconds": 3600, "perCustomer": True}]})
    attributes = {"z": 1e23, "a": [None, -0.0, 2**70, ODD]}
    decisions = api.score_many(450, customerId=ODD, attributes=attributes)
    api.respond(decisions[0], "convert", reward=0.1 + 0.2, idempotencyKey="order-1", context={"a": {}})
    api.respond(decisions[1], "click", reward=5e-324, timestamp="2999-01-01T00:00:00.000001+05:30")
    api.post("retractions", offerIds=["b"])
    api.post("snapshots")
    api.create(key="newest")
    api.ok("POST", "algorithm-models/newest/snapshots")
    for key in (deleted["key"], "newest"):
        api.ok("DELETE", f"algorithm-models/{key}")
    return decisions


def everything(api):
    return [api.get(path) for path in ("", "snapshots", "retractions")] + [
        [(row["recommendationId"], row["outcomes"]) for row in api.get("decisions?limit=100")["data"]]
    ]


def row_counts(connection, tables):
    return {table: connection.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}


def refusal(install, url):
    refused = install.run("copy_database", url)
    assert refused.returncode == 1
    (line,) = refused.stderr.splitlines()
    return line


def test_everything_moves_and_the_service_goes_on_from_there(postgres, tmp_path):
    with Install(tmp_path) as install:
        key, server = install.key(), install.serve("--no-worker")
        api, visitor = Http(server.url, key), Visitor()
        decisions, before = fill(api), everything(api)
        reader = Reader(api)
        reader.page()  # it stops inside an entry
        unread = Reader(api, after=reader.cursor).rest()
        visitor.log_in(server.url)
        assert "Stop `kaireon serve`" in refusal(install, postgres)
        server.kill()

        # SQLite takes a name that is too long for PostgreSQL, which fails the copy part of the way in.
        database = tmp_path / "data/kaireon.sqlite3"
        with closing(sqlite3.connect(database)) as source, source:
            for statement in (JOB, CHUNK):
                source.execute(statement, {"job": "a" * 32, "name": "x" * 99, "data": FILE})
        assert "Nothing was copied: value too long" in refusal(install, postgres)
        with closing(sqlite3.connect(database)) as source, source:
            source.execute("UPDATE models_app_jobchunk SET name = 'file'")

        copied = install.run("copy_database", postgres)

        assert copied.returncode == 0, copied.stderr
        assert "new, empty database" in refusal(install, postgres)
        with closing(sqlite3.connect(database)) as source, psycopg.connect(postgres) as target:
            listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            tables = [name for (name,) in source.execute(listed)]
            assert row_counts(target, tables) == row_counts(source, tables)
            assert target.execute("SELECT data FROM models_app_jobchunk").fetchall() == [(FILE,)]

        install.env["KAIREON_DATABASE_URL"] = postgres
        server = install.serve("--no-worker")
        api = Http(server.url, key)
        assert everything(api) == before
        reader.api = api
        assert ids(reader.rest()) == ids(unread)
        assert visitor.send(f"{server.url}/").status == 200
        repeat = api.respond(decisions[0], "convert", reward=0.1 + 0.2, idempotencyKey="order-1")
        assert repeat["status"] == "duplicate"
        assert api.respond(api.score(), reward=2)["status"] == "recorded"
        assert [event["type"] for event in reader.rest()] == ["decision", "outcome"]
        assert int(api.post("snapshots")["id"]) > int(before[1]["data"][0]["id"]) + 1


def test_a_data_folder_without_a_database_is_refused(tmp_path):
    assert "There is no database" in refusal(Install(tmp_path), "postgres:///unused")
