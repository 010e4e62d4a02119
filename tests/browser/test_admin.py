import pytest
from playwright.sync_api import expect

from models_app.admin.display import url
from models_app.models import AlgorithmModel, Decision, User
from tests.logins import PASSWORD
from tests.support import THREE_ARMS

pytestmark = pytest.mark.browser


@pytest.fixture
def model(transactional_db, api):
    api.ok("POST", "algorithm-models", {**THREE_ARMS, "key": "m"})
    api.post("snapshots")
    return AlgorithmModel.objects.get()


def test_an_admin_logs_in_reads_the_bars_and_resets_an_arm(page_as, api, model):
    User.objects.create_superuser("admin", password=PASSWORD)
    page = page_as(None)
    page.goto("/models/m/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()

    cashback = page.locator('[data-offer="off-cashback"]')
    expect(page.get_by_role("heading", name="Bandit Arms — Eps-greedy")).to_be_visible()
    expect(cashback).to_contain_text("65.0%")
    assert float(cashback.get_by_role("meter").get_attribute("aria-valuenow")) == 1
    bar, shorter = (page.locator(f'[data-offer="{offer}"] .bar') for offer in ("off-cashback", "off-travel"))
    assert bar.bounding_box()["width"] / shorter.bounding_box()["width"] == pytest.approx(65 / 30, rel=0.05)
    expect(page.locator("#exploration .scatterlayer .trace")).not_to_have_count(0)

    page.goto(url(model))
    cashback.get_by_role("link", name="Reset").click()
    page.get_by_label("Prior successes").fill("22")
    page.get_by_label("Prior failures").fill("80")
    page.get_by_role("button", name="Preview").click()
    served, counts = (page.get_by_role("row", name="off-cashback").nth(table) for table in (0, 1))
    expect(served).to_contain_text("94.9% → ")
    expect(counts).to_contain_text("100 → 0")
    page.get_by_role("button", name="Reset the arm").click()
    page.get_by_role("link", name="Model Health").click()

    expect(cashback).to_contain_text("no pulls yet")
    assert float(cashback.get_by_role("meter").get_attribute("aria-valuenow")) == 0
    assert api.counts() == {"off-travel": (100, 30), "off-cashback": (0, 0), "off-nofee": (100, 18)}


def test_a_browser_sends_only_the_setting_that_was_changed(page_as, check_page, api, model):
    api.patch(description="two\nlines", config={"outcomeRewards": {"buy": 1, "like": 0.5}})
    page = page_as("editor", dark=True)
    page.goto(url(model))
    check_page(page)
    api.patch(description="newer", config={"outcomeRewards": {}, "requireImpression": True})

    page.get_by_label("Sticky").fill("60")
    page.keyboard.press("Enter")

    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    saved = api.get()
    settings = [saved["config"][name] for name in ("stickySeconds", "outcomeRewards", "requireImpression")]
    assert (saved["description"], settings) == ("newer", [60 * 86_400, {}, True])


def test_the_ledger_fits_a_phone(page_as, check_page, api, model):
    api.respond(api.score(customerId="c"))
    page = page_as("viewer", phone=True)

    page.goto(url(Decision, "changelist"))

    expect(page.get_by_text("counted")).to_have_count(1)
    check_page(page)
