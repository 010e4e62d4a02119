"""Outcomes that name their decision by its id."""

import pytest

from models_app.core import clock
from models_app.models import Outcome
from tests.support import pass_time, wait_out_silence


def refusal(api, decision, **body):
    error = api.error("POST", "respond", {"recommendationId": decision["recommendationId"], **body})
    return error["status"], error["code"]


def test_a_receipt_says_what_became_of_the_outcome(api):
    api.create("a")
    decision = api.score()
    receipt = api.respond(decision, "CLICK")
    assert receipt == {
        "status": "recorded", "reason": None, "matchedBy": "recommendation",
        "interactionId": Outcome.objects.get().id.hex, "recommendationId": decision["recommendationId"],
        "modelKey": "m", "offerId": "a", "reward": 1,
    }  # fmt: skip
    assert api.respond(decision, None, interactionType="Click") == {**receipt, "status": "duplicate"}
    assert api.counts() == {"a": (1, 1)}


def test_last_learned_advances_with_every_recorded_receipt_only(api):
    api.create("a")
    decision, times = api.score(), []
    for outcome in ("impression", "click", "accept", "accept"):
        api.respond(decision, outcome)
        times.append(api.get()["lastLearnedAt"])
    assert times[0] < times[1] < times[2] == times[3]
    assert api.get()["lastTrainedAt"] is None


@pytest.mark.parametrize(
    ("outcomes", "at_once", "after_silence"),
    [
        *[([name], (1, 1), (1, 1)) for name in ("click", "accept", "convert", "requested_info")],
        *[([name], (1, 0), (1, 0)) for name in ("dismiss", "not_interested")],
        *[([name], (0, 0), (1, 0)) for name in ("impression", "deferred", "expired")],
        (["click", "convert", "dismiss"], (1, 1), (1, 1)),
        (["dismiss", "click"], (1, 1), (1, 1)),
        (["not_presented"], (0, 0), (0, 0)),
        (["click", "not_presented"], (0, 0), (0, 0)),
        (["not_presented", "click"], (0, 0), (0, 0)),
    ],
)
def test_one_decision_is_at_most_one_pull(api, outcomes, at_once, after_silence):
    api.create("a")
    decision = api.score()
    for outcome in outcomes:
        api.respond(decision, outcome)
    assert api.counts()["a"] == at_once
    wait_out_silence()
    assert api.counts()["a"] == after_silence


def test_100_scores_and_5_clicks_are_5_percent_and_a_sixth_click_adds_no_pull(api):
    api.create("a", epsilon=0)
    decisions = api.score_many(100)
    for decision in decisions[:5]:
        api.respond(decision)
    pass_time(5)
    assert api.counts() == {"a": (5, 5)}
    wait_out_silence()
    assert api.score(dryRun=True)["score"] == 0.05
    api.respond(decisions[5])
    assert api.counts() == {"a": (100, 6)}


def test_with_require_impression_the_wait_starts_at_the_impression(api):
    api.create("a", requireImpression=True)
    _bot, seen, clicked = api.score_many(3)
    api.respond(clicked)
    with clock.shifted(100):
        api.respond(seen, "impression")
    wait_out_silence(105)
    assert api.counts() == {"a": (1, 1)}
    wait_out_silence(86400)
    assert api.counts() == {"a": (2, 1)}


def test_without_a_wait_only_answered_decisions_count(api):
    api.create("a", rewardWaitSeconds=None)
    api.respond(api.score(), "impression")
    api.respond(api.score(), "dismiss")
    wait_out_silence(86400)
    assert api.counts() == {"a": (1, 0)}


def test_a_reward_overrides_the_name_and_the_largest_stands(api):
    api.create("a")
    decision = api.score()
    assert api.respond(decision, "click", reward=0.25)["reward"] == 0.25
    assert api.respond(decision, None, reward=0.5)["reward"] == 0.5
    assert api.respond(decision, "impression", reward=0.125)["reward"] == 0.5
    assert api.respond(api.score(), "convert", conversionValue=99.5)["reward"] == 1
    assert api.counts() == {"a": (2, 1.5)}


def test_a_model_can_add_names_and_change_their_rewards(api):
    api.create("a", outcomeRewards={"click": 0, "Purchase": 1})
    decision = api.score()
    api.respond(decision, "click")
    assert api.counts() == {"a": (1, 0)}
    api.respond(decision, "purchase")
    assert api.counts() == {"a": (1, 1)}
    error = api.error("POST", "respond", {"recommendationId": decision["recommendationId"], "outcome": "buy"})
    assert (error["status"], error["code"]) == (400, "unknown_outcome")
    assert all(name in error["message"] for name in ("purchase", "dismiss", "not_presented"))


def test_continuous_outcomes_add_up_and_a_refund_subtracts(api):
    api.create("a", rewardType="continuous", outcomeRewards={"signup": 5})
    decision = api.score()
    steps = [
        ("click", {}, 0),
        ("signup", {}, 5),
        ("signup", {"conversionValue": 20}, 25),
        ("convert", {"conversionValue": 1180, "reward": 100}, 125),
        ("refund", {"conversionValue": 300}, 95),  # a quarter of the amounts, and so of what they earned
        (None, {"reward": -100}, -5),
    ]
    for key, (outcome, fields, total) in enumerate(steps):
        assert api.respond(decision, outcome, idempotencyKey=key, **fields)["reward"] == total
        assert api.counts() == {"a": (1, total)}
    assert api.get()["modelState"]["arms"]["a"]["totalSquaredReward"] == 25


def test_a_refund_is_never_late_and_leaves_a_binary_reward(api):
    api.create("a", rewardType="continuous", attributionSeconds=60)
    decision = api.score()
    api.respond(decision, "convert", conversionValue=50)
    with clock.shifted(3600):
        assert api.respond(decision, "refund", conversionValue=20)["status"] == "recorded"
    assert api.counts() == {"a": (1, 30)}
    api.create("a", key="binary")
    api.respond(decision := api.score("binary"), "convert", conversionValue=50)
    assert api.respond(decision, "refund", conversionValue=20)["status"] == "recorded"
    assert api.counts("binary") == {"a": (1, 1)}
    assert Outcome.objects.get(name="refund", model__key="binary").worth == 0


def test_lateness_is_judged_by_the_timestamp_if_there_is_one(api):
    api.create("a", attributionSeconds=60, rewardWaitSeconds=None)
    first, second, third = api.score_many(3)
    in_time = clock.iso(clock.utcnow())
    with clock.shifted(3600):
        too_late = clock.iso(clock.utcnow())
        assert api.respond(first, timestamp=in_time)["status"] == "recorded"
        late = api.respond(second)
        assert api.respond(third, timestamp=too_late)["reason"] == "late"
    assert (late["status"], late["reason"], late["reward"]) == ("ignored", "late", 0)
    assert (api.counts(), Outcome.objects.count()) == ({"a": (1, 1)}, 3)


def test_an_ignored_outcome_is_stored_once_too(api):
    api.create("a")
    decision = api.score()
    api.respond(decision, "not_presented")
    first, again = api.respond(decision), api.respond(decision)
    assert (first["status"], first["reason"], again["status"]) == ("ignored", "not_presented", "duplicate")
    assert Outcome.objects.count() == 2


@pytest.mark.parametrize(
    "change", [{"outcome": "accept"}, {"reward": 0.5}, {"conversionValue": 3}, {"recommendationId": None}]
)
def test_a_key_repeated_with_other_content_is_a_conflict(api, change):
    api.create("a")
    decision, other = api.score_many(2)
    api.respond(decision, idempotencyKey="k")
    change = {name: value or other["recommendationId"] for name, value in change.items()}
    assert refusal(api, decision, **{"outcome": "click", "idempotencyKey": "k", **change}) == (
        409,
        "conflict",
    )
    assert (api.counts(), Outcome.objects.count()) == ({"a": (1, 1)}, 1)


def test_without_a_key_a_repeat_with_another_amount_is_a_conflict(api):
    api.create("a", rewardType="continuous")
    decision = api.score()
    api.respond(decision, "convert", conversionValue=10)
    assert refusal(api, decision, outcome="convert", conversionValue=20) == (409, "conflict")
    assert api.respond(decision, "convert", conversionValue=10.0, channelId="web")["status"] == "duplicate"


def test_keys_are_unique_within_a_model_only(api):
    for key in ("m", "other"):
        api.create(key=key)
        assert api.respond(api.score(key), idempotencyKey="k")["status"] == "recorded"


def test_a_refused_outcome_does_not_use_up_its_key(api):
    api.create("a")
    decision = api.score()
    assert refusal(api, decision, reward=7, idempotencyKey="k")[0] == 400
    assert api.respond(decision, idempotencyKey="k")["status"] == "recorded"


@pytest.mark.parametrize("field", [{"offerId": "b"}, {"customerId": "y"}, {"modelKey": "other"}])
def test_an_outcome_that_contradicts_its_decision_is_refused(api, field):
    api.create()
    api.create(key="other")
    decision = api.score(customerId="x", offerIds=["a"])
    assert refusal(api, decision, outcome="click", **field) == (409, "conflict")


@pytest.mark.parametrize("unknown", ["0" * 32, "rec-1", "é'; --"])
def test_an_unknown_decision_is_not_found(api, unknown):
    assert refusal(api, {"recommendationId": unknown}, outcome="click") == (404, "unknown_recommendation")


def test_health_tallies_every_receipt_and_refusal(api):
    api.create("a")
    first, second = api.score_many(2)
    for decision, outcome in [(first, "click")] * 4 + [(second, "not_presented"), (second, "click")]:
        api.respond(decision, outcome)
    for body in ({"outcome": "buy"}, {"reward": 2}, {"outcom": "click"}, {"reward": "1"}):
        refusal(api, first, **body)
    assert api.get("health")["outcomes"] == {"recorded": 2, "duplicate": 3, "ignored": 1, "rejected": 4}
