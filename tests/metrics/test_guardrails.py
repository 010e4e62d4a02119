"""Guardrails withhold an arm that clearly does harm, and `side_effect` asks for one."""

import re

import pytest
from django.urls import reverse

from models_app.models import AuditEntry
from tests.metrics.shop import by_offer, findings, refreshed, send, some, visit
from tests.simulated import EVEN, report
from tests.support import pass_time

GUARDED = {"unsubscribe": {"guardrail": {"maxWorse": 0.5}}}
LATENCY = {"latency": {"kind": "measure", "better": "lower", "guardrail": {"limit": 2000}}}


def trade(api, unsubscribes, count=1200):
    """b gets the most clicks."""
    decisions = visit(count)
    send(decisions, {"a": 0.1, "b": 0.4, "c": 0.1}, outcome="click")
    send(decisions, unsubscribes, outcome="unsubscribe")
    return refreshed(api)


def test_an_arm_past_its_guardrail_is_withheld_until_released_and_then_judged_anew(api):
    api.create("abc", modelType="fixed_split", metrics=GUARDED)
    health = trade(api, {"a": 0.05, "b": 0.3, "c": 0.07})

    assert by_offer(health, "status") == {"a": "active", "b": "withheld", "c": "active"}
    assert findings(health)["guardrail_breached"]["repair"] == {
        "action": "release",
        "values": {"offerId": "b"},
    }
    assert "“b” has 30" in AuditEntry.objects.get(action="withhold").summary
    assert "b" not in {each["offerId"] for each in visit(50)}
    assert api.error("POST", "algorithm-models/m/score", {"offerIds": ["b"]})["code"] == "no_eligible_offer"
    assert api.error("POST", "algorithm-models/m/finish", {"offerId": "b"})["status"] == 409

    copy = api.get()
    api.patch(**copy), api.patch("arms/b", status="active", label="Coupon")
    assert by_offer(refreshed(api), "status")["b"] == "withheld"
    twin = api.ok("POST", "algorithm-models", copy | {"key": "twin"})
    assert twin["modelState"]["arms"]["b"]["withheldBy"] == "unsubscribe"
    api.ok("DELETE", "algorithm-models/twin")

    api.patch("arms/b", status="active")
    api.patch(**copy)  # a stale copy does not withhold it again
    pass_time(3600)
    assert findings(trade(api, {"a": 0.05, "b": 0.05})) == {}
    pass_time(86_400)
    assert by_offer(trade(api, {"a": 0.05, "b": 0.6}), "status")["b"] == "withheld"

    api.patch(config={"metrics": {}})
    assert by_offer(api.get("health"), "status")["b"] == "active"
    assert (
        "eleased “b”, since the guardrail on unsubscribe is gone" in AuditEntry.objects.latest("id").summary
    )


def test_the_last_arm_is_never_withheld(api):
    api.create(modelType="fixed_split", metrics=LATENCY)
    decisions = visit(200)
    (
        send(decisions, {"a": 1}, measures={"latency": 2500}),
        send(decisions, {"b": 1}, measures={"latency": 9000}),
    )
    health = refreshed(api)
    assert sorted(by_offer(health, "status").values()) == ["active", "withheld"]
    assert [each["severity"] for each in health["findings"]] == ["critical", "warning"]

    served = api.score()["offerId"]
    api.patch(f"arms/{served}", status="retired")
    assert api.score()["offerId"] != served


def test_a_floor_on_a_rate_waits_for_the_outcomes(api):
    api.create(modelType="fixed_split", metrics={"click": {"guardrail": {"limit": 0.2}}})
    decisions = visit(1000)
    assert findings(refreshed(api)) == {}
    send(decisions, {"a": 0.3, "b": 0.02}, outcome="click")
    assert by_offer(refreshed(api), "status") == {"a": "active", "b": "withheld"}


@pytest.mark.parametrize(
    ("policy", "config"),
    [
        ("auto", {}),
        ("fixed_split", {}),
        ("epsilon_greedy", {"control": {"offerId": "a", "share": 0.04}}),
        ("auto", {"control": {"offerId": "b", "share": 0.5}, "baseline": "a"}),
        ("auto", {"control": {"policy": {"modelType": "thompson_bandit"}, "share": 0.5}}),
    ],
)
def test_the_baseline_keeps_a_tenth(api, policy, config):
    arms = {"a": {"pulls": 9000, "totalReward": 90}, "b": {"pulls": 9000, "totalReward": 900, "weight": 99}}
    api.create(arms, modelType=policy, metrics=GUARDED, **config)
    own = [each for each in visit(2000) if each["offerId"] == "a"]
    assert len(own) == pytest.approx(200, abs=40)
    assert own[0]["propensity"] == by_offer(api.get("health"), "probability")["a"] == pytest.approx(0.1)


def test_a_side_effect_holds_the_finish_and_its_repair_withholds_the_offer(api):
    api.create("abc", modelType="fixed_split", finishWhen={"winner": True})
    health = trade(api, {"a": 0.05, "b": 0.3, "c": 0.05})
    found = findings(health)["side_effect"]
    assert (health["verdict"]["offerId"], found["offerId"], api.get()["status"]) == ("b", "b", "active")

    api.patch(config=found["repair"]["values"])
    assert list(findings(refreshed(api))) == ["guardrail_breached"]
    assert api.get()["status"] == "active"


def test_no_rule_ships_an_offer_while_it_looks_past_a_guardrail(api):
    api.create(
        modelType="fixed_split",
        finishWhen={"winner": True},
        metrics={"unsubscribe": {"guardrail": {"maxWorse": 1}}},
    )
    health = trade(api, {"a": 0.05, "b": 0.13})
    assert (health["verdict"]["offerId"], findings(health), api.get()["status"]) == ("b", {}, "active")
    trade(api, {"a": 0.05, "b": 0.05})
    assert api.get()["shippedOffer"] == "b"


@pytest.mark.parametrize(
    ("metrics", "advice"), [({}, "Add a guardrail"), (GUARDED, "until the guardrail can tell")]
)
def test_a_harm_that_is_only_suspected_holds_the_finish_and_the_advice_to_ship(
    api, admin_client, metrics, advice
):
    api.create(modelType="fixed_split", finishWhen={"winner": True}, metrics=metrics)
    health = trade(api, {"a": 0.02, "b": 0.045})
    assert (health["verdict"]["offerId"], findings(health), api.get()["status"]) == ("b", {}, "active")
    page = admin_client.get(reverse("health", args=["m"])).text
    assert "it may do harm" in page
    assert advice in page


def test_a_guardrail_that_gets_no_values_is_reported_unless_its_outcome_may_just_be_rare(api):
    guardrail = GUARDED["unsubscribe"]
    api.create(modelType="fixed_split", metrics={"unsubscribes": guardrail, "complaint": guardrail} | LATENCY)
    found = trade(api, {"a": 0.02, "b": 0.02}, count=2000)["findings"]
    assert [each["code"] for each in found] == ["guardrail_unreported"]
    assert set(re.findall(r"No (\w+) has come", found[0]["message"])) == {"unsubscribes", "latency"}


def test_an_offer_that_only_a_segment_gets_has_side_effects_too(api):
    api.create("acb", modelType="auto", personalizeBy=["device"])
    decisions = visit(900)
    send(decisions, {"a": 0.1, "b": 0.1, "c": 0.4}, outcome="click")
    send(decisions, {"a": 0.01, "b": 0.3}, outcome="unsubscribe")
    assert findings(refreshed(api))["side_effect"]["offerId"] == "b"


@pytest.mark.parametrize(("returned", "codes"), [(0.3, []), (0.6, ["side_effect"])])
def test_refunds_that_only_grow_with_sales_are_no_side_effect(api, returned, codes):
    api.create(modelType="fixed_split")
    decisions = visit(1200)
    sold = some(decisions, "a", 0.1) + some(decisions, "b", 0.4)
    report(sold, outcome="convert"), send(sold, {"a": 0.3, "b": returned}, outcome="refund")
    assert list(findings(refreshed(api))) == codes


def test_a_baseline_that_has_ended_gives_way_and_the_guardrail_goes_on(api):
    arms = {"c": {"endsAt": "2020-01-01T00:00:00Z"}, "a": {}, "b": {}}
    api.create(arms, modelType="fixed_split", metrics=GUARDED, baseline="c")
    health = trade(api, {"a": 0.02, "b": 0.3})
    assert (health["baseline"], by_offer(health, "status")["b"]) == ("a", "withheld")


@pytest.mark.parametrize(("quality", "status"), [(0, "withheld"), (0.07, "active")])
def test_a_constant_measure_is_past_its_limit_at_zero_and_not_at_the_limit(api, quality, status):
    for better in ("higher", "lower")[: 1 + bool(quality)]:
        metrics = {"quality": {"kind": "measure", "better": better, "guardrail": {"limit": 0.07}}}
        api.patch(config={"metrics": metrics}) if better == "lower" else api.create(metrics=metrics, **EVEN)
        send(visit(400), {"b": 1}, measures={"quality": quality})
        assert by_offer(refreshed(api), "status")["b"] == status


def test_an_offer_is_not_withheld_for_outcomes_that_still_have_time_to_come(api):
    api.create(
        modelType="fixed_split",
        rewardWaitSeconds=86_400,
        metrics={"convert": {"guardrail": {"maxWorse": 0.2}}},
    )
    send(visit(1000), {"a": 0.2}, outcome="convert")
    assert by_offer(refreshed(api), "status")["b"] == "active"
    pass_time(90_000)
    assert by_offer(refreshed(api), "status")["b"] == "withheld"


def test_the_lower_slots_of_a_split_log_their_true_chances_beside_the_baselines_tenth(api):
    api.create({"a": {}, "b": {"weight": 20}, "c": {"weight": 20}}, modelType="fixed_split", metrics=GUARDED)
    lists = (api.recommend(customerId=number, limit=2, dryRun=True)["decisions"] for number in range(60))
    logged = {round(second["propensity"], 4) for _, second in lists if second["offerId"] == "a"}
    assert logged == {round(0.1 / 0.55, 4)}
