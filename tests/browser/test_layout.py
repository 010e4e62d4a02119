"""Menus and charts on a small phone and on a desktop."""

from itertools import pairwise

import pytest

from models_app.models import AlgorithmModel
from tests.refreshing import refresh_health
from tests.support import pass_time, wait_out_silence

pytestmark = pytest.mark.browser
OFFERS = [f"spring-campaign-2027-homepage-hero-banner-with-free-shipping-variant-{n}" for n in range(10)]


def boxes(page, selector):
    """Found and measured in one call: the page's refresh can draw a chart again between two."""
    return page.evaluate(
        """(selector) => [...document.querySelectorAll(selector)].map(
          (each) => ({...each.getBoundingClientRect().toJSON(), text: each.textContent}))""",
        selector,
    )


def test_the_menu_and_the_charts_fit_at_every_width(page_as, api):
    api.create(OFFERS, epsilon=1, decayRate=0)
    for _ in range(3):
        clicked = api.score_many(250)[::3]
        outcomes = [{"recommendationId": each["recommendationId"], "outcome": "click"} for each in clicked]
        api.ok("POST", "respond/bulk", {"outcomes": outcomes})
        pass_time(1)
    wait_out_silence()
    refresh_health(AlgorithmModel.objects.get())
    page = page_as("admin")
    page.goto("/models/m/")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 740})
        page.wait_for_function(
            """(narrow) => ["rate", "allocation"].every((id) => {
              const chart = document.getElementById(id), line = chart.data?.[0];
              return line && (line.name === line.meta.short) === narrow && chart.querySelector(".legendtext")
                && chart.querySelector("svg").clientWidth === chart.clientWidth;
            })""",
            arg=width == 360,
        )
        for chart in ("#rate", "#allocation"):
            ticks = boxes(page, f"{chart} .xtick text")
            assert len({tick["text"] for tick in ticks}) == len(ticks) > 0
            spans = sorted((box["left"], box["right"]) for box in ticks)
            assert all(left[1] < right[0] for left, right in pairwise(spans)), spans
            assert len({box["text"] for box in boxes(page, f"{chart} .legendtext")}) == 9
            assert boxes(page, f"{chart} .legend .bg")[0]["height"] < 0.45 * boxes(page, chart)[0]["height"]
        page.locator("summary", has_text="Actions").click()
        (menu,) = boxes(page, "#actions")
        assert 0 <= menu["left"] < menu["right"] <= width
        page.keyboard.press("Escape")
