"""Guardrails withhold an arm that clearly does harm, and `side_effect` asks for one."""

import pytest

from models_app.models import AuditEntry
from tests.metrics.shop import by_offer, findings, refreshed, send, visit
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
