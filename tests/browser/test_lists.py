"""Model Health for a model with ranked lists and a control group."""

import pytest
from playwright.sync_api import expect

from tests.health.test_lists import browse

pytestmark = pytest.mark.browser


def test_the_control_and_the_slots_fit_a_phone(api, page_as, check_page):
    arms = {
        offer: {"prior": {"alpha": alpha, "beta": 5}}
        for offer, alpha in {"a": 1, "b": 4, "c": 3, "d": 2}.items()
    }
    api.create(arms, control={"offerId": "a", "share": 0.3})
    browse(api, {"a": 0.1, "b": 0.7, "c": 0.5, "d": 0.4}, 500)
    page = page_as("admin", phone=True)
    page.goto("/models/m/")
    expect(page.locator(".figures")).to_contain_text("clicks (95% sure: +")
    expect(page.locator("#slots tbody tr")).to_have_count(3)
    check_page(page)
