"""Two web processes on PostgreSQL, where an earlier entry can be committed after a later one."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from models_app.feed.head import WAIT_SECONDS
from tests.feed.readers import Reader, ids, scored
from tests.operations.services import pgbouncer
from tests.servers import POSTGRES_URL, Http, Install, eventually, new_database

pytestmark = [pytest.mark.processes, pytest.mark.skipif(not POSTGRES_URL, reason="SQLite has one writer.")]

# Holds up one model's transactions after they have drawn an entry's id, for as long as a test has the lock.
# It lifts score's own lock timeout, which would roll them back on a slow machine.
GATE = """
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared(NEW.model_id); RETURN NULL; END';
CREATE TRIGGER gate AFTER INSERT ON models_app_feedentry FOR EACH ROW EXECUTE FUNCTION gate()"""
WAITING = """SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A connection, and two web processes. The second is behind PgBouncer."""
    folder = tmp_path_factory.mktemp("feed")
    with (
        new_database() as url,
        pgbouncer(url, "transaction") as pooled,
        Install(folder / "a", DATABASE_URL=url) as first,
        Install(folder / "b", DATABASE_URL=pooled) as second,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        servers = [install.serve("--no-worker", wait=False) for install in (first, second)]
        key = first.key()
        apis = [Http(server.ready().url, key) for server in servers]
        connection.execute(GATE)
        for model in ("slow", "m"):
            apis[0].create(key=model)
        yield connection, apis


@contextmanager
def commit_held(connection, api):
    """Gives the future ids of two decisions whose transaction stays open."""
    with ThreadPoolExecutor(1) as pool:
        connection.execute("SELECT pg_advisory_lock(id) FROM models_app_algorithmmodel WHERE key = 'slow'")
        try:
            future = pool.submit(scored, api, 2, "slow")
            eventually(lambda: connection.execute(WAITING).fetchone())
            yield future
        finally:
            connection.execute("SELECT pg_advisory_unlock_all()")


@pytest.mark.parametrize("writer", [0, 1])
def test_an_earlier_entry_that_is_committed_later_is_not_skipped(service, writer):
    connection, apis = service
    other = apis[1 - writer]
    reader = Reader(other)
    reader.rest()
    before = scored(other, 1)
    with commit_held(connection, apis[writer]) as slow:
        after = scored(other, 1)
        assert ids(reader.rest()) == before
    assert slow.result() + after == ids(reader.rest())


def test_a_call_waits_for_a_commit_under_way_and_passes_one_that_is_rolled_back(service):
    connection, apis = service
    reader = Reader(apis[1])
    reader.rest()
    with ThreadPoolExecutor(1) as pool, connection.transaction():  # rolled back before the pool is awaited
        connection.execute("INSERT INTO models_app_feedentry (model_id, kind, at, ids) VALUES (0, 0, 0, '')")
        made = scored(apis[0], 1)
        page = pool.submit(reader.page)
        time.sleep(WAIT_SECONDS / 5)
        raise psycopg.Rollback
    assert ids(page.result() + reader.rest()) == made


def test_a_reader_under_traffic_gets_each_event_once(service):
    _, apis = service
    reader = Reader(apis[0], limit=37)
    reader.rest()

    def visit(number):
        api = apis[number % 2]
        decisions = api.score_many(1 + number % 7, ("m", "slow")[number // 2 % 2])
        return [each["recommendationId"] for each in decisions] + [api.respond(decisions[0])["interactionId"]]

    with ThreadPoolExecutor(8) as pool:
        visits, events = [pool.submit(visit, number) for number in range(200)], []
        while not all(each.done() for each in visits):
            reader.api = apis[len(events) % 2]
            events += reader.page()
    assert sorted(ids(events + reader.rest())) == sorted(id_ for each in visits for id_ in each.result())
