import pytest

from tests.refreshing import run_worker
from tests.support import THREE_ARMS


def test_a_model_just_created_shows_its_winner_before_any_sweep(api):
    api.ok("POST", "algorithm-models", THREE_ARMS | {"key": "m"})
    health = api.get("health")
    assert health["verdict"] == {"state": "winner", "offerId": "off-cashback"}
    assert (health["leader"], health["totalPulls"]) == ("off-cashback", 300)
    assert (health["findings"], health["lift"], health["diagnosedAt"]) == ([], None, None)
    assert health["effectiveEpsilon"] == pytest.approx(0.1 / 1.3)
    assert health["arms"][0] == {
        "offerId": "off-cashback",
        "status": "active",
        "pulls": 100,
        "totalReward": 65,
        "mean": 0.65,
        "interval": pytest.approx([0.5525, 0.7364], abs=1e-4),
        "estimate": pytest.approx(0.65, abs=0.05),
        "estimateNote": "",
        "confidence": 1,
        "probability": pytest.approx(0.9487, abs=1e-4),
        "probabilityBest": pytest.approx(1, abs=1e-4),
        "awaiting": 0,
        "limits": [],
    }


def test_the_under_bar_is_relative_to_the_best_known_arm(api):
    api.create({"a": {"pulls": 400, "totalReward": 40}, "b": {"pulls": 100, "totalReward": 5}, "new": {}})
    arms = api.get("health")["arms"]
    assert [arm["confidence"] for arm in arms] == [1, 0.5, 0]
    assert (arms[2]["mean"], arms[2]["interval"]) == (None, None)


def test_a_finding_carries_a_repair_that_the_api_accepts(api):
    arms = {"a": {"pulls": 6000, "totalReward": 600}, "b": {"pulls": 6000, "totalReward": 900}}
    api.create(arms, epsilon=0.3, decayRate=0)
    (finding,) = api.get("health")["findings"]
    assert (finding["code"], finding["severity"], finding["offerId"]) == ("epsilon_high", "warning", None)
    api.patch(config=finding["repair"]["values"])
    assert api.get("health")["findings"] == []


def test_receipts_are_counted_at_once_and_the_lift_after_a_refresh(api):
    api.create()
    decisions = api.score_many(50)
    api.respond(decisions[0])
    api.respond(decisions[0])
    assert api.get("health")["outcomes"] == {"recorded": 1, "duplicate": 1, "ignored": 0, "rejected": 0}
    run_worker()
    lift = api.get("health")["lift"]
    assert (lift["decisions"], lift["value"], lift["interval"]) == (50, 0, [0, 0])


def test_health_and_timeseries_need_a_reader(api, api_as):
    api.create()
    for path in ("health", "timeseries"):
        assert api_as("viewer").get(path)
        assert api_as("client").error("GET", f"algorithm-models/m/{path}")["status"] == 403
        assert api.error("GET", f"algorithm-models/other/{path}")["status"] == 404
