"""What our two database backends add to Django's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import psycopg
import pytest
from django.db import OperationalError, connection, connections, transaction

from kaireon import environment
from models_app.db.copying import TARGET, _connected
from models_app.db.setup import _try_lock, alone
from models_app.models import SharedSecret
from tests.operations.services import pgbouncer
from tests.servers import PASSWORD, Http, Install, eventually

LIMITS = """
    SELECT current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'),
        current_setting('enable_bitmapscan')
"""
PROMISES = """
    SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation'), 0.1::float8 + 0.2
"""


@pytest.fixture
def sqlite(transactional_db):
    if connection.vendor != "sqlite":
        pytest.skip("This is about SQLite.")


def test_sqlite_flushes_the_drives_cache(sqlite):
    assert connection.cursor().execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_login_and_any_other_write_wait_for_sqlites_turn(sqlite, client, django_user_model, monkeypatch):
    django_user_model.objects.create_user("ann", password=PASSWORD)
    monkeypatch.setattr("kaireon.sqlite.base.BUSY_SECONDS", 0.01)
    secrets = SharedSecret.objects
    with connection._wait_for_turn():
        for write in (lambda: secrets.create(value="a"), lambda: secrets.update(value="b")):
            with pytest.raises(OperationalError, match="locked"):
                write()
        assert not secrets.exists()
        assert client.post("/accounts/login/", {"username": "ann", "password": "wrong"}).status_code == 503
    assert client.post("/accounts/login/", {"username": "ann", "password": PASSWORD}).status_code == 302
    connection._wait_for_turn().close()


@pytest.fixture(params=["direct", "session", "transaction"])
def url(request, postgres):
    if request.param == "direct":
        yield postgres
    else:
        with pgbouncer(postgres, request.param) as pooled:
            yield pooled


@pytest.fixture
def connect(django_db_blocker, tmp_path):
    @contextmanager
    def connected(url):
        with django_db_blocker.unblock(), _connected(environment.database(url, tmp_path)) as cursor:
            yield cursor

    return connected


def one(cursor, query):
    cursor.execute(query)
    return cursor.fetchone()


def test_the_limits_hold_in_and_outside_transactions_and_reach_no_other_client(url, postgres, connect):
    with ExitStack() as stack:
        for other in [stack.enter_context(psycopg.connect(url)) for _ in range(3)]:
            defaults = other.execute(LIMITS).fetchone()  # the pool now has several connections
    with connect(url) as cursor:
        assert connections[TARGET].is_pooled == (url != postgres)
        for _ in range(4):
            assert one(cursor, LIMITS) == ("10s", "2min", "off")
            with transaction.atomic(TARGET):
                assert one(cursor, LIMITS) == ("10s", "2min", "off")
        with connections[TARGET].chunked_cursor() as rows:
            rows.execute("SELECT generate_series(1, 3)")
            assert [rows.fetchmany(2), rows.fetchmany(2)] == [[(1,), (2,)], [(3,)]]
        with psycopg.connect(url, autocommit=True) as other:
            assert {other.execute(LIMITS).fetchone() for _ in range(4)} == {defaults}


def test_options_in_the_url_win_over_the_limits(postgres, connect):
    with connect(f"{postgres}?options=-clock_timeout%3D3s") as cursor:
        assert one(cursor, LIMITS) == ("3s", "2min", "off")


@pytest.mark.parametrize(("inherited", "ours"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_databases_defaults_cannot_weaken_commits_or_isolation(url, postgres, connect, inherited, ours):
    defaults = ("default_transaction_isolation=serializable", "extra_float_digits=0")
    with psycopg.connect(postgres, autocommit=True) as owner:
        for default in (f"synchronous_commit={inherited}", *defaults):
            owner.execute(f"ALTER DATABASE {owner.info.dbname} SET {default}")
    with connect(url) as cursor:
        for _ in range(7):  # psycopg would prepare a statement that it has seen five times
            assert one(cursor, PROMISES) == (ours, "read committed", 0.1 + 0.2)
        with transaction.atomic(TARGET):
            assert one(cursor, PROMISES) == (ours, "read committed", 0.1 + 0.2)
        with psycopg.connect(url) as other:
            assert other.execute(PROMISES).fetchone() == (inherited, "serializable", 0.3)


def test_nor_can_options_in_the_url(postgres, connect):
    options = quote("-csynchronous_commit=off -cdefault_transaction_isolation=serializable")
    with connect(f"{postgres}?options={options}") as cursor:
        assert one(cursor, PROMISES)[:2] == ("on", "read committed")


def test_the_set_up_lock_keeps_others_out_and_lets_an_index_be_built(url, connect):
    entered = threading.Event()

    def enter():
        with alone(TARGET):
            entered.set()

    with connect(url) as cursor, ThreadPoolExecutor() as pool:
        with alone(TARGET):
            waiting = pool.submit(enter)
            other = connections[TARGET].copy()
            assert not any(_try_lock(other) for _ in range(6))
            other.close()
            cursor.execute("CREATE TABLE t (n int)")
            cursor.execute("CREATE INDEX CONCURRENTLY ON t (n)")
            assert not entered.is_set()
        waiting.result(30)


@pytest.mark.processes
@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_the_service_migrates_and_counts_exactly_behind_pgbouncer(postgres, tmp_path, mode):
    with pgbouncer(postgres, mode) as url, Install(tmp_path, DATABASE_URL=url, SNAPSHOT_SECONDS=1) as install:
        server = install.serve(wait=False)
        key = install.key()
        api = Http(server.ready().url, key)
        api.create("a", rewardWaitSeconds=0.5)
        with ThreadPoolExecutor(8) as pool:
            decisions = list(pool.map(lambda n: api.score(customerId=f"50% 'off' {n}"), range(60)))
            assert {receipt["status"] for receipt in pool.map(api.respond, decisions[:40])} == {"recorded"}
        api.score_many(40)  # enough for the form that long columns take without a pooler
        eventually(lambda: api.counts() == {"a": (100, 40)})
        eventually(lambda: api.get("timeseries")["data"])
        assert '"level"' not in server.output
