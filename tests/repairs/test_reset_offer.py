import pytest

from models_app.models import AuditEntry
from tests.support import wait_out_silence

RESET = "algorithm-models/m/reset-offer"
ARMS = {"a": {"pulls": 10, "totalReward": 9, "prior": {"alpha": 1, "beta": 2}}, "b": {"pulls": 5}}


def test_score_reset_respond_is_ignored_and_the_other_arm_goes_on(api):
    api.create(ARMS)
    old, _silent, other = (api.score(offerIds=[offer]) for offer in "aab")
    assert api.post("reset-offer", offerId="a")["modelState"]["arms"]["a"]["prior"] is None
    receipt = api.respond(old)
    assert (receipt["status"], receipt["reason"]) == ("ignored", "reset")
    api.respond(other)
    wait_out_silence()
    assert api.counts() == {"a": (0, 0), "b": (6, 1)}
    api.respond(api.score(offerIds=["a"]))
    assert api.counts()["a"] == (1, 1)


def test_a_prior_warm_starts_the_arm_without_pulls(api):
    api.create(ARMS, epsilon=0)
    api.post("reset-offer", offerId="a", prior={"alpha": 22, "beta": 80})
    assert round(api.score()["score"], 4) == 0.2157
    assert api.counts()["a"] == (0, 0)


def test_from_model_takes_the_offers_posterior_and_leaves_the_source_alone(api):
    api.create(ARMS, epsilon=0)
    source = api.create({"a": {"pulls": 100, "totalReward": 21}}, key="source", modelType="thompson_bandit")
    arm = api.post("reset-offer", offerId="a", fromModel="source")["modelState"]["arms"]["a"]
    assert (arm["prior"], arm["pulls"]) == ({"alpha": 22, "beta": 80}, 0)
    assert api.get(model="source") == source


def test_a_tiny_prior_survives_from_model(api):
    arm = {"pulls": 10**9, "totalReward": 10**9, "prior": {"alpha": 1, "beta": 1e-9}}
    api.create({"a": arm}, modelType="thompson_bandit")
    reset = api.post("reset-offer", offerId="a", fromModel="m")
    assert reset["modelState"]["arms"]["a"]["prior"] == {"alpha": 10**9 + 1, "beta": 1e-9}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 400),
        ({"offerId": "z"}, 404),
        ({"offerId": "a", "prior": {"alpha": 0, "beta": 1}}, 400),
        ({"offerId": "a", "prior": {"alpha": 1, "beta": 1}, "fromModel": "m"}, 400),
        ({"offerId": "a", "fromModel": "missing"}, 404),
        ({"offerId": "b", "fromModel": "only-a"}, 404),
        ({"offerId": "a", "fromModel": "money"}, 400),
    ],
)
def test_a_refused_reset_leaves_no_trace(api, body, status):
    before = api.create(ARMS)
    api.create("a", key="only-a")
    api.create("a", key="money", rewardType="continuous")
    assert api.error("POST", RESET, body)["status"] == status
    assert (api.get(), api.get("snapshots")["data"]) == (before, [])
    assert not AuditEntry.objects.filter(action="reset-offer").exists()
