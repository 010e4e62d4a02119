"""Making and changing a layout on the pages, and showing it with the Integration page's tag."""

import pytest
from playwright.sync_api import expect

from tests.browser.script_site import Site

pytestmark = pytest.mark.browser


def test_a_layout_is_made_from_its_parts_and_changed_after_a_preview(api, page_as, check_page):
    page = page_as("editor", phone=True)
    page.goto("/new/")
    page.get_by_label("Key", exact=True).fill("m")
    parts, values, contents = (page.get_by_label(name, exact=True) for name in ("Part", "Value", "Content"))
    for part, names in (("headline", "ab"), ("image", "xy")):
        page.get_by_role("button", name="Add a part").click()
        parts.last.fill(part)
        values.nth(-2).fill(names[0])
        values.last.fill(names[1])
    contents.first.fill("Old")
    expect(page.get_by_text("2 × 2 = 4 combinations")).to_be_visible()
    page.get_by_role("button", name="Create the model").click()

    page.get_by_role("link", name="Edit the layout").click()
    contents.first.fill("New")
    page.get_by_role("button", name="Drop", exact=True).nth(1).click()
    page.get_by_role("button", name="Add a value").last.click()
    values.last.fill("z")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("2 combinations will be retired: b|x, b|y.")
    check_page(page)
    page.get_by_role("button", name="Save the layout").click()
    expect(page.get_by_text("The layout is saved.")).to_be_visible()
    model = api.get()
    assert model["factors"] == {"headline": [{"id": "a", "content": "New"}], "image": ["x", "y", "z"]}
    assert model["config"]["autoAddArms"] is False


def test_the_tag_shows_each_part_of_a_layout(api, page_as):
    factors = {
        "head.line": ["Hello"],
        "image": [{"id": "x", "content": "/x.png"}, {"id": "none", "content": ""}],
        "button": [{"id": "buy", "content": {"text": "Buy", "url": "/buy"}}],
        "colour": ["red"],
    }
    api.ok("POST", "algorithm-models", {"key": "m", "factors": factors})
    page = page_as("viewer")
    page.goto("/models/m/integration/")
    markup = page.locator("#tag-code pre").first.inner_text().partition("</script>")[2]
    site = Site(page_as(None))
    for image in ("x", "none"):
        decision = api.score(offerIds=[f"Hello|{image}|buy|red"])
        site.decide = lambda route, decision=decision: route.fulfill(json=decision)
        site.visit(markup)
        expect(site.page.locator("[data-kaireon-value=red] p")).to_have_text("Hello")
        expect(site.page.get_by_role("link", name="Buy")).to_have_attribute("href", "/buy")
        expect(site.page.locator("img[src='/x.png']:not([style]), img[style*=none]")).to_have_count(1)
    assert site.warnings == []
