"""Marks `database` each test that may use the run's database. CI runs only those again on PostgreSQL.

The others are watched, so that none can come to depend on the database and still be left out.
"""

import os

import pytest
from django.test import SimpleTestCase

from tests.servers import run_databases

#: Without the first, pytest-django refuses every query.
_FIXTURES = {"django_db_setup", "live_server", "postgres_server"}
#: A module with one of these may ask which database it has, without a query.
_IMPORTS = {"connection", "connections", "POSTGRES_URL"}
_CLOSED_BEFORE = pytest.StashKey[int]()


def _may_use_it(item):
    if not isinstance(item, pytest.Function):
        return False
    return bool(
        _FIXTURES & set(item.fixturenames)
        or _IMPORTS & set(vars(item.module))
        or item.get_closest_marker("django_db")
        or (item.cls and issubclass(item.cls, SimpleTestCase))
        or (item.get_closest_marker("processes") and not item.get_closest_marker("always_sqlite"))
    )


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in filter(_may_use_it, items):
        item.add_marker("database")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[_CLOSED_BEFORE] = run_databases["closed"]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "teardown" or report.failed or item.get_closest_marker("database"):
        return report
    # Unlike the item, the request also lists the fixtures that were asked for while the test ran.
    if _FIXTURES & set(item._request.fixturenames) or run_databases["opened"] > item.stash[_CLOSED_BEFORE]:
        report.outcome, report.longrepr = "failed", "It uses the run's database, so mark it `database`."
    elif report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", "It is skipped, and only `database` tests run again."
    return report
