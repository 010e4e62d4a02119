import pytest


@pytest.fixture
def click(api):
    api.create("a", beaconOutcomes=["Click"])
    return {"recommendationId": api.score()["recommendationId"], "outcome": "click"}


def test_a_browser_reports_with_no_key_from_any_origin_and_counts_once(api, browser, click):
    origin = "https://shop.example"
    for _ in range(2):
        browser.send("POST", "beacon", click, {"Origin": origin, "Content-Type": "text/plain"})
        reply = browser.last
        assert (reply.status_code, reply.content) == (204, b"")
        assert reply["Access-Control-Allow-Origin"] == origin
    assert browser.send("OPTIONS", "beacon", headers={"Origin": origin}) == (204, None)
    assert api.counts() == {"a": (1, 1)}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"outcome": "convert"}, 403),
        ({"reward": 1}, 400),
        ({"idempotencyKey": "k"}, 400),
        ({"recommendationId": "0" * 32}, 404),
    ],
)
def test_a_beacon_takes_a_listed_name_and_nothing_else(api, browser, click, change, status):
    assert browser.error("POST", "beacon", {**click, **change})["status"] == status
    assert api.counts() == {"a": (0, 0)}


def test_a_header_key_does_not_let_a_browser_count_twice(api, browser):
    api.create("a", rewardType="continuous", outcomeRewards={"like": 5}, beaconOutcomes=["like"])
    like = {"recommendationId": api.score()["recommendationId"], "outcome": "like"}
    for key in "12":
        browser.ok("POST", "beacon", like, {"Idempotency-Key": key})
    assert api.counts() == {"a": (1, 5)}
