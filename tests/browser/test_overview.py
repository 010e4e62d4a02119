import pytest
from playwright.sync_api import expect

from tests.simulated import bandit

pytestmark = pytest.mark.browser


def test_a_refresh_keeps_the_search_the_page_and_what_is_being_typed(page_as, check_page, monkeypatch):
    monkeypatch.setattr("models_app.health.overview.PAGE_SIZE", 2)
    for key in ("banner", "mail-1", "mail-2", "mail-3"):
        bandit(key)
    page = page_as("viewer", phone=True)
    page.goto("/")
    search = page.get_by_role("searchbox")
    search.fill("mail")
    search.press("Enter")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("[data-model]")).to_have_count(1)
    search.fill("half a wo")
    bandit("mail-4")
    bandit("zebra")
    page.evaluate("htmx.trigger('#live', 'refresh')")
    expect(page.locator("[data-model] th a")).to_have_text(["mail-3", "mail-4"])
    expect(search).to_be_focused()
    expect(search).to_have_value("half a wo")
    check_page(page)
