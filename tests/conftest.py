import gc
from contextlib import ExitStack, nullcontext
from unittest import mock

import pytest
from django.db import connection
from django.db.backends.base.creation import BaseDatabaseCreation

from models_app.accounts.keys import create_key
from models_app.core import clock
from models_app.db.setup import migrate
from tests.ready import originals
from tests.recounting import differences
from tests.repeatable import seed_draws, stepped_clock
from tests.support import Api, time_travel


def pytest_configure(config):
    gc.set_threshold(50_000)  # the default spends an eighth of the run going through what was imported
    config.pluginmanager.import_plugin("tests.databases")
    stack = ExitStack()
    stack.enter_context(originals())
    config.add_cleanup(stack.close)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files that start processes go first. They often wait, which would leave cores idle at the end."""
    first = {item.path for item in items if any(map(item.get_closest_marker, ("processes", "browser")))}
    items.sort(key=lambda item: (item.path not in first, str(item.path) if item.path in first else ""))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def quick_creation():
    """Makes the run's database as `serve` makes a new one, without replaying every migration."""
    create = BaseDatabaseCreation.create_test_db

    def create_as_serve_does(creation, *args, **options):
        with mock.patch("django.core.management.call_command"):
            name = create(creation, *args, **options)
        migrate(creation.connection.alias)
        return name

    with mock.patch.object(BaseDatabaseCreation, "create_test_db", create_as_serve_does):
        yield


@pytest.fixture(autouse=True, scope="session")
def quick_flush():
    """Empties the tables after a test that commits. PostgreSQL's TRUNCATE makes a new file for each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "django.db.backends.postgresql.operations.DatabaseOperations.sql_flush",
            lambda ops, style, tables, **_: [f"DELETE FROM {ops.quote_name(table)}" for table in tables],
        )
        yield


@pytest.fixture(autouse=True, scope="module")
def vacuum(django_db_blocker):
    """Rolled-back rows stay in PostgreSQL's tables, and every later test's recount would read past them."""
    yield
    if connection.vendor == "postgresql" and connection.connection and not connection.in_atomic_block:
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_relation_size('models_app_decision')")
            if cursor.fetchone()[0] > 1_000_000:
                cursor.execute("VACUUM")


@pytest.fixture(autouse=True)
def repeatable(request, monkeypatch):
    """A test that shares the time with another process, such as a browser, keeps the machine's clock."""
    seed_draws(monkeypatch, request.node.nodeid)
    is_shared = any(map(request.node.get_closest_marker, ("processes", "browser", "machine_clock")))
    with nullcontext() if is_shared else stepped_clock(monkeypatch):
        yield


@pytest.fixture
def api_as(db):
    """Gives a client with a new key of a role."""
    return lambda role: Api(create_key(name=role, role=role, actor="tests")[1])


@pytest.fixture
def api(api_as, real_time_again):
    """Whatever a test sends, the arms must still agree with the ledger."""
    yield api_as("admin")
    assert differences() == []


@pytest.fixture(autouse=True)
def real_time_again(repeatable):
    with clock.shifted(0), time_travel:
        yield
