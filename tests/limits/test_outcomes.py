"""Stock and budgets hold from the score after the outcome that reaches them."""

import pytest

from tests.limits.test_views import DAY, create, offers, statuses
from tests.support import pass_time

COST = {"cost": {"kind": "measure", "better": "lower"}}


@pytest.mark.parametrize("status", ["active", "paused", "finished"])
def test_stock_counts_each_purchase_once_even_if_it_teaches_nothing(api, status):
    create(api, [{"of": "purchase", "max": 3}], fallbackOffer="a", outcomeRewards={"purchase": 1})
    api.patch(status=status) if status != "finished" else api.post("finish", offerId="a")
    first, second = api.score_many(2)
    for decision, outcome in (
        (first, "purchase"),
        (first, "purchase"),
        (first, "click"),
        (second, "purchase"),
    ):
        api.respond(decision, outcome)
    assert offers(api) == "a"
    api.respond(second, "purchase", idempotencyKey="another order")
    assert (offers(api), statuses(api)["a"]) == ("b", "exhausted")
    api.patch("arms/a", limits=[{"of": "purchase", "max": 4}])
    assert offers(api) == "a"


def test_a_complaint_bars_only_that_customer_for_good(api):
    create(api)
    api.respond(api.score(customerId="early"), "complaint")
    api.patch(config={"limits": [{"of": "complaint", "max": 1, "perCustomer": True}]})
    api.respond(api.score(customerId="kim"), "complaint")
    pass_time(400 * DAY)
    assert [offers(api, customerId=who) for who in ("early", "kim", "lee")] == ["b", "b", "a"]


def test_a_budget_sums_a_measure_in_its_window(api):
    create(api, [{"of": "cost", "max": 1, "seconds": DAY}], metrics=COST)
    decisions = api.score_many(10)
    for decision in decisions:
        assert offers(api) == "a"
        api.respond(decision, None, measures={"cost": 0.1})
        pass_time(60)
    assert offers(api) == "b"
    pass_time(DAY - 600 + 1)
    assert offers(api) == "a"


def test_a_sum_is_at_its_limit_again_once_a_refund_leaves_the_window(api):
    metrics = {"net": {"kind": "amount", "outcomes": ["convert", "refund"]}}
    create(api, [{"of": "net", "max": 100, "seconds": 100}], metrics=metrics)
    first, second = api.score_many(2)
    for decision, outcome in ((first, "convert"), (first, "refund"), (second, "convert")):
        api.respond(decision, outcome, conversionValue=100)
        pass_time(30)
    served = []
    for _ in range(4):  # the three leave the window in turn
        served += offers(api)
        pass_time(30)
    assert "".join(served) == "baba"


@pytest.mark.parametrize("is_set_first", [True, False])
def test_a_metric_is_summed_as_it_is_defined(api, is_set_first):
    metrics = {"net": {"kind": "amount", "outcomes": ["purchase", "refund"], "among": ["click"]}}
    limits = [{"of": "net", "max": 100}]
    create(api, limits * is_set_first, metrics=metrics)
    first, second = api.score_many(2)
    api.respond(first, "purchase", conversionValue=70)
    api.respond(first, "click")
    api.respond(second, "purchase", conversionValue=40)
    api.patch("arms/a", limits=limits)
    assert offers(api) == "a"
    api.respond(second, "click")
    assert offers(api) == "b"
    api.respond(first, "refund", conversionValue=20)
    assert offers(api) == "a"


@pytest.mark.parametrize(
    ("limit", "says"),
    [
        ({"of": "costs", "max": 5}, "'costs' is no outcome or metric"),
        ({"of": "views", "max": 3, "seconds": 60 * DAY}, "longer than the retention, which is 30 days"),
        ({"of": "views", "max": 2.5}, "whole number"),
        ({"of": "views", "max": 0}, "max"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_refused(api, limit, says):
    create(api, retentionSeconds=30 * DAY)
    for path, body in (("arms/a", {"limits": [limit]}), ("", {"config": {"limits": [limit]}})):
        assert says in api.error("PATCH", f"algorithm-models/m/{path}", body)["message"]
    assert api.get()["modelState"]["arms"]["a"]["limits"] == []


@pytest.mark.parametrize("change", [{"metrics": {}}, {"retentionSeconds": 7 * DAY}])
def test_settings_that_an_arms_limit_needs_cannot_be_taken_away(api, change):
    create(api, [{"of": "cost", "max": 1, "seconds": 8 * DAY}], metrics=COST)
    assert "“a” has a limit" in api.error("PATCH", "algorithm-models/m", {"config": change})["message"]


def test_a_customer_who_claims_a_decision_takes_over_its_outcomes(api):
    create(api, [{"of": "complaint", "max": 1, "perCustomer": True}, {"of": "complaint", "max": 2}])
    api.respond(decision := api.score(), "complaint")
    api.respond(decision, "click", customerId="kim")
    assert (offers(api, customerId="kim"), offers(api, customerId="lee")) == ("b", "a")
