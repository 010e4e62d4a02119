"""Every model type, through the API."""

from collections import Counter

import numpy as np
import pytest

from tests.support import wait_out_silence

KINDS = ["epsilon_greedy", "thompson_bandit", "auto"]


def beliefs(api):
    return {offer: (arm["alpha"], arm["beta"]) for offer, arm in api.get()["modelState"]["arms"].items()}


def chances(api, **body):
    return {row["offerId"]: row["probability"] for row in api.score(dryRun=True, **body)["explanations"]}


def test_thompson_arms_take_a_prior_and_read_back_their_posterior(api):
    arms = {
        "a": {"alpha": 3, "beta": 7},
        "b": {},
        "c": {"pulls": 4, "totalReward": 1, "alpha": 99, "beta": 99},
    }
    api.create(arms, modelType="thompson_bandit")
    assert beliefs(api) == {"a": (3, 7), "b": (1, 1), "c": (2, 4)}
    api.respond(api.score(offerIds=["a"]))
    api.score(offerIds=["b"])
    wait_out_silence()
    assert beliefs(api) == {"a": (4, 7), "b": (1, 2), "c": (2, 4)}
    assert api.counts() == {"a": (1, 1), "b": (1, 0), "c": (4, 1)}
    assert api.get()["modelState"]["arms"]["a"]["prior"] == {"alpha": 3, "beta": 7}


def test_thompson_serves_by_the_chance_of_being_best_above_the_floor(api):
    api.create({"a": {"alpha": 2, "beta": 1}, "b": {}}, modelType="thompson_bandit", minEpsilon=0.1)
    assert chances(api) == pytest.approx({"a": 0.9 * 2 / 3 + 0.05, "b": 0.9 / 3 + 0.05}, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rewards", ["binary", "continuous"])
def test_the_logged_propensity_is_how_often_the_offer_is_served(api, kind, rewards):
    totals = {"a": (40, 12), "b": (25, 6), "c": (8, 1), "left out": (50, 45)}
    arms = {offer: {"pulls": pulls, "totalReward": won} for offer, (pulls, won) in totals.items()}
    api.create(arms, modelType=kind, rewardType=rewards, minEpsilon=0.05, rewardWaitSeconds=None)
    expected = chances(api, offerIds=list("abc"))
    assert sum(expected.values()) == pytest.approx(1)
    decisions = [d for _ in range(3) for d in api.score_many(1000, offerIds=list("abc"))]
    served = Counter(decision["offerId"] for decision in decisions)
    for offer, chance in expected.items():
        assert chance >= 0.05 / 3
        assert served[offer] == pytest.approx(3000 * chance, abs=4 * (3000 * chance * (1 - chance)) ** 0.5)
    for row in api.get("decisions")["data"] + decisions[:20]:
        assert row["propensity"] == pytest.approx(expected[row["offerId"]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_learns_the_best_offer_from_clicks_and_silence(api, kind):
    api.create("abc", modelType=kind)
    rng, rates = np.random.default_rng(0), {"a": 0.1, "b": 0.5, "c": 0.2}
    for _ in range(12):
        clicked = [d for d in api.score_many(60) if rng.random() < rates[d["offerId"]]]
        outcomes = [{"recommendationId": d["recommendationId"], "outcome": "click"} for d in clicked]
        api.ok("POST", "respond/bulk", {"outcomes": outcomes})
        wait_out_silence()
    assert api.get()["modelState"]["totalPulls"] == 720
    assert chances(api)["b"] > 0.85


def test_a_change_of_policy_keeps_the_counts_and_takes_effect_at_once(api):
    api.create({"a": {"pulls": 1, "totalReward": 1}, "b": {}}, epsilon=0, minEpsilon=0)
    earlier = api.score(offerIds=["b"])
    assert chances(api) == {"a": 0.5, "b": 0.5}
    api.patch(modelType="thompson_bandit")
    assert chances(api) == pytest.approx({"a": 2 / 3, "b": 1 / 3}, abs=1e-4)
    api.patch(modelType="auto")
    api.respond(earlier, "dismiss")
    assert api.counts() == {"a": (1, 1), "b": (1, 0)}
