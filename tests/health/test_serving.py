"""`serving_now` says what score does."""

import pytest

from models_app.health.serving import serving_now
from models_app.models import AlgorithmModel

ARMS = {offer: {"pulls": 100, "totalReward": won} for offer, won in {"a": 30, "b": 10, "c": 5}.items()}


def serving():
    return serving_now(AlgorithmModel.objects.get())


@pytest.mark.parametrize(
    ("changes", "retired", "sentence"),
    [
        ({"config": {"epsilon": 0.27}}, "", "Scores are shared among 3 offers, and “a” gets 82%."),
        ({"config": {"epsilon": 1}}, "", "Scores are shared evenly among 3 offers."),
        ({"status": "paused"}, "", "Every score gets “a”."),
        ({"status": "paused", "config": {"fallbackOffer": "c"}}, "", "Every score gets “c”."),
        ({"status": "paused", "config": {"fallbackOffer": "c"}}, "ac", "Every score gets “b”."),
        ({"status": "paused"}, "abc", "Every score is refused, since no offer can be served."),
        ({"status": "archived"}, "", "Every score is refused, since the model is archived."),
    ],
)
def test_it_agrees_with_score(api, changes, retired, sentence):
    api.create(ARMS, decayRate=0)
    api.patch(**changes)
    for offer in retired:
        api.patch(f"arms/{offer}", status="retired")
    now = serving()
    assert str(now) == sentence
    if now.refused:
        assert api.error("POST", "algorithm-models/m/score", {})["status"] == 409
    else:
        scored = api.score()
        assert now.shares[scored["offerId"]] == pytest.approx(scored["propensity"])


def test_a_control_group_is_held_out_only_while_the_policy_chooses(api):
    api.create(ARMS, control={"offerId": "c", "share": 0.2})
    assert serving().control == ("c", 0.2)
    api.patch(status="paused")
    assert serving().control is None
