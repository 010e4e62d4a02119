"""Who is held out, what they get, and with what chance."""

import pytest

from models_app.models import Decision

#: The policy always prefers b.
ARMS = {
    "a": {"pulls": 100, "totalReward": 1},
    "b": {"pulls": 100, "totalReward": 50},
    "c": {"pulls": 100, "totalReward": 9},
}


def create(api, share=0.3, key="m", **config):
    return api.create(ARMS, key=key, epsilon=0, control={"offerId": "a", "share": share}, **config)


def held_out(api, model="m"):
    requests = [{"customerId": customer} for customer in range(1000)]
    return {
        at
        for at, each in enumerate(api.post("score/bulk", model, requests=requests)["decisions"])
        if each["holdout"]
    }


def test_the_share_defaults_to_a_tenth_and_the_offer_must_be_an_arm(api):
    assert api.create()["config"]["control"] is None
    assert api.patch(config={"control": {"offerId": " a"}})["config"]["control"] == {
        "offerId": "a",
        "share": 0.1,
    }
    for control in (
        {"offerId": "x"},
        {"share": 0.2},
        {"offerId": "a", "share": 0},
        {"offerId": "a", "share": 1},
        "a",
    ):
        error = api.error("PATCH", "algorithm-models/m", {"config": {"control": control}})
        assert (error["status"], error["message"][:14]) == (400, "config.control")
    assert api.patch(config={"control": None})["config"]["control"] is None


def test_anonymous_visits_are_drawn_one_by_one_and_propensities_cover_both_sides(api):
    create(api)
    decisions = api.score_many(1000)
    assert {(each["offerId"], each["holdout"], each["propensity"]) for each in decisions} == {
        ("a", True, 0.3),
        ("b", False, 0.7),
    }
    assert sum(each["holdout"] for each in decisions) == pytest.approx(300, abs=70)
    assert {each["offerId"]: each["probability"] for each in api.score()["explanations"]} == {
        "a": 0.3,
        "b": 0.7,
        "c": 0,
    }


def test_a_customer_keeps_a_side_which_says_nothing_of_their_side_in_another_model(api):
    create(api)
    create(api, key="other")
    ours, theirs = held_out(api), held_out(api, "other")
    assert held_out(api) == ours
    assert (len(ours), len(ours & theirs)) == (pytest.approx(300, abs=75), pytest.approx(90, abs=45))
    api.patch(config={"control": {"offerId": "c", "share": 0.3}})
    assert held_out(api) == ours
    api.patch(config={"control": {"offerId": "c", "share": 0.5}})
    assert held_out(api) > ours


def test_without_the_control_offer_or_while_paused_a_request_is_on_neither_side(api):
    create(api, share=0.999)
    decision = api.score(offerIds=["b", "c"])
    assert (decision["holdout"], decision["propensity"]) == (False, 1)
    assert api.recommend(excludeOffers=["a"])["holdout"] is False
    api.patch(status="paused")
    assert api.score()["offerId"] == "b"
    assert set(Decision.objects.values_list("holdout", flat=True)) == {None}


def test_a_held_out_list_has_the_control_on_top_and_the_policy_fills_the_rest(api):
    create(api, share=0.5)
    lists = {}
    for customer in range(40):
        ranked = api.recommend(customerId=customer)
        slots = [(slot["offerId"], slot["propensity"], slot["holdout"]) for slot in ranked["decisions"]]
        assert lists.setdefault(ranked["holdout"], slots) == slots
    assert lists == {
        True: [("a", 0.5, True), ("b", 1, True), ("c", 1, True)],
        False: [("b", 0.5, False), ("c", 1, False), ("a", 1, False)],
    }


def test_a_retry_and_a_sticky_customer_keep_their_decision_and_its_side(api):
    create(api, share=0.999, stickySeconds=100)
    customer = min(held_out(api))
    first = api.score(customerId=customer, idempotencyKey="k", limit=0)
    api.patch(config={"control": None})
    assert api.score(customerId=customer, limit=0) == api.score(idempotencyKey="k", limit=0) == first
    assert (first["holdout"], api.respond(first)["status"], api.counts()["a"]) == (True, "recorded", (101, 2))


def test_a_finished_model_holds_nobody_out(api):
    create(api, share=0.999)
    api.post("finish", offerId="c")
    ranked = api.recommend()
    assert ([slot["offerId"] for slot in ranked["decisions"]], ranked["holdout"]) == (["c", "b", "a"], False)
