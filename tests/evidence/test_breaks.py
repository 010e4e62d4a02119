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


IMAGES = {"x": 1, "y": 0.7, "z": 0.6}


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
    assert "only what was being served has broken" in findings(api)["outcomes_gap"]["message"]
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


def layout_visit(shop, down, batches):
    """The headline a is far ahead, and `down` are the ids, or the parts of ids, that earn nothing."""
    rates = {
        f"{head}|{image}": rate * factor for head, rate in WORKING.items() for image, factor in IMAGES.items()
    }
    visit(shop, {offer: rate * (down not in offer) for offer, rate in rates.items()}, batches)


@pytest.mark.parametrize(("down", "says"), [("a|", "Every offer whose head is ‘a’"), ("a|x", "“a|x” fell")])
def test_a_broken_part_is_told_from_a_broken_combination(api, shop, down, says):
    api.ok("POST", "algorithm-models", {"key": "m", "factors": {"head": list("abc"), "image": list(IMAGES)}})
    api.patch(config={"minEpsilon": 1})
    layout_visit(shop, "none", 10)
    api.patch(config={"minEpsilon": 0.01})
    layout_visit(shop, "none", 6)
    layout_visit(shop, down, 12)
    (found,) = [each for each in api.get("health")["findings"] if each["code"] == "offer_broken"]
    assert found["message"].startswith(says)
    chances = shop.chances(limit=9)
    assert sum(chance for offer, chance in chances.items() if down in offer) < 0.03
    assert down != "a|x" or chances["a|y"] > 0.5


def test_an_outage_for_one_kind_of_visitor_breaks_no_offer(api, shop):
    api.create("ab", modelType="auto", personalizeBy=["os"])
    visitors = [{"attributes": {"os": os}} for os in "ab"] * 50
    for batch in range(24):
        dark = "a" if batch >= 14 else None
        shop.visit(
            visitors,
            lambda who, offer, dark=dark: (
                (0.3 if who["attributes"]["os"] == offer else 0.1) * (who["attributes"]["os"] != dark)
            ),
            zeros=False,
        )
        pass_time(30)
        shop.fit()
        assert "offer_broken" not in findings(api)


def test_a_suspect_that_earns_again_is_cleared_without_the_worker(api, shop, led):
    visit(shop, DARK)
    assert shop.chances()["a"] < 0.34
    shop.visit([{}] * 300, lambda _, offer: WORKING[offer], zeros=False)
    assert shop.chances()["a"] > 0.9


def test_a_break_in_single_calls_stays_in_view_when_another_offer_earns(api, shop, led):
    """The leader's last reward and its silence fall in one period, with no pause between them."""
    for rates in (WORKING,) * 2 + (BROKEN,) * 6:
        shop.visit([{}] * 20, lambda _, offer, rates=rates: rates[offer], zeros=False)
        pass_time(0.5)
    api.respond(api.score(offerIds=["b"]))
    pass_time(2)
    shop.fit()
    assert shop.chances()["a"] < 0.34
