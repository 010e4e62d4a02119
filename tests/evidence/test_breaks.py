"""A leader whose clicks stop, and what must not be taken for one. Only clicks are reported."""

import pytest

from models_app.ledger.waves import begin_wave
from models_app.models import AlgorithmModel
from tests.support import pass_time

WORKING, BROKEN, DARK = (
    {"a": 0.3, "b": 0.15, "c": 0.1},
    {"a": 0, "b": 0.15, "c": 0.1},
    dict.fromkeys("abc", 0),
)


def visit(shop, rates, batches=1, size=100):
    for _ in range(batches):
        shop.visit([{}] * size, lambda _, offer: rates[offer], zeros=False)
        pass_time(30)
        shop.fit()


def findings(api):
    return {each["code"]: each for each in api.get("health")["findings"]}


@pytest.fixture
def led(api, shop):
    """The offer a has nearly all the traffic."""
    api.create("abc", modelType="auto", minEpsilon=1)
    visit(shop, WORKING, size=500)
    api.patch(config={"minEpsilon": 0.01})
    visit(shop, WORKING, 2, 250)
    assert shop.chances()["a"] > 0.95


def test_a_broken_leader_is_left_named_and_taken_back_once_mended(api, shop, led):
    visit(shop, BROKEN)
    assert shop.chances()["a"] < 0.34
    assert (list(findings(api)), api.get("health")["verdict"]["state"]) == (["outcomes_gap"], "undecided")
    assert "“a” alone has broken" in findings(api)["outcomes_gap"]["message"]
    visit(shop, BROKEN, 2)
    assert shop.chances()["a"] < 0.02
    found, health = findings(api), api.get("health")
    assert (list(found), found["offer_broken"]["offerId"]) == (["offer_broken"], "a")
    assert (health["best"]["offerId"], health["verdict"]["offerId"]) != ("a", "a")
    visit(shop, WORKING, 4, 400)
    assert shop.chances()["a"] > 0.9
    assert "offer_broken" not in findings(api)


@pytest.mark.parametrize("batches", [1, 12], ids=["suspect", "broken"])
def test_no_rule_ships_anything_while_the_leader_is_down(api, shop, led, batches):
    visit(shop, BROKEN, batches)
    api.patch(config={"finishWhen": {"expectedLoss": 0.1, "winner": True}})
    shop.fit()
    assert api.get()["status"] == "active"


@pytest.mark.parametrize("repair", [("reset-offer", {"offerId": "a"}), ("retire-arms", {"offerIds": ["a"]})])
def test_a_repair_ends_the_finding_at_once(api, shop, led, repair):
    visit(shop, BROKEN, 3)
    api.post(repair[0], **repair[1])
    assert "offer_broken" not in findings(api)


def test_a_tracking_outage_costs_a_short_test_and_no_finding(api, shop, led):
    visit(shop, DARK, 3)
    assert shop.chances()["a"] > 0.9
    visit(shop, WORKING, 2)
    assert shop.chances()["a"] > 0.5
    assert "offer_broken" not in findings(api)


@pytest.mark.parametrize(("size", "assigned"), [(200, True), (3000, False)])
def test_an_unreported_mailing_among_visitors_changes_nothing(api, shop, led, size, assigned):
    pass_time(3600)
    if assigned:
        begin_wave(AlgorithmModel.objects.get(), "list", size)
    for first in range(0, size, 1000):
        api.score_many(min(size - first, 1000))
    pass_time(3600)
    shop.fit()
    assert shop.chances()["a"] > 0.95
    visit(shop, WORKING)
    assert shop.chances()["a"] > 0.5
    assert "offer_broken" not in findings(api)


def test_slow_rewards_raise_no_suspicion(api, shop):
    api.create("ab", modelType="auto")
    for _ in range(2):
        decisions = api.score_many(300)
        pass_time(7200)
        shop.send(
            [
                {"recommendationId": each["recommendationId"], "outcome": "click"}
                for each in decisions[::3]
                if each["offerId"] == "a"
            ]
        )
        shop.fit()
    api.score_many(300)
    pass_time(86_400)
    shop.fit()
    assert shop.chances()["a"] > 0.95


def test_a_policy_that_goes_by_totals_gets_the_finding_too(api, shop):
    api.create("abc", epsilon=0.5, decayRate=0)
    visit(shop, WORKING, size=500)
    visit(shop, BROKEN, size=500)
    assert findings(api)["offer_broken"]["offerId"] == "a"
