"""Calls from real threads, each with a database connection of its own."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from models_app.catalog.locks import lock_models
from models_app.ledger.wait_counts import fold_overdue
from models_app.models import Alert, AlgorithmModel, AuditEntry, Decision, Diagnosis, Level, Outcome, Period
from tests.recounting import differences
from tests.refreshing import refresh_health, run_worker
from tests.servers import eventually
from tests.support import Api, pass_time, wait_out_silence

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.slow]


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


@transaction.atomic
def fold():
    (model_id,) = lock_models(ids=list(AlgorithmModel.objects.values_list("id", flat=True)))
    fold_overdue(model_id)


def test_clicks_that_race_the_folding_of_their_silence_add_no_pull(api, at_once):
    api.create("a", rewardWaitSeconds=0)
    decisions = api.score_many(600)

    def work(api, number):
        if number < 2:
            return [fold() for _ in range(20)]
        return [api.respond(decision) for decision in decisions[number::30]]

    at_once(8, work)
    assert api.counts() == {"a": (600, 120)}


@pytest.mark.parametrize("folder", ["the worker", "score"])
@pytest.mark.parametrize("repair", ["retraction", "reset"])
def test_folding_scores_clicks_and_a_repair_at_once_lose_and_repeat_no_pull(
    api, at_once, monkeypatch, repair, folder
):
    monkeypatch.setattr("models_app.repairs.runner.BATCH", 25)
    if folder == "score":
        monkeypatch.setattr("models_app.serving.score.FOLD_BY_SCORE_AFTER", 0)
    api.create(rewardWaitSeconds=0.05, epsilon=1, decayRate=0)
    served, clicked, visits, finished = [], [], Counter(), set()

    def visit(api):
        decisions = api.score_many(6)
        served.extend(decisions)
        clicked.append(decisions[0])
        api.respond(decisions[0])

    def repair_and_undo(api):
        if repair == "retraction":
            retraction = api.post("retractions", offerIds=["a"])
            api.ok("DELETE", f"algorithm-models/m/retractions/{retraction['id']}")
        else:
            api.post("reset-learning")
            # An undo cannot find a score that began before the reset and has still not committed.
            begun = visits.copy()
            eventually(lambda: all(visits[each] > begun[each] or each in finished for each in range(4)))
            api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")

    def work(api, number):
        if number < 4:
            try:
                for _ in range(12):
                    visit(api)
                    visits[number] += 1
            finally:
                finished.add(number)
        while number >= 4 and len(finished) < 4:
            [lambda: repair_and_undo(api), fold, run_worker][number - 4]()
            time.sleep(0.01)

    at_once(7 if folder == "the worker" else 5, work)
    pass_time(1)
    pulls, clicks = (Counter(each["offerId"] for each in part) for part in (served, clicked))
    assert api.counts() == {offer: (pulls[offer], clicks[offer]) for offer in "ab"}
    assert not Diagnosis.objects.exclude(errors={}).exists()


def test_pruning_under_traffic_sums_each_decision_once(api, at_once):
    api.create("a", rewardWaitSeconds=0, attributionSeconds=1, retentionSeconds=1)
    clicks, turns = [], 12

    def work(api, number):
        for _ in range(turns):
            if number == 0:
                run_worker()
            else:
                click = {"recommendationId": api.score_many(5)[0]["recommendationId"], "outcome": "click"}
                clicks.append(api.send("POST", "respond", click)[1].get("status"))
            time.sleep(0.02)

    for _ in range(3):
        at_once(4, work)
        pass_time(25)
    refresh_health(AlgorithmModel.objects.get())
    whole, expected = Period.objects.get(level=Level.EVERYTHING), (5 * len(clicks), clicks.count("recorded"))
    assert (api.counts()["a"], (whole.pulls, whole.reward)) == (expected, expected)
    assert Decision.objects.count() == 0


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
    at_once(8, lambda api, number: api.post("finish") if number % 2 else run_worker())
    assert AuditEntry.objects.filter(action="finish").count() == 1
    assert [alert.payload["event"] for alert in Alert.objects.order_by("id")] == ["winner", "finished"]
