"""Offers' payloads and dates."""

from datetime import timedelta

import pytest
from django.db import connection

from models_app.core import clock
from models_app.models import AuditEntry, Payload

HOUR = 3600
ARM = "algorithm-models/m/arms/a"


def in_hours(hours):
    return clock.iso(clock.utcnow() + timedelta(hours=hours))


def served(api, **body):
    return {decision["offerId"] for decision in api.score_many(60, **body)}


@pytest.mark.parametrize(
    "payload", [{"z": "é", "a": [1.5, {"n": 2**70}]}, "text", "", 0, False, [], {}, None]
)
def test_any_json_comes_back_as_it_was_sent(api, payload):
    api.create({"a": {"label": "A", "payload": payload}})
    for reply in (api.score(), api.score_many(2)[1], api.get()["modelState"]["arms"]["a"]):
        assert (reply["label"], repr(reply["payload"])) == ("A", repr(payload))


def test_a_change_is_served_at_once_and_leaves_other_fields_alone(api):
    api.create([])
    api.post("arms", offerId="a", label="A", payload="one", endsAt=(end := in_hours(1)))
    for payload in ("two", "one", None, "one"):
        assert api.score()["payload"] != payload
        arm = api.patch("arms/a", payload=payload)
        assert (arm["label"], arm["endsAt"], api.score()["payload"]) == ("A", end, payload)
    assert api.patch("arms/a", label="B", endsAt=None)["payload"] == "one"
    api.post("reset-learning")
    assert api.score()["payload"] == "one"
    api.patch(status="archived")
    api.ok("DELETE", "algorithm-models/m")
    assert not Payload.objects.exists()


def test_only_the_first_score_reads_a_payload(api):
    api.create({"a": {"payload": {"only": "once"}}})
    api.score()
    queries = []
    with connection.execute_wrapper(lambda run, sql, *rest: queries.append(sql) or run(sql, *rest)):
        assert api.score()["payload"] == {"only": "once"}
    assert queries
    assert not any("models_app_payload" in sql for sql in queries)


def test_a_changed_payload_is_audited_with_the_pulls_that_it_inherits(api):
    api.create({"a": {"payload": {"n": 1}, "pulls": 1200, "startsAt": in_hours(-1)}})
    api.ok("PUT", "algorithm-models/m", api.get())
    api.patch("arms/a", payload={"n": 1})
    api.patch(modelState={"arms": {"a": {"payload": {"n": True}}}})
    assert [entry.summary for entry in AuditEntry.objects.filter(model_key="m").exclude(action="create")] == [
        "Changed the payload of “a”, which has 1,200 pulls from before."
    ]


@pytest.mark.parametrize(
    ("change", "field"),
    [({"payload": "é" * 8192}, "payload"), ({"payload": ["\0"]}, "payload"),
     (b'{"payload": NaN}', "payload"), ({"startsAt": "2030-01-01"}, "startsAt"),
     ({"label": "B", "startsAt": "2999-01-01T00:00:00Z"}, "endsAt")],
)  # fmt: skip
def test_bad_content_is_refused_and_changes_nothing(api, change, field):
    before = api.create({"a": {"payload": "é" * 8191, "endsAt": "2999-01-01T00:00:00Z"}})
    error = api.error("PATCH", ARM, change)
    assert (error["status"], error["message"].partition(":")[0]) == (400, field)
    assert api.get() == before


@pytest.mark.parametrize("policy", ["epsilon_greedy", "thompson_bandit", "auto"])
def test_an_arm_is_eligible_only_between_its_dates(api, policy):
    api.create(
        {"a": {"startsAt": in_hours(1), "endsAt": in_hours(2)}, "b": {}},
        modelType=policy,
        autoAddArms=True,
        rewardWaitSeconds=None,
    )
    for hours, offers in ((0, {"b"}), (1.5, {"a", "b"}), (2.5, {"b"})):
        with clock.shifted(hours * HOUR):
            assert served(api) == served(api, offerIds=["a", "b"]) == offers
            decision = api.score()
            assert {each["offerId"] for each in decision["explanations"]} == offers
            assert (decision["propensity"] == pytest.approx(1)) == (len(offers) == 1)
    assert api.error("POST", "algorithm-models/m/score", {"offerIds": ["a"]})["code"] == "no_eligible_offer"
    api.patch("arms/b", status="retired")
    assert "dates" in api.error("POST", "algorithm-models/m/score")["message"]


def test_after_its_end_a_sticky_customer_moves_on_but_a_retry_and_an_outcome_still_find_it(api):
    api.create({"a": {"endsAt": in_hours(1), "payload": 1}, "b": {}}, stickySeconds=9 * HOUR)
    first = api.score(customerId="c", offerIds=["a"], idempotencyKey="k")
    assert api.score(customerId="c")["offerId"] == "a"
    with clock.shifted(2 * HOUR):
        assert api.score(customerId="c")["offerId"] == "b"
        retry = api.score(customerId="c", offerIds=["a"], idempotencyKey="k")
        assert (retry["recommendationId"], retry["payload"]) == (first["recommendationId"], 1)
        assert api.respond(first)["status"] == "recorded"


@pytest.mark.parametrize("fallback", ["a", None])
def test_a_paused_model_does_not_fall_back_on_an_offer_that_has_ended(api, fallback):
    arms = {"a": {"endsAt": in_hours(1), "pulls": 99, "totalReward": 90}, "b": {"pulls": 99}}
    api.create(arms, fallbackOffer=fallback)
    api.patch(status="paused")
    assert served(api) == {"a"}
    with clock.shifted(2 * HOUR):
        assert served(api) == {"b"}
