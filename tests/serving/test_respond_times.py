"""What an outcome's timestamp decides: whether it counts, and which of a customer's decisions it joins."""

from datetime import timedelta

import pytest

from models_app.core import clock
from models_app.ledger import queries

HOUR, DAY = 3600, 86_400


def ago(seconds):
    return clock.iso(clock.utcnow() - timedelta(seconds=seconds))


def scored(api, seconds_ago, offer, **body):
    with clock.shifted(-seconds_ago):
        return api.score(offerIds=[offer], **body)["recommendationId"]


def by_customer(key, seconds_ago, outcome="convert", **body):
    named = {"customerId": "c", "modelKey": "m", "idempotencyKey": key}
    return {**named, "outcome": outcome, "timestamp": ago(seconds_ago), **body}


@pytest.fixture(params=["one by one", "in bulk"])
def send(request, api):
    api.create()
    if request.param == "in bulk":
        return lambda *outcomes: api.ok("POST", "respond/bulk", {"outcomes": outcomes})["results"]
    return lambda *outcomes: [api.ok("POST", "respond", outcome) for outcome in outcomes]


@pytest.mark.parametrize(
    ("seconds_ago", "reason"), [(30 * DAY, "early"), (310, "early"), (290, None), (-14 * DAY, None)]
)
def test_an_outcome_cannot_precede_its_decision_and_one_in_the_future_happened_now(api, seconds_ago, reason):
    api.create("a")
    assert api.respond(api.score(), timestamp=ago(seconds_ago))["reason"] == reason
    assert api.counts() == {"a": (0, 0) if reason else (1, 1)}


def test_by_customer_it_joins_the_newest_decision_made_by_then(api, send):
    a, b, again = (
        scored(api, n * HOUR, offer, customerId="c") for n, offer in zip((5, 3, 1), "aba", strict=True)
    )
    receipts = send(*(by_customer(n, hours * HOUR) for n, hours in enumerate([4, 2, 0, -9, 5.01, 6])))
    assert [receipt["recommendationId"] for receipt in receipts] == [a, b, again, again, a, a]
    assert [receipt["reason"] for receipt in receipts] == [None] * 5 + ["early"]


def test_each_dated_impression_takes_its_own_decision(api, send):
    ids = [scored(api, hours * HOUR, "a", customerId="c") for hours in range(1, 21)]
    receipts = send(*(by_customer(n, (5.5 - n % 3) * HOUR, "impression") for n in range(12)))
    assert sorted((receipt["recommendationId"] for receipt in receipts), reverse=True) == ids[3:15]


def test_a_time_in_whole_seconds_covers_its_second(api):
    api.create()
    scored(api, HOUR, "a", customerId="c")
    newest = scored(api, 0, "b", customerId="c")
    second = api.get("decisions")["data"][0]["decidedAt"][:19] + "Z"
    assert api.ok("POST", "respond", by_customer(1, 0, timestamp=second))["recommendationId"] == newest


def test_it_claims_an_anonymous_decision_made_by_then(api, send):
    first, second, _ = (scored(api, hours * HOUR, "a") for hours in (5, 4, 1))
    receipts = send(*(by_customer(n, 3 * HOUR + n, customerId=n, offerId="a") for n in range(3)))
    assert [receipt["recommendationId"] for receipt in receipts[:2]] == [second, first]
    assert (receipts[2]["matchedBy"], api.counts()["a"]) == ("new", (4, 3))


def test_a_client_that_never_scores_can_report_its_past(api, send):
    story = [(4, "impression"), (3, "click"), (2, "impression"), (1, "click")]
    send(*(by_customer(days, days * DAY, name, offerId="a") for days, name in story))
    assert api.counts()["a"] == (2, 2)


def test_only_a_customers_latest_decisions_are_searched(api, monkeypatch):
    monkeypatch.setattr(queries, "CUSTOMER_WINDOW", 3)
    api.create()
    old = scored(api, HOUR, "a", customerId="c")
    api.score_many(3, customerId="c", offerIds=["b"])
    assert api.ok("POST", "respond", by_customer(1, 60, offerId="a"))["recommendationId"] == old
    assert api.respond(customerId="c", offerId="a", idempotencyKey=2)["matchedBy"] == "new"
