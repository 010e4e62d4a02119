"""The control group's figures, from traffic through the real score and respond."""

import pytest

from models_app.core import clock
from models_app.core.inference.periods.sides import Sides
from models_app.models import AlgorithmModel, Level, Period
from tests.refreshing import refresh_health
from tests.simulated import EVEN, decide, report, serve


@pytest.fixture
def shop(api):
    api.create("ab", control={"offerId": "a", "share": 0.2}, **EVEN)
    return AlgorithmModel.objects.get()


def figures(api, what="control"):
    refresh_health(AlgorithmModel.objects.get())
    return api.get("health")[what]


def test_health_gives_what_the_bandit_earned_over_the_control(api, shop):
    empty = {
        "offerId": "a",
        "policy": None,
        "decisions": 0,
        "mean": None,
        "banditDecisions": 0,
        "banditMean": None,
        "capped": False,
        "lift": None,
    }
    assert figures(api) == empty
    decisions = [each for hours_ago in (30, 0) for each in serve(shop, {"a": 0.1, "b": 0.7}, 1000, hours_ago)]
    report(decide(shop, 50, offerIds=["b"]), outcome="click")  # on neither side
    control, held_out = figures(api), sum(each["holdout"] for each in decisions)
    assert (control["decisions"], control["banditDecisions"]) == (held_out, 2000 - held_out)
    earned = control["mean"] * held_out + control["banditMean"] * (2000 - held_out)
    assert earned == pytest.approx(sum(reward for _, reward in api.counts().values()) - 50)
    assert control["lift"]["value"] == pytest.approx(control["banditMean"] - control["mean"])
    assert 0 < control["lift"]["interval"][0] < 0.3 < control["lift"]["interval"][1]
    assert {arm["offerId"]: arm["probability"] for arm in figures(api, "arms")} == pytest.approx(
        {"a": 0.6, "b": 0.4}
    )


def test_the_comparison_starts_again_when_the_control_changes_or_an_arm_is_reset(api, shop):
    def compared():
        control = figures(api)
        return control["decisions"] + control["banditDecisions"]

    for change in (
        lambda: api.patch(config={"control": {"offerId": "a", "share": 0.5}}),
        lambda: api.patch(config={"control": {"offerId": "b", "share": 0.5}}),
        lambda: api.post("reset-offer", offerId="a"),
    ):
        report(decide(shop, 40), outcome="dismiss")
        api.patch(config={"minEpsilon": 0.2})
        assert compared() == 40
        change()
        assert compared() == 0
    api.patch(config={"control": None})
    assert figures(api) is None


def test_a_retraction_leaves_the_figures_and_an_erased_customer_leaves_no_trace(api, shop):
    def buckets_used():
        refresh_health(shop)
        return (Sides.from_bytes(Period.objects.get(level=Level.EVERYTHING).sides).sums[:, 0] > 0).sum()

    report(decide(shop, 200, customerId="busy"), outcome="click")
    assert buckets_used() == 1
    before = figures(api)
    api.ok("POST", "customers/erase", {"customerIds": ["busy"]})
    assert buckets_used() > 50
    assert figures(api) == before
    api.post("retractions", to=clock.iso(clock.utcnow()))
    assert figures(api)["decisions"] == figures(api)["banditDecisions"] == 0


def test_one_busy_customer_does_not_look_like_wrong_propensities(api, shop):
    api.patch(config={"control": {"offerId": "a", "share": 0.5}})
    decisions = decide(shop, 1000, customerId="busy")
    report(decisions[::2], outcome="click")
    assert "allocation_mismatch" not in [finding["code"] for finding in figures(api, "findings")]
