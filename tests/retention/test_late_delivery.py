"""Outcomes that happened in time, and are delivered after their decisions were pruned."""

import pytest

from models_app.core import clock
from tests.health.sending import click_all, findings, receipts
from tests.retention.conftest import RETAINED


@pytest.fixture
def click(api, wait):
    """A click from 50 s after its decision, which has been pruned."""
    api.create("a", **RETAINED)
    decision = api.score(customerId="ada")
    happened = clock.iso_micros(clock.now() + 50 * clock.SECOND)
    wait(200)
    return {"recommendationId": decision["recommendationId"], "outcome": "click", "timestamp": happened}


BY_CUSTOMER = {"recommendationId": None, "customerId": "ada", "offerId": "a", "idempotencyKey": "k"}


@pytest.mark.parametrize("naming", [{}, {"modelKey": "m"}, BY_CUSTOMER], ids=["id", "model", "customer"])
def test_one_is_a_finding_that_a_longer_retention_clears(api, click, naming):
    api.create("b", "other")
    api.score("other")
    assert api.error("POST", "respond", click | naming)["status"] == 404
    assert (receipts(api), findings(api, "other")) == ({"rejected": 1}, {})
    api.patch(config={"retentionSeconds": 120})
    api.patch(config=findings(api)["outcomes_pruned"]["repair"]["values"])
    assert findings(api) == {}


@pytest.mark.parametrize("naming", [{}, BY_CUSTOMER], ids=["id", "customer"])
def test_one_that_would_have_been_late_anyway_is_none(api, click, naming):
    api.error("POST", "respond", click | naming | {"timestamp": None})
    assert (receipts(api), findings(api)) == ({"rejected": 1}, {})


def test_it_outlasts_the_log_and_clears_when_outcomes_come_in_time(api, click, wait):
    api.error("POST", "respond", click)
    wait(200)
    assert list(findings(api)) == ["outcomes_pruned"]
    click_all(api, api.score_many(10))
    assert findings(api) == {}


def test_if_two_models_pruned_that_time_both_hear_of_it(api, click, wait):
    api.create("b", "other", **RETAINED)
    api.score("other")
    wait(200)
    api.error("POST", "respond", click)
    for model in ("m", "other"):
        assert "1 named no model" in findings(api, model)["outcomes_pruned"]["message"]
