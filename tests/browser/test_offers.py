"""The payload editor, and the demo's shop."""

import re

import pytest
from playwright.sync_api import expect

from models_app.demo.shop import create_shop
from tests.web.pages import MARKUP

pytestmark = pytest.mark.browser


def test_a_payload_is_edited_as_fields_or_json_and_stays_text(api, page_as, check_page):
    api.create({"a": {"payload": {"title": "Old", "price": 5}}})
    page = page_as("editor", phone=True)
    page.goto("/models/m/")
    page.get_by_role("link", name="Edit a").click()
    names, values = page.get_by_label("Field name"), page.get_by_label("Field value")
    values.first.fill(MARKUP)
    page.get_by_role("button", name="Add a field").click()
    names.last.fill("title")
    values.last.fill("javascript:alert(1)")
    page.get_by_role("button", name="Save").click()
    assert names.last.evaluate("(name) => name.validationMessage") == "Another field has this name."
    names.last.fill("url")
    preview = page.get_by_role("group", name="Preview")
    expect(preview.locator("dd")).to_have_text([MARKUP, "5", "javascript:alert(1)"])
    expect(preview.locator("a, img, b")).to_have_count(0)
    check_page(page)

    page.get_by_role("button", name="JSON").click()
    box = page.get_by_label("Payload")
    box.fill(box.input_value().replace("5", "[5]"))
    page.get_by_role("button", name="Fields").click()
    expect(values.nth(1)).to_have_value("[5]")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text(re.compile("Saved “?a”?\\."))).to_be_visible()
    assert api.score()["payload"] == {"title": MARKUP, "price": [5], "url": "javascript:alert(1)"}


def test_a_visitor_to_the_example_shop_finds_their_click_among_the_receipts(live_server, page_as, check_page):
    create_shop(origins=[live_server.url], actor="tests")
    page = page_as("viewer", phone=True)
    # A busy test machine can take longer than the script's timeout.
    page.route(
        "**/shop/",
        lambda route: route.fulfill(
            body=route.fetch().text().replace(" defer>", ' data-timeout="20000" defer>'),
            content_type="text/html",
        ),
    )
    for place in (".banner", ".carousel li"):
        page.goto("/shop/")
        expect(page.get_by_text("This is an example.")).to_be_visible()
        expect(page.locator("[data-kaireon-offer]")).to_have_count(5)
        offer = page.locator(place).first.get_attribute("data-kaireon-offer")
        page.locator(place).first.get_by_role("link").click()
        check_page(page)
        page.get_by_role("link", name="Find its receipt").click()
        expect(page.locator("#receipts tr", has_text="click").get_by_title(offer)).to_be_visible()
