import pytest

from tests.logins import logged_in
from tests.support import wait_out_silence


@pytest.fixture(autouse=True)
def a_short_count(monkeypatch):
    monkeypatch.setattr(awaiting, "MOST_COUNTED", 30)


def shown(api):
    health = api.get("health")
    assert ("still counting" in logged_in("viewer").get("/models/m/").text) == health["stillCounting"]
    return sum(arm["awaiting"] for arm in health["arms"]), health["stillCounting"]


@pytest.mark.parametrize("wait", [10, None])
def test_after_a_burst_health_says_that_it_is_still_counting(api, monkeypatch, wait):
    monkeypatch.setattr("models_app.health.sweep._LIVE_DECISIONS", 10)
    monkeypatch.setattr("models_app.health.sweep.period_size", lambda arms: 10)
    monkeypatch.setattr("models_app.health.periods.period_size", lambda arms: 10)
    api.create(rewardWaitSeconds=wait)
    api.score_many(30)
    assert shown(api) == (30, False)
    api.score_many(70)
    assert shown(api) == (30, True)
    diagnose_models()
    assert shown(api) == (100, False)


def test_under_heavy_traffic_the_few_that_await_are_counted_exactly(api):
    api.create()
    api.score_many(100)
    wait_out_silence()
    api.score_many(7)
    assert shown(api) == (7, False)
