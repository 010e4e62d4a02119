"""Calls from real threads, each with a database connection of its own."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from models_app.models import Alert, AuditEntry, Decision, Outcome
from tests.recounting import differences
from tests.support import Api, wait_out_silence

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def at_once(api):
    """Runs `work(api, number)` in that many threads, released together, and gives their results."""

    def run(threads, work):
        gate = threading.Barrier(threads)

        def one(number):
            try:
                connection.ensure_connection()
                gate.wait(60)
                return work(Api(api.key), number)
            finally:
                connection.close()

        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(one, range(threads)))

    yield run
    assert differences() == []


@pytest.mark.parametrize("named_by", ["recommendation", "customer"])
def test_the_same_click_20_times_at_once_is_one_pull(api, at_once, named_by):
    api.create("a")
    click = {"customerId": "x", "offerId": "a", "idempotencyKey": "k"}
    if named_by == "recommendation":
        click = {"recommendationId": api.score()["recommendationId"]}
    receipts = at_once(20, lambda api, _: api.respond(**click))
    assert Counter(receipt["status"] for receipt in receipts) == {"recorded": 1, "duplicate": 19}
    assert len({receipt["interactionId"] for receipt in receipts}) == 1
    assert api.counts() == {"a": (1, 1)}


def test_200_outcomes_from_20_threads_are_exactly_200(api, at_once):
    api.create("a")
    decisions = api.score_many(200)
    at_once(20, lambda api, number: [api.respond(decision) for decision in decisions[number::20]])
    assert api.counts() == {"a": (200, 200)}


def test_no_anonymous_decision_is_taken_twice(api, at_once):
    api.create("a")
    api.score_many(8)
    receipts = at_once(12, lambda api, n: api.respond(customerId=n, offerId="a", idempotencyKey=n))
    assert Counter(receipt["matchedBy"] for receipt in receipts) == {"anonymous": 8, "new": 4}
    assert api.counts() == {"a": (12, 12)}


def test_amounts_for_one_decision_all_add_up(api, at_once):
    api.create("a", rewardType="continuous")
    decision = api.score()
    at_once(12, lambda api, number: api.respond(decision, reward=number, idempotencyKey=number))
    assert api.counts() == {"a": (1, 66)}


@pytest.mark.parametrize("body", [{"customerId": "x"}, {"idempotencyKey": "k"}])
def test_a_sticky_customer_or_a_retried_score_is_decided_once(api, at_once, body):
    api.create(stickySeconds=60)
    decisions = at_once(10, lambda api, _: api.score(**body))
    assert {decision["recommendationId"] for decision in decisions} == {Decision.objects.get().id.hex}


def test_arms_added_in_opposite_orders_are_each_added_once(api, at_once):
    api.create("")
    at_once(10, lambda api, number: api.score(offerIds=list("abcdef"[:: 1 if number % 2 else -1])))
    assert sorted(api.counts()) == list("abcdef")


def test_a_model_key_is_taken_once(at_once):
    statuses = at_once(6, lambda api, _: api.send("POST", "algorithm-models", {"key": "m"})[0])
    assert sorted(statuses) == [201] + [409] * 5


def test_clicks_that_race_the_sweep_of_their_silence_add_no_pull(api, at_once):
    api.create("a", rewardWaitSeconds=0)
    decisions = api.score_many(600)

    def work(api, number):
        if number < 2:
            return count_silence(seconds=60)
        return [api.respond(decision) for decision in decisions[number::30]]

    at_once(8, work)
    assert api.counts() == {"a": (600, 120)}


def test_repairs_and_edits_under_traffic_lose_no_outcome(api, at_once):
    api.create(rewardType="continuous")
    api.score_many(300, customerId="bot", offerIds=["a"])
    wait_out_silence()

    def work(api, number):
        for turn in range(4):
            if number < 2:
                retraction = api.post("retractions", offerIds=["a"])
                api.ok("DELETE", f"algorithm-models/m/retractions/{retraction['id']}")
            elif number == 2:
                api.ok("PUT", "algorithm-models/m", {**api.get(), "name": str(turn)})
                api.post("arms", offerId=turn)
                api.patch("arms/a", label=str(turn))
                api.post("reset-offer", offerId="b")
                api.ok("POST", "customers/erase", {"customerIds": ["bot", "x"]})
            else:
                for _ in range(5):
                    api.respond(api.score(customerId="x", offerIds=["a"]), reward=0.1)

    at_once(6, work)
    assert api.counts()["a"] == (360, pytest.approx(6))
    assert Outcome.objects.count() == 60


def test_a_model_is_never_deleted_from_under_its_first_decision(api, at_once):
    for round_ in range(5):
        path = f"algorithm-models/{api.create(key=f'm{round_}')['id']}"
        calls = [("DELETE", path), *[("POST", f"{path}/score")] * 3]
        deleted, *scored = at_once(4, lambda api, number, calls=calls: api.send(*calls[number])[0])
        assert (deleted, set(scored)) in [(204, {404}), (409, {200})]


def test_people_and_workers_who_finish_at_once_make_one_finish_and_one_message(api, at_once, settings):
    settings.ALERT_WEBHOOK_URL = "https://hooks.example.com/"  # messages are queued, and nothing sends them
    arms = {"a": {"pulls": 2000, "totalReward": 60}, "b": {"pulls": 2000, "totalReward": 200}}
    api.create(arms, finishWhen={"at": "2020-01-01T00:00:00Z"})
    at_once(8, lambda api, number: api.post("finish") if number % 2 else finish_models())
    assert AuditEntry.objects.filter(action="finish").count() == 1
    assert [alert.payload["event"] for alert in Alert.objects.order_by("id")] == ["winner", "finished"]
