"""Score and respond take a small number of statements, whatever the arms and however large the call."""

from contextlib import contextmanager

import pytest
from django.db import connection

SIZES = pytest.mark.parametrize(("arms", "size"), [(2, 1), (200, 1), (10, 300)])


@contextmanager
def statements_at_most(*, postgresql, sqlite):
    """PostgreSQL gets a call's writes as one statement. SQLite, with no round trips, one or two a table."""
    queries = []

    def note(execute, sql, *rest):
        if "SAVEPOINT" not in sql:
            queries.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        yield
    assert 0 < len(queries) <= (sqlite if connection.vendor == "sqlite" else postgresql), queries


@pytest.fixture(autouse=True)
def keys_stay_trusted(monkeypatch):
    monkeypatch.setattr("models_app.api.auth._TRUST_SECONDS", 3600)


@SIZES
def test_score_reads_once_and_writes_once(api, arms, size):
    api.create([str(n) for n in range(arms)])
    path, body = ("score", {"customerId": "c"}) if size == 1 else ("score/bulk", {"requests": [{}] * size})
    roster = arms > 100  # read once in a process, to pack a long eligible set
    with statements_at_most(postgresql=2 + roster, sqlite=8):
        api.post(path, **body)


@SIZES
def test_respond_reads_twice_and_writes_once(api, arms, size):
    api.create([str(n) for n in range(arms)])
    outcomes = [{"recommendationId": d["recommendationId"], "outcome": "click"} for d in api.score_many(size)]
    path, body = ("respond", outcomes[0]) if size == 1 else ("respond/bulk", {"outcomes": outcomes})
    with statements_at_most(postgresql=3, sqlite=10):
        api.ok("POST", path, body)


def test_respond_by_customer_reads_four_times_and_writes_once(api):
    api.create()
    offer = api.score(customerId="c")["offerId"]
    with statements_at_most(postgresql=5, sqlite=11):
        api.respond(customerId="c", offerId=offer, modelKey="m", idempotencyKey="k")
