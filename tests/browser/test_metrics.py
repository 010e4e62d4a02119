"""The table of metrics in a browser."""

import pytest
from playwright.sync_api import expect

from tests.web.test_metrics_page import shop  # noqa: F401

pytestmark = pytest.mark.browser


def test_the_table_keeps_its_place_through_a_refresh_and_fits_a_phone(page_as, shop, check_page):  # noqa: F811
    page = page_as("editor", dark=True)
    page.set_viewport_size({"width": 780, "height": 740})
    page.goto("/models/m/")

    def on_table(code):
        """Found and used in one call: the page's refresh can replace the table between two."""
        return page.evaluate(f"() => ((table) => {code})(document.getElementById('metric-grid'))")

    on_table("{ table.scrollLeft = 60; table.dataset.old = ''; }")
    page.evaluate("htmx.trigger('#live', 'refresh')")
    expect(page.locator("#metric-grid[data-old]")).to_have_count(0)
    assert on_table("table.scrollLeft") == 60

    page.set_viewport_size({"width": 360, "height": 740})
    assert on_table("table.scrollWidth - table.clientWidth") == 0
    check_page(page)
