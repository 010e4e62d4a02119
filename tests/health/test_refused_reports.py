"""Outcomes that a page reports for a real decision, and may not."""

import pytest

from models_app.accounts.keys import create_key
from tests.health.sending import click_all, findings, receipts
from tests.logins import logged_in
from tests.support import Api
from tests.web.pages import link_in, text_of

SITE = "https://shop.example.com"


def report(decision, outcome):
    return Api().send(
        "POST", "beacon", {"recommendationId": decision["recommendationId"], "outcome": outcome}
    )[0]


@pytest.fixture
def on_a_page(api):
    api.create()
    page = Api(create_key(name="p", role="browser", models=["m"], origins=[SITE], actor="tests")[1])
    return lambda: page.ok("POST", "algorithm-models/m/score", {}, {"Origin": SITE})


def test_a_first_refused_report_is_a_finding_that_its_repair_clears(api, on_a_page):
    api.patch(config={"beaconOutcomes": ["impression"]})
    decision = on_a_page()
    assert report(decision, "click") == 403
    assert receipts(api) == {"rejected": 1}
    repair = findings(api)["reports_refused"]["repair"]
    assert repair["values"] == {"beaconOutcomes": ["impression", "click"]}
    api.patch(config=repair["values"])
    assert findings(api) == {}
    assert (report(decision, "click"), api.counts()[decision["offerId"]]) == (204, (1, 1))


@pytest.mark.parametrize(
    ("name", "shown"), [("convert", "“convert”"), ("go to evil.test", "an unknown name")]
)
def test_a_visitor_cannot_write_the_repair_or_the_message(api, on_a_page, name, shown):
    report(on_a_page(), name)
    finding = findings(api)["reports_refused"]
    assert (f"reported {shown} for" in finding["message"], finding["repair"]["values"]) == (True, {})


@pytest.mark.parametrize(
    ("name", "reason", "is_listable"),
    [("click", "made with a browser key", True), ("refund", "needs an amount", False)],
)
def test_the_refusal_and_the_finding_give_the_real_reason(api, name, reason, is_listable):
    api.create()
    body = {"recommendationId": api.score()["recommendationId"], "outcome": name}
    refusal, finding = Api().error("POST", "beacon", body), findings(api)["reports_refused"]
    assert f"“{name}” for 1 decision" in finding["message"]
    for message in (refusal["message"], finding["message"]):
        assert (reason in message, "beaconOutcomes" in message) == (True, is_listable)


def test_going_back_to_the_default_clears_it(api, on_a_page):
    api.patch(config={"beaconOutcomes": []})
    report(on_a_page(), "click")
    assert list(findings(api)) == ["reports_refused"]
    api.patch(config={"beaconOutcomes": None})
    assert findings(api) == {}


def test_beside_good_outcomes_it_takes_three_decisions_and_clears_when_the_page_is_mended(api, on_a_page):
    click_all(api, api.score_many(3), "impression")
    decision = on_a_page()
    for _ in range(25):
        report(decision, "junk")
    assert findings(api) == {}
    for _ in range(2):
        report(on_a_page(), "junk")
    assert [each["severity"] for each in findings(api).values()] == ["warning"]
    click_all(api, api.score_many(25), "impression")
    assert findings(api) == {}


def test_the_page_lists_the_report_and_fills_in_the_repair(api, on_a_page):
    api.patch(config={"beaconOutcomes": ["impression"]})
    report(on_a_page(), "click")
    editor = logged_in("editor")
    page = editor.get("/models/m/")
    assert "rejected beacon" in text_of(logged_in("viewer").get("/models/m/receipts/"))
    form = editor.get(link_in(page, "Allow these reports")).context["form"]
    assert form["beacon_outcomes"].value() == "impression\nclick"
