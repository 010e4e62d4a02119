import pytest

from models_app.repairs.resuming import resume_repairs
from tests.logins import logged_in
from tests.refreshing import run_worker
from tests.support import wait_out_silence


def shown(api):
    health = api.get("health")
    assert ("These counts are not complete yet" in logged_in("viewer").get("/models/m/").text) == health[
        "stillCounting"
    ]
    return sum(arm["awaiting"] for arm in health["arms"]), health["stillCounting"]


@pytest.mark.parametrize("wait", [10, None])
def test_after_a_burst_awaiting_is_exact_without_a_worker(api, wait):
    api.create(rewardWaitSeconds=wait)
    api.score_many(30)
    assert shown(api) == (30, False)
    api.score_many(70)
    assert shown(api) == (100, False)
    run_worker()
    assert shown(api) == (100, False)


def test_under_heavy_traffic_the_few_that_await_are_counted_exactly(api):
    api.create()
    api.score_many(100)
    wait_out_silence()
    api.score_many(7)
    assert shown(api) == (7, False)


def test_during_a_long_repair_health_says_that_it_is_still_counting(api):
    api.create(rewardWaitSeconds=None)
    api.score_many(30)
    api.patch(config={"rewardWaitSeconds": 10})
    wait_out_silence()
    assert shown(api) == (30, True)
    resume_repairs()
    assert shown(api) == (0, False)
