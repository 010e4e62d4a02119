"""Outcomes that name a customer and an offer."""

from uuid import uuid4

import pytest

from models_app.core import clock
from models_app.models import Decision
from tests.support import pass_time, wait_out_silence


def by_customer(outcome="click", **fields):
    return {"customerId": "x", "offerId": "a", "idempotencyKey": uuid4().hex, "outcome": outcome, **fields}


def match(api, outcome="click", **fields):
    receipt = api.ok("POST", "respond", by_customer(outcome, **fields))
    return receipt["matchedBy"], receipt["recommendationId"]


def scored(api, offer="a", **fields):
    return api.score(offerIds=[offer], **fields)["recommendationId"]


@pytest.mark.parametrize("customer", ["x", None])
def test_one_score_and_five_clicks_with_their_own_keys_are_one_pull(api, customer):
    api.create("a")
    decision = scored(api, customerId=customer)
    assert {match(api)[1] for _ in range(5)} == {decision}
    assert api.counts() == {"a": (1, 1)}


def test_the_customers_newest_decision_for_the_offer_comes_first(api):
    api.create()
    _, newest, other_offer = (scored(api, offer, customerId="x") for offer in "aab")
    scored(api), scored(api, customerId="y")
    assert match(api) == ("customer", newest)
    assert match(api, offerId=None, modelKey="m") == ("customer", other_offer)


def test_a_customers_old_decision_makes_the_outcome_late_and_opens_no_other(api):
    api.create("a", attributionSeconds=60)
    scored(api, customerId="x")
    with clock.shifted(3600):
        scored(api)
        receipt = api.ok("POST", "respond", by_customer())
    assert (receipt["matchedBy"], receipt["reason"]) == ("customer", "late")


def test_an_impression_passes_over_a_decision_that_has_one(api):
    api.create("a")
    anonymous, older, newer = scored(api), scored(api, customerId="x"), scored(api, customerId="x")
    found = [match(api, "impression") for _ in range(4)]
    assert found[:3] == [("customer", newer), ("customer", older), ("anonymous", anonymous)]
    assert found[3][0] == "new"


def test_an_anonymous_decision_is_taken_once_newest_first(api):
    api.create()
    older, newer, answered = scored(api), scored(api), api.score(offerIds=["a"])
    scored(api, "b")
    api.respond(answered, "impression")
    wait_out_silence()
    assert match(api) == ("anonymous", newer)
    assert match(api, "convert") == ("customer", newer)
    assert match(api, customerId="y") == ("anonymous", older)
    assert match(api, customerId="z")[0] == "new"
    assert api.counts()["a"] == (4, 3)


def test_an_anonymous_decision_outside_the_window_is_left_alone(api):
    api.create("a", attributionSeconds=60)
    scored(api)
    with clock.shifted(61):
        assert match(api)[0] == "new"


def test_a_client_that_never_scores_gets_a_pull_for_each_outcome(api):
    api.create("a")
    assert [match(api, name)[0] for name in ("click", "click", "dismiss", "deferred")] == ["new"] * 4
    wait_out_silence()
    assert api.counts() == {"a": (3, 2)}
    assert {decision["propensity"] for decision in api.get("decisions")["data"]} == {None}


def test_a_decision_that_an_impression_opened_can_be_joined_and_waits_like_any_other(api):
    api.create("a")
    _, opened = match(api, "impression")
    match(api, "impression", customerId="y")
    assert match(api) == ("customer", opened)
    wait_out_silence()
    assert api.counts() == {"a": (2, 1)}


def test_a_retry_is_a_duplicate_even_after_a_newer_decision(api):
    api.create("a")
    body = by_customer(idempotencyKey=None, customerId=7)
    first = api.ok("POST", "respond", body, {"Idempotency-Key": "k"})
    scored(api, customerId="7")
    again = api.ok("POST", "respond", {**body, "customerId": "7", "idempotencyKey": "k"})
    assert again == {**first, "status": "duplicate"}
    assert api.counts() == {"a": (1, 1)}


@pytest.mark.parametrize("change", [{"customerId": "y"}, {"offerId": "b"}])
def test_a_key_used_for_another_customer_or_offer_is_a_conflict(api, change):
    api.create()
    match(api, idempotencyKey="k")
    assert api.error("POST", "respond", by_customer(idempotencyKey="k", **change))["code"] == "conflict"


@pytest.mark.parametrize("field", ["customerId", "offerId", "idempotencyKey", "outcome"])
def test_a_missing_field_is_named(api, field):
    api.create()
    error = api.error("POST", "respond", by_customer(**{field: None}))
    assert error["status"] == 400
    assert field in error["message"]


def test_an_offer_in_two_models_needs_the_model_key(api):
    api.create()
    other = api.create("a", key="other")
    error = api.error("POST", "respond", by_customer())
    assert (error["status"], error["code"]) == (409, "ambiguous_model")
    assert api.ok("POST", "respond", by_customer(offerId="b"))["modelKey"] == "m"
    assert api.ok("POST", "respond", by_customer(modelKey=other["id"]))["modelKey"] == "other"
    api.patch(model="other", status="archived")
    assert api.ok("POST", "respond", by_customer())["modelKey"] == "m"


def test_an_unknown_offer_or_model_says_which_and_shows_in_health(api):
    api.create(autoAddArms=True)
    for fields, code in [
        ({"offerId": "typo"}, "unknown_offer"),
        ({"offerId": "typo", "modelKey": "m"}, "unknown_offer"),
        ({"modelKey": "typo"}, "unknown_model"),
    ]:
        error = api.error("POST", "respond", by_customer(**fields))
        assert (error["status"], error["code"]) == (404, code)
        assert "typo" in error["message"]
    assert api.get("health")["outcomes"]["rejected"] == 3


@pytest.mark.parametrize("fields", [{"outcome": "refund", "reward": 5}, {"offerId": None, "modelKey": "m"}])
def test_a_refund_or_an_outcome_without_an_offer_never_takes_or_opens_a_decision(api, fields):
    api.create(rewardType="continuous")
    scored(api)
    error = api.error("POST", "respond", by_customer(**fields))
    assert (error["status"], error["code"]) == (404, "unknown_recommendation")
    assert list(Decision.objects.values_list("customer_id", flat=True)) == [None]


def test_a_refund_finds_the_purchase_of_a_client_that_never_scores(api):
    api.create("a", rewardType="continuous")
    _, purchase = match(api, "convert", conversionValue=50)
    assert match(api, "refund", conversionValue=20) == ("customer", purchase)
    assert api.counts() == {"a": (1, 30)}


def test_only_an_active_model_learns_from_a_decision_that_an_outcome_opens(api):
    api.create("a")
    api.patch(status="paused")
    assert api.ok("POST", "respond", by_customer())["reason"] == "paused"
    for status in ("draft", "archived"):
        api.patch(status=status)
        assert api.error("POST", "respond", by_customer())["status"] == 409
    assert api.counts() == {"a": (0, 0)}


def test_a_finished_model_keeps_its_successor_from_taking_its_clicks(api):
    api.create("a", key="old"), api.create("a")
    api.post("finish", "old", offerId="a")
    api.score("old", customerId="x")
    assert api.error("POST", "respond", by_customer())["code"] == "ambiguous_model"
    assert api.counts() == {"a": (0, 0)}


@pytest.mark.parametrize("status", ["archived", "draft"])
def test_a_closed_model_does_so_for_the_customers_that_it_still_awaits(api, status):
    api.create("a", key="old", attributionSeconds=3600), api.create("a")
    for customer in "xyz":
        api.score("old", customerId=customer)
    api.patch(model="old", status=status)
    assert api.error("POST", "respond", by_customer())["code"] == "ambiguous_model"
    api.score(customerId="y")
    assert api.ok("POST", "respond", by_customer(customerId="y", idempotencyKey="y"))["modelKey"] == "m"
    pass_time(3601)
    assert api.ok("POST", "respond", by_customer(customerId="z", idempotencyKey="z"))["modelKey"] == "m"


@pytest.mark.parametrize(
    "placeholder", ["undefined", "null", "None", "NaN", "[object Object]", " null ", " ", "<nil>"]
)
def test_a_placeholder_for_an_id_is_an_anonymous_visit(api, placeholder):
    api.create("a", stickySeconds=600)
    first, *_ = api.score_many(5, customerId=placeholder)
    assert api.respond(first, customerId=placeholder)["status"] == "recorded"
    assert match(api, customerId=placeholder)[0] == "anonymous"
    without_offer = by_customer(customerId=placeholder, offerId=None, modelKey="m")
    assert "no customer's id" in api.error("POST", "respond", without_offer)["message"]
    wait_out_silence()
    assert api.counts() == {"a": (5, 2)}
    assert set(Decision.objects.values_list("customer_id", flat=True)) == {None}
