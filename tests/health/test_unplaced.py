"""Outcomes that are rejected before their model is known."""

import pytest

from models_app.accounts.keys import create_key
from models_app.accounts.rate_limit import RateLimit
from models_app.models import AlgorithmModel, Diagnosis, RefusedOutcome
from tests.health.sending import click_all, findings, receipts, send_all
from tests.logins import logged_in
from tests.refreshing import refresh_health, run_worker
from tests.support import Api, pass_time
from tests.web.pages import link_in, text_of

WRONG_ID = {"recommendationId": "rec-1", "outcome": "click"}
BY_CUSTOMER = {"customerId": "ada", "offerId": "a", "idempotencyKey": "k", "outcome": "click"}
MISTAKES = {
    "a wrong id": WRONG_ID,
    "a wrong modelKey": BY_CUSTOMER | {"modelKey": "typo"},
    "an unknown offer": BY_CUSTOMER | {"offerId": "typo"},
    "no outcome": {"recommendationId": "rec-1"},
    "no object": "click",
}


@pytest.fixture
def two(api):
    """Two models that share an offer and a customer."""
    for key, offers in (("m", "ab"), ("other", "ac")):
        api.create(offers, key)
        api.score(key, customerId="ada")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_it_is_the_rejection_of_the_only_serving_model(api, mistake):
    api.create()
    api.create(key="old")
    api.patch(model="old", status="archived")
    send_all(api, [MISTAKES[mistake]] * 25)
    assert (receipts(api), receipts(api, "old")) == ({"rejected": 25}, {})
    assert list(findings(api)) == ["outcomes_rejected"]


@pytest.mark.parametrize(
    "clue", [{"offerId": "b"}, {"customerId": "bob"}, {"offerId": "a", "customerId": "bob"}]
)
def test_an_offer_or_a_customer_of_one_model_places_it(api, two, clue):
    api.score(customerId="bob")
    api.error("POST", "respond", WRONG_ID | clue)
    assert (receipts(api), receipts(api, "other")) == ({"rejected": 1}, {})


def test_an_id_is_not_meant_for_a_model_that_has_given_none(api):
    api.create()
    api.create(key="unused")
    api.score()
    api.error("POST", "respond", WRONG_ID)
    assert (receipts(api), receipts(api, "unused")) == ({"rejected": 1}, {})


@pytest.mark.parametrize("sent", [*MISTAKES.values(), BY_CUSTOMER], ids=[*MISTAKES, "ambiguous"])
def test_between_models_it_is_a_finding_of_each_until_outcomes_arrive(api, two, sent):
    send_all(api, [sent] * 25)
    assert receipts(api) == {}
    assert list(findings(api)) == list(findings(api, "other")) == ["outcomes_unplaced"]
    click_all(api, api.score_many(10))
    assert list(findings(api)) == []
    pass_time(86_401)
    assert list(findings(api, "other")) == []


def test_a_model_whose_rewards_arrive_is_suspected_only_if_it_shares_the_offer(api, two):
    def meanwhile(sent):
        for _ in range(4):
            click_all(api, api.score_many(5))
            api.error("POST", "respond", sent)
        return list(findings(api))

    assert (meanwhile(WRONG_ID), list(findings(api, "other"))) == ([], ["outcomes_unplaced"])
    assert meanwhile(BY_CUSTOMER) == ["outcomes_unplaced"]


def test_the_pages_show_it_and_the_worker_hears_of_it(api, two):
    run_worker()
    send_all(api, [WRONG_ID] * 25)
    run_worker()
    assert list(Diagnosis.objects.values_list("severity", flat=True)) == ["warning"] * 2
    viewer = logged_in("viewer")
    page = viewer.get("/models/m/")
    assert "No outcome yet" not in text_of(page)
    assert text_of(viewer.get(link_in(page, "See those receipts"))).count("model unknown") == 25
    assert "No decision has" in text_of(viewer.get("/models/m/receipts/", {"q": "rec-1"}))
    api.create(key="later")
    assert "No outcome has been" in text_of(viewer.get("/models/later/receipts/"))


def test_a_limited_keys_mistakes_stay_within_its_models(api, two):
    api.create(key="mine")
    api.score("mine")
    send_all(Api(create_key(name="k", role="client", models=["m*"], actor="tests")[1]), [WRONG_ID] * 25)
    assert [bool(findings(api, key)) for key in ("m", "mine", "other")] == [True, True, False]
    assert "rec-1" not in text_of(logged_in("viewer").get("/models/other/receipts/"))


def test_it_is_kept_without_its_customer_within_a_bound_and_a_retention(api, two, monkeypatch):
    monkeypatch.setitem(RefusedOutcome.KEPT_UNPLACED, "rejected", 5)
    api.patch(config={"attributionSeconds": 60, "retentionSeconds": 60})
    send_all(api, [BY_CUSTOMER] * 25)
    assert list(RefusedOutcome.objects.values_list("customer_id", flat=True)) == [None] * 5
    pass_time(70)
    refresh_health(AlgorithmModel.objects.get(key="m"))
    assert not RefusedOutcome.objects.exists()


def test_made_up_beacons_are_only_sampled_and_trouble_no_model_that_gets_outcomes(api, two, monkeypatch):
    monkeypatch.setattr("models_app.serving.refusals._unplaced_beacons", RateLimit())
    monkeypatch.setattr("models_app.serving.refusals._UNPLACED_BEACONS_A_MINUTE", 4)
    api.respond(api.score("other"))
    for _ in range(8):
        Api().error("POST", "beacon", WRONG_ID)
    assert 4 <= RefusedOutcome.objects.count() < 8
    assert (receipts(api), findings(api)["outcomes_unplaced"]["severity"]) == ({}, "warning")
    assert findings(api, "other") == {}


def test_a_body_that_is_no_json_leaves_a_receipt_too(api):
    api.create()
    assert api.error("POST", "respond", b"outcome=click")["status"] == 400
    assert receipts(api) == {"rejected": 1}
