"""Measures: numbers that a decision takes once each, alone or beside an outcome."""

import pytest

from models_app.core import clock
from models_app.models import Decision, Outcome
from tests.serving.test_queries import keys_stay_trusted, statements_at_most  # noqa: F401

METRICS = {name: {"kind": "measure"} for name in ("cost", "Quality", "latency")}


@pytest.fixture
def decision(api):
    api.create("a", metrics=METRICS, rewardWaitSeconds=None, attributionSeconds=60)
    return api.score(customerId="x")


def body(decision, measures, **fields):
    return {"recommendationId": decision["recommendationId"], "measures": measures, **fields}


def status(api, decision, measures, **fields):
    code, reply = api.send("POST", "respond", body(decision, measures, **fields))
    return reply["status"] if code == 200 else code


def stored():
    return list(Outcome.objects.order_by("id").values_list("name", "measures"))


def test_measures_alone_come_one_by_one_and_make_no_pull(api, decision):
    assert status(api, decision, {"COST": 0.25, "quality": None}) == "recorded"
    assert status(api, decision, {"cost": 0.25, "quality": 0}) == "recorded"
    assert stored() == [("", {"cost": 0.25}), ("", {"Quality": 0})]
    assert (api.counts(), Decision.objects.get().answered) == ({"a": (0, 0)}, True)
    assert [status(api, decision, None, reward=1) for _ in range(2)] == ["recorded", "duplicate"]
    assert status(api, decision, {"latency": 1e-300}) == "recorded"
    assert status(api, decision, {"latency": 1e-300, "cost": 0.25}) == "duplicate"
    assert api.counts() == {"a": (1, 1)}


def test_another_value_is_a_conflict_that_changes_nothing(api, decision):
    first = api.respond(decision, None, measures={"cost": 2})
    assert api.respond(decision, None, measures={"cost": 2.0}) == first | {"status": "duplicate"}
    api.patch(config={"metrics": {"Cost": {"kind": "measure"}, "latency": {"kind": "measure"}}})
    error = api.error("POST", "respond", body(decision, {"latency": 1, "cost": 3}, outcome="click"))
    assert (error["status"], "Cost is 2 already" in error["message"]) == (409, True)
    assert (stored(), api.counts()) == ([("", {"cost": 2})], {"a": (0, 0)})


@pytest.mark.parametrize("key", [None, "k"])
def test_a_repeated_outcome_records_only_its_new_measure(api, decision, key):
    sent = [{"cost": 1}, {"cost": 1}, {"cost": 1, "latency": 5}, {"latency": 5}, None, {"cost": 2}]
    statuses = [status(api, decision, each, outcome="click", idempotencyKey=key) for each in sent]
    assert statuses == ["recorded", "duplicate", "recorded", "duplicate", "duplicate", 409]
    assert status(api, decision, {"cost": 1}, outcome="convert") == "recorded"
    assert stored() == [("click", {"cost": 1}), ("", {"latency": 5}), ("convert", None)]


def test_a_retry_by_customer_keeps_to_its_first_decision(api, decision):
    named = {"modelKey": "m", "customerId": "x", "idempotencyKey": "k"}
    api.respond(None, None, measures={"cost": 1}, **named)
    api.score(customerId="x")
    again = api.respond(None, None, measures={"cost": 1, "latency": 2}, **named)
    assert (again["recommendationId"], again["matchedBy"]) == (decision["recommendationId"], "customer")
    assert stored() == [("", {"cost": 1}), ("", {"latency": 2})]


def test_a_late_measure_is_ignored(api, decision):
    with clock.shifted(3600):
        assert api.respond(decision, None, measures={"cost": 1})["reason"] == "late"


def test_bad_measures_are_refused_with_their_cause(api, decision, browser):
    for measures, fields, code, words in [
        ({"cots": 1}, {"outcome": "click"}, "unknown_measure", '"cots": {"kind": "measure"}'),
        ({"cost": None}, {}, "invalid_request", "reward or measures"),
        ({"cost": 1}, {"conversionValue": 5}, "invalid_request", "with an outcome"),
        ({"cost": 1, "Cost": 1}, {}, "invalid_request", "twice"),
        ({"cost": 2e12}, {}, "invalid_request", "measures.cost: send a number less"),
        ({"cost": "1"}, {}, "invalid_request", "measures.cost: send a valid number"),
        ({"cost": True}, {}, "invalid_request", "measures.cost: send a valid number"),
        ([1], {}, "invalid_request", "measures: send a JSON object"),
        ({f"m{n}": 1 for n in range(17)}, {}, "invalid_request", "at most 16"),
    ]:
        error = api.error("POST", "respond", body(decision, measures, **fields))
        assert (error["status"], error["code"], words in error["message"]) == (400, code, True), error
    assert browser.error("POST", "beacon", body(decision, {"cost": 1}, outcome="click"))["status"] == 400
    assert stored() == []


def test_earlier_measures_cost_a_batch_one_query_and_only_if_it_was_answered(api, decision):
    decisions = api.score_many(50)
    for name, reads in (("cost", 0), ("latency", 1)):
        outcomes = [body(each, {name: n}) for n, each in enumerate(decisions)]
        with statements_at_most(postgresql=3 + reads, sqlite=10 + reads):
            api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    assert [each for _, each in stored()] == [{name: n} for name in ("cost", "latency") for n in range(50)]
