"""Seeking a weighted sum of metrics, and learning from ratings alone."""

import pytest

from models_app.core import clock
from models_app.models import AlgorithmModel
from models_app.worker.refresh import refresh
from tests.metrics.shop import by_offer, findings, refreshed, send, some, visit
from tests.simulated import report

MEASURES = {"quality": {"kind": "measure"}, "cost": {"kind": "measure", "better": "lower"}}
THUMBS = {"thumbs_up": 1, "thumbs_down": 0}


def rate(decisions, offer, rated, liked):
    answered = some(decisions, offer, rated)
    up = some(answered, offer, liked)
    report(up, outcome="thumbs_up")
    report([each for each in answered if each not in up], outcome="thumbs_down")


def test_each_metric_is_learned_from_its_own_decisions(api):
    """Were a missing quality a zero, the cost would weigh ten times too much, and a would win."""
    api.create(modelType="auto", metrics=MEASURES, objective={"quality": 1, "cost": -10})
    decisions = visit(2000)
    send(decisions, {"a": 1}, measures={"cost": 0.001}), send(decisions, {"b": 1}, measures={"cost": 0.01})
    health = refreshed(api)
    assert (by_offer(health, "probability"), health["best"]) == ({"a": 0.5, "b": 0.5}, None)
    assert "no quality" in findings(health)["no_rewards"]["message"]

    (
        send(decisions, {"a": 0.1}, measures={"quality": 0.5}),
        send(decisions, {"b": 0.1}, measures={"quality": 0.9}),
    )
    api.patch(config={"finishWhen": {"winner": True}})
    health = refreshed(api)
    assert by_offer(health, "estimate") == pytest.approx({"a": 0.49, "b": 0.8}, abs=0.02)
    assert (health["verdict"]["offerId"], health["findings"], api.get()["shippedOffer"]) == ("b", [], "b")
    assert [reward for _, reward in api.counts().values()] == [0, 0]

    api.patch(status="active", config={"objective": {"quality": 1, "cost": -100}})
    assert by_offer(api.get("health"), "probability")["a"] > 0.95
    assert api.error("PATCH", "algorithm-models/m", {"modelType": "epsilon_greedy"})["status"] == 400


def test_an_objective_is_personalised_tried_as_a_challenger_and_shipped_by_segment(api):
    challenger = {"policy": {"modelType": "auto", "personalizeBy": ["task"]}, "share": 0.5}
    api.create(modelType="auto", metrics=MEASURES, objective={"quality": 1}, control=challenger)

    def work():
        decisions = visit(900, lambda number: {"attributes": {"task": "code" if number % 3 else "chat"}})
        chat, code = decisions[::3], decisions[1::3] + decisions[2::3]
        for part, good, bad in ((chat, "a", "b"), (code, "b", "a")):
            (
                send(part, {good: 0.5}, measures={"quality": 0.9}),
                send(part, {bad: 0.5}, measures={"quality": 0.3}),
            )
        return chat, refreshed(api)

    work(), work()
    chat, health = work()
    for held_out, offer in ((True, "a"), (False, "b")):
        side = [each["offerId"] for each in chat if each["holdout"] == held_out]
        assert side.count(offer) > 0.9 * len(side)
    assert health["control"]["lift"]["interval"][1] < 0 < health["control"]["mean"]

    api.patch(config={"control": None, "personalizeBy": ["task"]})
    refreshed(api), api.post("finish")
    assert [api.score(attributes={"task": task})["offerId"] for task in ("chat", "code")] == ["a", "b"]


def test_the_goal_rating_is_not_misled_by_an_offer_that_is_rated_more_often(api):
    body = {"key": "m", "goal": "rating", "modelState": {"arms": {"a": {}, "b": {}}}}
    api.ok("POST", "algorithm-models", body | {"config": {"rewardWaitSeconds": None}})
    decisions = visit(2400)
    rate(decisions, "a", 0.05, 0.9), rate(decisions, "b", 0.25, 0.4)
    health = refreshed(api)
    assert (health["best"]["offerId"], health["findings"]) == ("a", [])
    assert by_offer(health, "probability")["a"] > 0.95


@pytest.mark.parametrize("policy", ["thompson_bandit", "fixed_split"])
def test_sparse_feedback_offers_to_learn_from_the_answers(api, policy):
    api.create(modelType=policy, outcomeRewards=THUMBS, metrics={"rating": {"kind": "measure"}})
    decisions = visit(2000)
    rate(decisions, "a", 0.05, 0.9), rate(decisions, "b", 0.25, 0.4)
    health = refreshed(api)
    assert health["best"]["offerId"] == "b"

    config = findings(health)["sparse_feedback"]["repair"]["values"]
    api.patch(modelType=config.pop("modelType"), config=config)
    assert api.get("health")["findings"] == []  # the new metric is not yet summed, which is no fault
    health = refreshed(api)
    assert (health["verdict"]["offerId"], health["findings"]) == ("a", [])


def test_few_answers_about_the_others_will_do_where_the_best_is_answered_more_often(api):
    api.create({"a": {}, "b": {"weight": 4}}, modelType="fixed_split", outcomeRewards=THUMBS)
    decisions = visit(2000)
    rate(decisions, "a", 0.05, 0.8), rate(decisions, "b", 0.25, 0.5)
    assert list(findings(refreshed(api))) == ["sparse_feedback"]


def test_ratings_without_a_wait_are_no_fault(api):
    api.create(modelType="auto", outcomeRewards=THUMBS, rewardWaitSeconds=None)
    decisions = visit(1200)
    rate(decisions, "a", 0.1, 0.9), rate(decisions, "b", 0.2, 0.4)
    health = refreshed(api)
    assert (health["verdict"]["offerId"], health["findings"]) == ("a", [])


def test_an_offer_that_is_never_rated_is_not_explored_without_end(api):
    api.ok(
        "POST",
        "algorithm-models",
        {"key": "m", "goal": "rating", "modelState": {"arms": {"a": {}, "b": {}, "c": {}}}},
    )
    decisions = visit(900)
    rate(decisions, "a", 0.2, 0.8), rate(decisions, "b", 0.2, 0.5)
    health = refreshed(api)
    assert (findings(health)["no_rewards"]["offerId"], by_offer(health, "estimate")["c"]) == ("c", None)
    assert by_offer(health, "probability")["c"] < 0.01

    rate(decisions, "c", 0.2, 0.95)
    health = refreshed(api)
    assert (health["best"]["offerId"], health["findings"]) == ("c", [])


def test_two_offers_that_cost_nothing_get_a_verdict_on_their_quality(api):
    api.create(modelType="find_best", metrics=MEASURES, objective={"quality": 1, "cost": -10})
    decisions = visit(300)
    for offer, quality in (("a", 0.2), ("b", 0.9)):
        send(decisions, {offer: 1}, measures={"quality": quality, "cost": 0})
    assert refreshed(api)["verdict"]["offerId"] == "b"


def test_a_fixed_split_takes_the_goal_rating_as_a_metric(api):
    config = api.ok("POST", "algorithm-models", {"goal": "rating", "modelType": "fixed_split"})["config"]
    assert (list(config["metrics"]), config["objective"]) == (["rating"], None)


def test_a_new_metric_is_not_called_missing_while_its_periods_are_rebuilt(api, monkeypatch):
    api.create(modelType="auto")
    for _ in range(3):
        api.score_many(1000)
    with clock.shifted(60):
        refreshed(api)
        api.patch(
            config={"metrics": {"sales": {"outcomes": ["purchase", "convert"]}}, "objective": {"sales": 1}}
        )
        monkeypatch.setattr("models_app.learning.periods._PERIODS_A_WRITE", 1)
        refresh(AlgorithmModel.objects.get(), seconds=0)
        assert "no_rewards" not in findings(api.get("health"))
        assert "brought no sales" in findings(refreshed(api))["no_rewards"]["message"]
