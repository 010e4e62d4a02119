from collections import Counter

import pytest

from models_app.core import clock
from models_app.models import AlgorithmModel, Decision
from tests.support import THREE_ARMS, wait_out_silence

SCORE = "algorithm-models/m/score"
ARMS = THREE_ARMS["modelState"]["arms"]
EPSILON = 0.1 / 1.3


def explained(decision, field):
    return {row["offerId"]: row[field] for row in decision["explanations"]}


def same(first, second):
    return first["recommendationId"] == second["recommendationId"]


def test_the_three_arm_body_explores_as_often_as_it_says(api):
    api.ok("POST", "algorithm-models", {**THREE_ARMS, "key": "m"})
    decisions = [decision for _ in range(4) for decision in api.score_many(1000, dryRun=True)]
    assert sum(decision["explored"] for decision in decisions) / 4000 == pytest.approx(EPSILON, abs=0.015)
    for decision in decisions[:300]:
        leads = decision["offerId"] == "off-cashback"
        assert decision["epsilon"] == pytest.approx(EPSILON, rel=1e-12)
        assert decision["propensity"] == pytest.approx(leads * (1 - EPSILON) + EPSILON / 3, rel=1e-12)
        assert decision["explored"] or decision["score"] == 0.65


def test_exploiting_each_score_is_the_mean_best_first(api):
    api.create(ARMS, epsilon=0)
    decision = api.score()
    assert len(decision.pop("recommendationId")) == 32
    assert decision == {
        "label": "",
        "payload": None,
        "holdout": False,
        "offerId": "off-cashback", "score": 0.65, "propensity": 1, "explored": False, "epsilon": 0,
        "explanations": [
            {"offerId": "off-cashback", "score": 0.65, "probability": 1, "pulls": 100},
            {"offerId": "off-travel", "score": 0.3, "probability": 0, "pulls": 100},
            {"offerId": "off-nofee", "score": 0.18, "probability": 0, "pulls": 100},
        ],
    }  # fmt: skip
    assert len(api.score(limit=2)["explanations"]) == 2


def test_exploring_every_score_is_random_and_the_highest_is_served(api):
    api.create(ARMS, epsilon=1, decayRate=0)
    seen = set()
    for _ in range(5):
        decision = api.score()
        scores = list(explained(decision, "score").values())
        assert decision["explored"]
        assert 1 > decision["score"] == scores[0] >= scores[1] >= scores[2] >= 0
        seen.update(scores)
    assert len(seen) == 15


def test_three_fresh_arms_score_one_and_share_the_traffic(api):
    api.create("abc", epsilon=0)
    assert explained(api.score(), "score") == {"a": 1, "b": 1, "c": 1}
    decisions = api.score_many(1000, dryRun=True)
    assert [decision["propensity"] for decision in decisions] == pytest.approx([1 / 3] * 1000)
    served = Counter(decision["offerId"] for decision in decisions)
    assert [served[offer] for offer in "abc"] == pytest.approx([333] * 3, abs=55)


def test_tied_leaders_share_the_exploiting_branch(api):
    half = {"pulls": 2, "totalReward": 1}
    api.create({"a": half, "b": half, "c": {"pulls": 2}}, epsilon=0.3, decayRate=0)
    assert explained(api.score(), "probability") == pytest.approx({"a": 0.45, "b": 0.45, "c": 0.1})


def test_without_an_initial_value_an_unpulled_arm_ranks_first_with_no_score(api):
    api.create({"a": {"pulls": 1, "totalReward": 1e9}, "b": {}}, rewardType="continuous", epsilon=0)
    decision = api.score()
    assert (decision["offerId"], decision["score"]) == ("b", None)
    assert explained(decision, "score") == {"b": None, "a": 1e9}


@pytest.mark.parametrize(("epsilon", "expected"), [(0.1, 0.01), (0.005, 0.005), (0, 0)])
def test_the_floor_holds_but_never_above_epsilon(api, epsilon, expected):
    api.create({"a": {"pulls": 10**9}, "b": {}}, epsilon=epsilon)
    assert api.score()["epsilon"] == expected


def test_a_leader_left_out_is_never_served_and_the_rest_sum_to_one(api):
    api.create(ARMS, epsilon=0.5, decayRate=0)
    others = ["off-nofee", "off-travel", "off-nofee"]
    assert {decision["offerId"] for decision in api.score_many(200, offerIds=others)} == set(others)
    assert explained(api.score(offerIds=others), "probability") == {"off-travel": 0.75, "off-nofee": 0.25}


def test_the_next_score_sees_an_acknowledged_outcome_and_change(api):
    api.create(epsilon=0)
    api.respond(api.score(offerIds=["a"]), "dismiss")
    assert explained(api.score(), "score") == {"b": 1, "a": 0}
    api.patch(config={"initialValue": -1})
    assert api.score()["offerId"] == "a"


def test_nothing_eligible_is_a_conflict(api):
    api.create("")
    for body in ({}, {"offerIds": []}):
        error = api.error("POST", SCORE, body)
        assert (error["status"], error["code"]) == (409, "no_eligible_offer")


def test_scoring_never_creates_a_model(api):
    assert api.error("POST", SCORE, {"offerIds": ["a"]})["status"] == 404
    assert not AlgorithmModel.objects.exists()


def test_unknown_offers_become_arms_only_where_that_is_switched_on(api):
    api.create("")
    assert set(explained(api.score(offerIds=["a", 7, "a"]), "pulls")) == {"a", "7"}
    api.patch(config={"autoAddArms": False})
    error = api.error("POST", SCORE, {"offerIds": ["a", "typo"]})
    assert (error["status"], error["code"]) == (404, "unknown_offer")
    assert "typo" in error["message"]
    assert set(api.counts()) == {"a", "7"}


def test_a_dry_run_stores_nothing(api):
    api.create("a", autoAddArms=True, stickySeconds=60)
    decision = api.score(dryRun=True, offerIds=["new"], customerId="x", idempotencyKey="k")
    assert (decision["offerId"], decision["recommendationId"]) == ("new", None)
    assert (api.counts(), Decision.objects.count()) == ({"a": (0, 0)}, 0)
    assert api.score(customerId="x", idempotencyKey="k")["offerId"] == "a"


def test_a_retry_gets_the_same_decision_even_after_the_model_moved(api):
    api.create()
    api.create(key="other")
    first = api.score(idempotencyKey="k", customerId="x")
    api.respond(first, "dismiss")
    for again in (api.score(idempotencyKey="k"), api.ok("POST", SCORE, {}, {"Idempotency-Key": "k"})):
        assert {**again, "explanations": None} == {**first, "explanations": None}
    assert Decision.objects.count() == 1
    assert not same(api.score("other", idempotencyKey="k"), first)
    assert api.error("POST", SCORE, {"idempotencyKey": "k", "customerId": "y"})["status"] == 409


def test_a_draft_takes_only_dry_runs_and_an_archived_model_none(api):
    api.create()
    earlier = api.score()
    api.patch(status="draft")
    assert api.score(dryRun=True)["offerId"] in "ab"
    assert api.error("POST", SCORE)["status"] == 409
    api.patch(status="archived")
    assert api.error("POST", SCORE)["status"] == api.error("POST", SCORE, {"dryRun": True})["status"] == 409
    assert api.respond(earlier)["status"] == "recorded"


@pytest.mark.parametrize(
    ("fallback", "offers", "served"),
    [
        (None, None, "off-cashback"),
        ("off-nofee", None, "off-nofee"),
        ("off-nofee", ["off-travel", "new"], "off-travel"),
    ],
)
def test_a_paused_model_serves_its_fallback_and_counts_nothing(api, fallback, offers, served):
    api.create({**ARMS, "new": {}}, epsilon=1, decayRate=0, fallbackOffer=fallback)
    before = api.counts()
    api.patch(status="paused")
    decisions = api.score_many(20, offerIds=offers)
    assert {(d["offerId"], d["propensity"], d["explored"]) for d in decisions} == {(served, 1, False)}
    api.patch(status="active")
    assert api.respond(decisions[0])["reason"] == "paused"
    wait_out_silence()
    assert api.counts() == before


def test_a_sticky_customer_keeps_one_decision_and_is_one_pull(api):
    api.create(stickySeconds=60)
    first = api.score(customerId=7)
    assert all(same(first, again) for again in [*api.score_many(5, customerId="7"), api.score(customerId=7)])
    wait_out_silence()
    api.respond(first)
    assert same(first, api.score(customerId=7))
    assert api.counts()[first["offerId"]] == (1, 1)
    assert not same(first, api.score(customerId=8))
    assert not same(api.score(), api.score())
    with clock.shifted(61):
        assert not same(first, api.score(customerId=7))


def test_a_sticky_customer_whose_arm_is_retired_gets_another_and_the_old_click_still_counts(api):
    api.create(stickySeconds=60)
    first = api.score(customerId="x", offerIds=["a"])
    api.patch("arms/a", status="retired")
    assert api.score(customerId="x")["offerId"] == "b"
    api.respond(first)
    assert api.counts() == {"a": (1, 1), "b": (0, 0)}


@pytest.mark.parametrize("cause", ["reset", "retracted", "not_presented", "late", "paused"])
def test_nobody_sticks_to_a_decision_that_can_teach_nothing(api, cause):
    api.create(stickySeconds=600, attributionSeconds=60)
    api.patch(status="paused" if cause == "paused" else "active")
    first = api.score(customerId="x")
    api.patch(status="active")
    if cause == "reset":
        api.post("reset-learning")
    elif cause == "retracted":
        api.post("retractions", customerIds=["x"])
    elif cause == "not_presented":
        api.respond(first, "not_presented")
    with clock.shifted(61 if cause == "late" else 0):
        second = api.score(customerId="x")
        assert not same(first, second)
        assert api.respond(second)["status"] == "recorded"


def test_a_pause_overrides_stickiness(api):
    api.create(stickySeconds=60, fallbackOffer="b")
    api.score(customerId="x", offerIds=["a"])
    api.patch(status="paused")
    assert api.score(customerId="x")["offerId"] == "b"


def test_ids_do_not_follow_from_each_other(api):
    api.create()
    tails = [int(decision["recommendationId"][-15:], 16) for decision in api.score_many(200)]
    assert all(50 < sum(tail >> bit & 1 for tail in tails) < 150 for bit in range(60))


def test_a_limit_beyond_any_models_arms_gives_every_explanation(api):
    api.create("abc")
    assert len(api.score(limit=100_000)["explanations"]) == 3
