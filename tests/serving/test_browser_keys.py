"""What a key that is published in a page can and cannot do."""

from ipaddress import ip_network
from types import SimpleNamespace

import pytest

from models_app.accounts.keys import create_key
from models_app.accounts.rate_limit import RateLimit
from models_app.models import Decision
from tests.support import Api, pass_time

SITE = "https://shop.example.com"
FROM_SITE = {"Origin": SITE}
SCORE = "algorithm-models/m/score"


@pytest.fixture
def page(api, client_with, monkeypatch):
    monkeypatch.setattr("models_app.api.browsers._calls", RateLimit())
    api.create({"a": {"label": "A", "payload": {"score": 1}}}, beaconOutcomes=["click"], autoAddArms=True)
    return client_with(create_key(name="p", role="browser", models=["m"], origins=[SITE], actor="tests")[1])


def test_it_scores_and_reports_and_learns_no_figure_of_the_model(api, page):
    decision = page.ok("POST", SCORE, {"customerId": "c", "limit": 100}, FROM_SITE)
    assert page.last["Access-Control-Allow-Origin"] == SITE
    assert "Access-Control-Allow-Credentials" not in page.last
    assert decision.keys() - {"holdout"} == {"recommendationId", "offerId", "label", "payload"}
    assert decision["payload"] == {"score": 1}
    click = {"recommendationId": decision["recommendationId"], "outcome": "click"}
    receipt = page.ok("POST", "respond", click, FROM_SITE)
    assert (receipt["status"], "reward" in receipt) == ("recorded", False)
    assert api.counts() == {"a": (1, 1)}


def test_it_is_not_told_why_a_customer_gets_no_offer(api, page):
    def refusal(**body):
        return page.error("POST", SCORE, {"customerId": "kim", **body}, FROM_SITE)

    api.patch("arms/a", limits=[{"of": "complaint", "max": 1, "perCustomer": True}], audience={"land": "de"})
    outside = refusal()
    api.respond(api.score(customerId="kim", attributes={"land": "de"}), "complaint")
    assert refusal(attributes={"land": "de"}) == refusal(attributes={"land": "de"}, dryRun=True) == outside
    api.post("arms", offerId="b")
    assert "excluded" not in page.ok("POST", SCORE, {"customerId": "kim", "dryRun": True}, FROM_SITE)


@pytest.mark.parametrize(
    "origin", [None, "null", "http://shop.example.com", f"{SITE}:8443", f"{SITE}.evil.test"]
)
def test_it_works_from_no_other_origin(api, page, origin):
    assert page.error("POST", SCORE, {}, {"Origin": origin} if origin else {})["status"] == 403
    assert "Access-Control-Allow-Origin" not in page.last
    assert api.get("decisions")["data"] == []


@pytest.mark.parametrize(
    "change",
    [{"outcome": "convert"}, {"reward": 1}, {"conversionValue": 5}, {"customerId": "c"},
     {"idempotencyKey": "k"}, {"timestamp": "2026-01-01T00:00:00Z"}, {"recommendationId": "0" * 32}],
)  # fmt: skip
def test_it_reports_only_a_beacon_outcome_by_id(api, page, change):
    click = {"recommendationId": api.score()["recommendationId"], "outcome": "click"}
    assert page.error("POST", "respond", click | change, FROM_SITE)["status"] == 403
    assert page.last["Access-Control-Allow-Origin"] == SITE
    assert api.counts() == {"a": (0, 0)}


def test_a_new_idempotency_key_does_not_make_a_click_count_again(api, page):
    click = {"recommendationId": api.score()["recommendationId"], "outcome": "click"}
    sent = [page.ok("POST", "respond", click, FROM_SITE | {"Idempotency-Key": key}) for key in "xy"]
    assert [receipt["status"] for receipt in sent] == ["recorded", "duplicate"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_it_adds_no_arm(api, page, dry_run):
    assert (
        page.error("POST", SCORE, {"offerIds": ["a", "new"], "dryRun": dry_run}, FROM_SITE)["status"] == 403
    )
    assert list(api.counts()) == ["a"]


@pytest.mark.parametrize("path", [SCORE, "recommend"])
def test_its_idempotency_keys_are_apart_from_a_servers(api, page, path):
    def decide(caller, key, **body):
        return caller.ok("POST", path, {"idempotencyKey": key, **body}, FROM_SITE)["recommendationId"]

    assert decide(api, "order-1", customerId="c") != decide(page, "order-1") == decide(page, "order-1")
    assert decide(page, "order-2", customerId="someone") != decide(api, "order-2", customerId="c")


@pytest.mark.parametrize(("path", "body"), [(SCORE, {}), ("recommend", {"modelKey": "m"})])
def test_it_cannot_preview_a_draft(api, page, path, body):
    api.patch(status="draft")
    assert page.error("POST", path, {"dryRun": True, **body}, FROM_SITE)["status"] == 403


def test_a_page_cannot_read_the_reply_to_a_secret_key(api, page):
    api.ok("POST", SCORE, {}, FROM_SITE)
    assert "Access-Control-Allow-Origin" not in api.last


def test_a_browser_may_ask_before_a_score_but_not_before_other_calls(db):
    asking = Api()
    assert asking.send("OPTIONS", SCORE, headers=FROM_SITE) == (204, None)
    assert "X-API-Key" in asking.last["Access-Control-Allow-Headers"]
    assert asking.error("OPTIONS", f"{SCORE}/bulk", headers=FROM_SITE)["status"] == 405


def test_an_address_that_calls_too_often_must_wait(api, page, settings):
    settings.BROWSER_CALLS_PER_MINUTE, settings.TRUSTED_PROXIES = 2, ()
    claims = [FROM_SITE | {"X-Forwarded-For": f"203.0.113.{number}"} for number in range(3)]
    assert [page.send("POST", SCORE, {}, headers)[0] for headers in claims] == [200, 200, 429]
    assert 0 < int(page.last["Retry-After"]) <= 30
    assert page.last["Access-Control-Allow-Origin"] == SITE
    assert len(api.score_many(5)) + 2 == len(api.get("decisions")["data"])


def test_behind_a_proxy_each_visitor_has_a_limit_of_their_own(page, settings):
    settings.BROWSER_CALLS_PER_MINUTE = 1
    visitors = {
        "203.0.113.1": 200,
        "203.0.113.2:50001": 200,
        "203.0.113.2:50002": 429,
        "203.0.113.3, 203.0.113.1": 429,  # the first is the visitor's own claim
        "2001:db8::1": 200,
        "2001:db8::2": 429,
    }
    for address, status in visitors.items():
        assert page.send("POST", SCORE, {}, FROM_SITE | {"X-Forwarded-For": address})[0] == status, address


def test_calls_come_back_evenly_and_memory_is_bounded(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1000)
    monkeypatch.setattr("models_app.accounts.rate_limit.time", clock)
    limit = RateLimit(most_addresses=10)
    assert [limit.take("busy", 3) for _ in range(4)] == [0, 0, 0, 20]
    for number in range(100):
        assert (limit.take(str(number), 3), limit.take("busy", 3)) == (0, 20)
    assert len(limit._rested_at) == 10
    clock.monotonic = lambda: 1025
    assert [limit.take("busy", 3) for _ in range(2)] == [0, 15]


@pytest.fixture
def sticky(api, page):
    api.post("arms", offerId="b")
    api.patch(config={"stickySeconds": 600, "attributionSeconds": 600, "beaconOutcomes": None})


def in_page(page, **body):
    return page.ok("POST", SCORE, {"customerId": "c", **body}, FROM_SITE)


def buys(api, key="order"):
    return api.respond(None, "convert", modelKey="m", customerId="c", idempotencyKey=key)


def test_it_can_neither_fetch_nor_replace_a_servers_sticky_decision(api, page, sticky):
    servers = api.score(customerId="c", offerIds=["a"])
    assert in_page(page)["recommendationId"] != servers["recommendationId"]
    own = in_page(page, offerIds=["b"])
    assert in_page(page) == own
    assert api.score(customerId="c")["recommendationId"] == servers["recommendationId"]
    assert buys(api)["recommendationId"] == servers["recommendationId"]


def test_it_cannot_choose_the_offer_that_a_server_will_give(api, page, sticky):
    planted = in_page(page)
    assert api.score(customerId="c")["recommendationId"] != planted["recommendationId"]


def test_it_cannot_bury_a_servers_decision_under_its_own(api, page, monkeypatch):
    monkeypatch.setattr("models_app.ledger.queries.STICKY_WINDOW", 3)
    monkeypatch.setattr("models_app.ledger.queries.CUSTOMER_WINDOW", 3)
    servers = api.score(customerId="c")["recommendationId"]
    for _ in range(4):
        in_page(page)
    api.patch(config={"stickySeconds": 600})
    assert api.score(customerId="c")["recommendationId"] == buys(api)["recommendationId"] == servers


def test_a_purchase_finds_its_decision_if_no_servers_can_count_it(api, page, sticky):
    own = in_page(page)
    assert buys(api)["recommendationId"] == own["recommendationId"]
    api.score(customerId="c")
    pass_time(700)
    own = in_page(page)
    assert buys(api, "later")["recommendationId"] == own["recommendationId"]


def test_by_default_a_page_reports_views_clicks_and_dismissals_of_its_own_decisions(
    api, page, browser, sticky
):
    def status(decision, outcome):
        report = {"recommendationId": decision["recommendationId"], "outcome": outcome}
        return browser.send("POST", "beacon", report)[0]

    own, servers = in_page(page), api.score()
    assert [status(own, name) for name in ("impression", "dismiss", "click", "convert")] == [
        204,
        204,
        204,
        403,
    ]
    assert status(servers, "click") == 403
    api.patch(config={"beaconOutcomes": []})
    assert status(in_page(page, customerId="d"), "click") == 403


def test_a_named_proxy_that_passes_no_address_on_is_not_taken_for_a_visitor(api, page, settings):
    settings.TRUSTED_PROXIES = (ip_network("127.0.0.1"),)
    in_page(page)
    assert Decision.objects.get().browser_address == 0
