"""Model Health for ranked lists, in which a slot's place earns more than its offer does."""

import numpy as np
import pytest

from models_app.core import clock
from models_app.models import AlgorithmModel
from models_app.schemas.traffic import RecommendRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.score import score_many
from tests.refreshing import refresh_health
from tests.simulated import report

VISIBILITY = (1, 0.5, 0.2)


def browse(api, rates, count, *, impressions=False, seed=0):
    rng, request = np.random.default_rng(seed), RecommendRequest.parse({"limit": 3})
    with clock.shifted(-60):
        lists = score_many([ScoreCall("m", [request])] * count)
        slots = [(slot, seen) for each in lists for slot, seen in zip(each, VISIBILITY, strict=True)]
        if impressions:
            report([slot for slot, seen in slots if rng.random() < seen**3], outcome="impression")
        else:
            report(
                [slot for slot, seen in slots if rng.random() < seen * rates[slot["offerId"]]],
                outcome="click",
            )
    refresh_health(AlgorithmModel.objects.get())
    return api.get("health")


def stuck_in_order(api, **config):
    """Priors keep a on top and d at the bottom, except when the policy explores."""
    priors = {
        offer: {"prior": {"alpha": n, "beta": 5}} for offer, n in zip("abcd", (4, 3, 2, 1), strict=True)
    }
    api.create(priors, epsilon=0.4, decayRate=0, **config)


def test_equal_offers_have_no_winner_and_no_lift_although_their_means_differ(api):
    stuck_in_order(api)
    health = browse(api, dict.fromkeys("abcd", 0.4), 1200)
    means = {arm["offerId"]: arm["mean"] for arm in health["arms"]}
    assert means["a"] > 1.5 * means["c"]
    assert (health["verdict"]["state"], [each["code"] for each in health["findings"]]) == ("undecided", [])
    assert health["lift"]["interval"][0] < 0 < health["lift"]["interval"][1]
    assert [slot["visibility"] for slot in health["slots"]] == pytest.approx(VISIBILITY, abs=0.07)


def test_the_best_offer_wins_from_the_bottom_of_the_list(api):
    stuck_in_order(api)
    health = browse(api, {"a": 0.25, "b": 0.25, "c": 0.7, "d": 0.25}, 1200)
    assert health["verdict"] == {"state": "winner", "offerId": "c"}


def test_an_offer_in_slots_that_few_scroll_to_is_not_taken_for_one_that_cannot_be_shown(api):
    stuck_in_order(api, requireImpression=True, rewardWaitSeconds=1)
    health = browse(api, {}, 600, impressions=True)
    assert "allocation_mismatch" not in [finding["code"] for finding in health["findings"]]
