"""A fixed split, and a challenger on the held-out side."""

from collections import Counter

import pytest

from tests.metrics.shop import by_offer, findings, refreshed, send, visit


def offers(customers=1500):
    return [
        each["offerId"]
        for each in visit(customers, lambda number: {"customerId": f"c{number}", "dryRun": True})
    ]


def test_customers_keep_their_offer_and_a_change_moves_as_few_as_it_can(api):
    api.create({"a": {}, "b": {}, "c": {"weight": 2}}, modelType="fixed_split")
    before = offers()
    assert before == offers()
    assert Counter(before) == pytest.approx({"a": 375, "b": 375, "c": 750}, abs=80)

    api.patch("arms/a", weight=3)
    moved = Counter(new for old, new in zip(before, offers(), strict=True) if old != new)
    assert moved == pytest.approx({"a": 375}, abs=80)

    api.patch("arms/a", weight=0)
    assert "a" not in offers(200)
    assert api.score(offerIds=["a"])["propensity"] == 1


def test_a_customer_keeps_their_list_and_its_propensities_are_those_of_the_weights(api):
    api.create({"a": {}, "b": {"weight": 2}, "c": {"weight": 5}}, modelType="fixed_split")
    lists = [api.recommend(customerId="kim", limit=3)["decisions"] for _ in range(5)]
    assert len({tuple(slot["offerId"] for slot in slots) for slots in lists}) == 1
    assert api.score(customerId="kim")["offerId"] == lists[0][0]["offerId"]
    weights = [{"a": 1, "b": 2, "c": 5}[slot["offerId"]] for slot in lists[0]]
    assert [slot["propensity"] for slot in lists[0]] == pytest.approx(
        [weights[at] / sum(weights[at:]) for at in range(3)]
    )


def test_a_few_regulars_neither_fake_a_winner_nor_a_mismatch(api):
    api.create("abc", modelType="fixed_split")
    decisions = visit(2000, lambda number: {"customerId": f"c{number % 4}"})
    send(decisions, {decisions[0]["offerId"]: 0.5}, outcome="click")
    health = refreshed(api)
    assert health["verdict"]["state"] == "undecided"
    assert "allocation_mismatch" not in findings(health)


def test_a_challenger_serves_the_held_out_side_from_the_same_evidence(api):
    arms = {"a": {"pulls": 1000, "totalReward": 100}, "b": {"pulls": 1000, "totalReward": 400}}
    control = {"policy": {"modelType": "epsilon_greedy", "epsilon": 0.2, "decayRate": 0}, "share": 0.4}
    assert api.create(arms, modelType="fixed_split", control=control)["config"]["control"] == control
    decisions = visit(2000, lambda number: {"customerId": f"c{number}"})

    held = [each for each in decisions if each["holdout"]]
    assert {(each["holdout"], each["epsilon"]) for each in decisions} == {(True, 0.2), (False, 0)}
    assert Counter(each["offerId"] for each in held) == pytest.approx({"a": 80, "b": 720}, abs=90)
    chances = {"a": 0.6 * 0.5 + 0.4 * 0.1, "b": 0.6 * 0.5 + 0.4 * 0.9}
    assert {each["offerId"]: each["propensity"] for each in decisions} == pytest.approx(chances)

    send(decisions, {"a": 0.1, "b": 0.6}, outcome="click")
    health = refreshed(api)
    assert by_offer(health, "probability") == pytest.approx(chances)
    assert (health["control"]["offerId"], health["control"]["decisions"]) == (None, len(held))
    assert health["control"]["lift"]["interval"][0] < -0.2 < health["control"]["lift"]["interval"][1] < 0
    assert len({slot["offerId"] for slot in api.recommend(limit=2)["decisions"]}) == 2
