"""Which decision a refund belongs to, and what it takes back. Also which outcomes earn their amounts."""

from uuid import uuid4

import pytest

from models_app.models import AlgorithmModel
from tests.refreshing import refresh_health
from tests.support import pass_time


@pytest.fixture(autouse=True)
def shop(api):
    arms = {"arms": {"a": {}, "b": {}}}
    body = {"key": "m", "goal": "revenue", "config": {"rewardWaitSeconds": None}, "modelState": arms}
    api.ok("POST", "algorithm-models", body)


def sees(api, offer):
    return api.score(customerId="x", offerIds=[offer])


def outcome(name, value=None, **fields):
    named = {"modelKey": "m", "customerId": "x", "idempotencyKey": uuid4().hex}
    return {**named, "outcome": name, "conversionValue": value, **fields}


def send(api, name, value=None, **fields):
    return api.ok("POST", "respond", outcome(name, value, **fields))


def rewards(api):
    return {offer: reward for offer, (_, reward) in api.counts().items()}


@pytest.mark.parametrize("purchase", [{"value": 100}, {"reward": 100}])
def test_a_refund_goes_to_the_purchase_and_not_to_what_the_customer_saw_since(api, purchase):
    sees(api, "a"), send(api, "purchase", **purchase)
    sees(api, "b"), send(api, "click", 100)
    assert send(api, "refund", 100)["offerId"] == "a"
    assert rewards(api) == {"a": 0, "b": 0}
    assert "with an amount" in api.error("POST", "respond", outcome("refund", 1))["message"]


def test_it_takes_the_newest_purchase_that_has_the_amount_left(api):
    sees(api, "a"), send(api, "purchase", 100)
    sees(api, "b"), send(api, "purchase", 19.99)
    assert [send(api, "refund", each)["offerId"] for each in (50, 10, 9.99, 5)] == list("abba")
    assert rewards(api) == pytest.approx({"a": 45, "b": 0})


def test_it_takes_the_same_share_of_the_reward_as_of_the_amount(api):
    decision = sees(api, "a")
    send(api, "purchase", 80, reward=16)
    assert api.respond(decision, "refund", conversionValue=20)["reward"] == 12
    assert send(api, "refund", 20, reward=2)["reward"] == 10
    assert send(api, "refund", 40)["reward"] == 0
    send(api, "purchase", 100)
    assert send(api, "refund", 30)["reward"] == 70


def test_refunds_in_parts_leave_exactly_nothing(api):
    sees(api, "a"), send(api, "purchase", 0.3), send(api, "refund", 0.1)
    assert send(api, "refund", 0.2)["reward"] == 0


def test_a_bulk_call_sees_its_own_purchases_and_refunds(api):
    sees(api, "a"), sees(api, "b")
    outcomes = [outcome("purchase", 80, reward=16, offerId="a"), *(outcome("refund", 40) for _ in range(3))]
    results = api.ok("POST", "respond/bulk", {"outcomes": outcomes})["results"]
    assert [each and each["reward"] for each in results] == [16, 8, 0, None]


def test_the_refund_of_a_purchase_that_came_too_late_takes_nothing(api):
    sees(api, "a"), send(api, "purchase", 10)
    pass_time(8 * 86_400)
    assert send(api, "purchase", 50)["reason"] == "late"
    send(api, "refund", 60)
    assert rewards(api) == {"a": 0, "b": 0}


@pytest.mark.parametrize("name", ["click", "accept", "requested_info", "impression", "dismiss"])
def test_a_price_on_an_outcome_that_is_no_sale_earns_nothing(api, name):
    sees(api, "a"), send(api, name, 999), send(api, "purchase", 80, reward=16)
    assert rewards(api)["a"] == 16
    assert send(api, "refund", 80)["reward"] == 0


def test_without_that_goal_a_click_earns_its_amount(api):
    api.create(key="ads", rewardType="continuous")
    assert api.respond(api.score("ads"), conversionValue=0.4)["reward"] == 0.4


def test_a_small_reward_for_a_click_does_not_take_a_refund(api):
    api.respond(sees(api, "b"), "click", reward=0.1)
    assert api.error("POST", "respond", outcome("refund", 100))["status"] == 404
    assert rewards(api) == {"a": 0, "b": 0.1}


def test_the_refund_of_a_pruned_purchase_does_not_go_to_a_smaller_one(api):
    api.patch(config={"attributionSeconds": 3600, "retentionSeconds": 3600})
    sees(api, "a")
    send(api, "purchase", 100)
    pass_time(3 * 3600)
    for _ in range(2):
        refresh_health(AlgorithmModel.objects.get())
    sees(api, "b")
    send(api, "purchase", 5)
    assert "has been pruned" in api.error("POST", "respond", outcome("refund", 100))["message"]
    assert rewards(api) == {"a": 100, "b": 5}


@pytest.mark.parametrize(
    ("refunds", "left"), [([100], 50), ([70], 50), ([50], 0), ([20], 30), ([150], 0), ([100, 50], 0)]
)
def test_a_late_purchase_beside_one_that_counted_has_nothing_to_take_back(api, refunds, left):
    api.patch(config={"attributionSeconds": 3600})
    decision = sees(api, "a")
    send(api, "purchase", 50)
    pass_time(7200)
    assert api.respond(decision, "purchase", conversionValue=100, idempotencyKey="late")["reason"] == "late"
    for amount in refunds:
        send(api, "refund", amount)
    assert rewards(api)["a"] == left


def test_an_amount_that_only_a_metric_knows_is_no_sale(api):
    api.patch(config={"metrics": {"add_to_cart": {}}})
    sees(api, "a"), send(api, "add_to_cart", 300), send(api, "purchase", 100, reward=20)
    sees(api, "b"), send(api, "add_to_cart", 50)
    assert send(api, "refund", 50)["offerId"] == "a"
    assert rewards(api) == {"a": 10, "b": 0}


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize(
    ("history", "refunds", "offers"),
    [
        ([("convert", None), ("click", 50)], [50, None], "aa"),
        ([("purchase", 80), ("cart", 80)], [None], "a"),
        ([("convert", 80), ("convert", 20)], [50, 20, 30], "aba"),
        ([("convert", None), ("convert", None)], [None, 5], "ba"),
        ([("cart", None), ("click", None)], [5], "a"),
        ([("click", None), ("dismiss", None)], [None], "a"),
        ([("dismiss", 9), ("impression", None)], [9], [None]),
    ],
)
def test_a_binary_models_refund_finds_the_purchase(api, history, refunds, offers, in_bulk):
    api.create(key="binary", metrics={"cart": {}, "purchase": {}})
    for offer in "ab":
        api.score("binary", customerId="x", offerIds=[offer])
    sent = [
        outcome(*each, modelKey="binary", offerId=offer) for each, offer in zip(history, "ab", strict=True)
    ]
    sent += [outcome("refund", value, modelKey="binary") for value in refunds]
    calls = [sent] if in_bulk else [[each] for each in sent]
    receipts = [
        r for call in calls for r in api.send("POST", "respond/bulk", {"outcomes": call})[1]["results"]
    ]
    assert [each and each["offerId"] for each in receipts[2:]] == list(offers)
    assert [reward for _, reward in api.counts("binary").values()] == [
        each["reward"] for each in receipts[:2]
    ]
