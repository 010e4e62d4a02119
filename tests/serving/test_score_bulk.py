import pytest

from models_app.models import Decision

BULK = "algorithm-models/m/score/bulk"


def test_decisions_come_in_order_without_explanations(api):
    api.create("abc")
    decisions = api.post("score/bulk", requests=[{"offerIds": [offer]} for offer in "cabbac"])["decisions"]
    assert "".join(decision["offerId"] for decision in decisions) == "cabbac"
    assert set(decisions[0]) == {
        "recommendationId",
        "offerId",
        "label",
        "payload",
        "score",
        "propensity",
        "explored",
        "epsilon",
        "holdout",
    }
    assert [api.respond(decision)["offerId"] for decision in decisions] == list("cabbac")


@pytest.mark.parametrize(("bad", "status"), [({"offerIds": []}, 409), ({"customerID": "x"}, 400)])
def test_one_bad_request_fails_them_all_and_is_named(api, bad, status):
    api.create("")
    error = api.error("POST", BULK, {"requests": [{"offerIds": ["new"], "idempotencyKey": "k"}, bad]})
    assert error["status"] == status
    assert "requests[1]" in error["message"]
    assert (api.counts(), Decision.objects.count()) == ({}, 0)


def test_a_key_or_a_sticky_customer_twice_in_one_call_is_one_decision(api):
    api.create(stickySeconds=60)
    requests = [{"idempotencyKey": "k"}, {"customerId": "x"}] * 2
    decisions = api.post("score/bulk", requests=requests)["decisions"]
    assert decisions[:2] == decisions[2:]
    assert Decision.objects.count() == 2


def test_a_header_key_makes_the_whole_call_safe_to_retry(api):
    api.create()
    first, again = (api.ok("POST", BULK, {"requests": [{}] * 3}, {"Idempotency-Key": "k"}) for _ in range(2))
    assert first == again
    assert Decision.objects.count() == 3
