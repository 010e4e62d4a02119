import pytest
from playwright.sync_api import expect

from tests.finishing.test_finish import ARMS

pytestmark = pytest.mark.browser


def test_shipping_gives_a_result_that_pastes_as_a_table(page_as, api, check_page):
    api.create({**ARMS, "b": {**ARMS["b"], "label": "<b>Bold</b> headline"}})
    page = page_as("editor", phone=True)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/models/m/")
    page.get_by_role("link", name="Ship", exact=True).click()
    page.get_by_role("button", name="Ship it").dblclick()

    page.get_by_role("button", name="Copy for a report").click()

    expect(page.locator("#copy-report")).to_have_text("Copied")
    text = page.evaluate("navigator.clipboard.readText()")
    html = page.evaluate(
        "async () => (await (await navigator.clipboard.read())[0].getType('text/html')).text()"
    )
    assert "Shipped <b>Bold</b> headline, the best guess." in text
    assert "(shipped) b\t1,000\t50 successes\t" in text
    assert "c\t1,000\t45 successes\t" in text
    assert "<table" in html
    assert "&lt;b&gt;Bold" in html
    check_page(page)
