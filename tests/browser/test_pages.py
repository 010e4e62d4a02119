import re

import pytest
from playwright.sync_api import expect

from tests.web.pages import MARKUP, play_hours

pytestmark = pytest.mark.browser


def click(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).click()


def confirm(page, name, said):
    click(page, name, "button")
    expect(page.get_by_role("status").first).to_contain_text(said)


def act(page, name):
    page.get_by_text("Actions", exact=True).first.click()
    page.locator("#actions").get_by_role("link", name=name).click()


def test_an_editor_creates_a_model_and_runs_it(page_as, check_page, api):
    page = page_as("editor")
    page.goto("/")
    click(page, "Create a model")
    page.get_by_label("Key", exact=True).fill("m")
    page.get_by_label("Offers", exact=True).fill("a\nb")
    page.get_by_label("Epsilon (ε)", exact=True).fill("0.4")
    expect(page.locator("#projection .ytick", has_text="0.4")).to_be_visible()
    check_page(page)
    confirm(page, "Create the model", "created")

    click(page, "Add arm")
    page.get_by_label("Offer id").fill("c/d?e")
    confirm(page, "Add the arm", "c/d?e")
    click(page, "Retire c/d?e")
    confirm(page, "Retire the arm", "retired")
    assert api.get()["modelState"]["arms"]["c/d?e"]["status"] == "retired"
    click(page, "Bring back c/d?e")
    confirm(page, "Bring back the arm", "active")
    act(page, "Pause")
    confirm(page, "Pause the model", "paused")
    act(page, "Resume")
    confirm(page, "Resume the model", "active")
    click(page, "Settings")
    page.get_by_label("Policy").select_option("thompson_bandit")
    confirm(page, "Save the settings", "saved")
    expect(page.get_by_role("heading", name="Bandit Arms — Thompson")).to_be_visible()
    assert api.get()["config"]["epsilon"] == 0.4


def test_a_refresh_keeps_focus_scroll_and_typed_text_and_says_when_the_model_is_gone(page_as, api):
    api.create({f"offer-{n}": {"pulls": 100, "totalReward": n} for n in range(40)})
    page = page_as("admin", expected_errors=["404"])
    page.goto("/models/m/")
    search = page.get_by_label("Find an offer")
    search.fill("half-typ")
    page.get_by_text("How these figures").click()
    page.get_by_role("link", name="Reset offer-3", exact=True).focus()
    page.keyboard.press("Tab")
    scroll = "[scrollY, document.getElementById('arm-rows').scrollTop]"
    before = page.evaluate(scroll)
    api.respond(api.score(offerIds=["offer-3"]))
    expect(page.locator('[data-offer="offer-3"]')).to_contain_text("101")
    expect(page.get_by_role("link", name="Retire offer-3", exact=True)).to_be_focused()
    expect(search).to_have_value("half-typ")
    expect(page.locator("#method")).to_have_attribute("open", "")
    assert page.evaluate(scroll) == before
    assert all(before)
    api.patch(key="other")
    expect(page.get_by_role("alert")).to_contain_text("renamed or deleted")


def test_the_overviews_cells_line_up_on_a_phone(page_as, api):
    api.create()
    page = page_as("viewer", phone=True)
    page.goto("/")
    expect(page.locator("td.trend")).to_have_css("padding-left", "0px")


def test_a_range_selected_on_a_chart_is_previewed_retracted_and_undone(page_as, check_page, api):
    api.create([MARKUP])
    play_hours(api, [10, 10, 0, 10, 10])
    page = page_as("admin")
    page.goto("/models/m/")
    expect(page.locator("#rate .legendtext")).to_have_text('<img src=x onerror="a…')
    expect(page.locator("main img")).to_have_count(0)
    plot = page.locator("#rate .nsewdrag")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.locator("#selection")).to_contain_text(
        re.compile(r"20 decisions.*40\.0% → 50\.0%", re.DOTALL)
    )
    api.respond(api.score())
    expect(page.locator("#summary")).to_contain_text("101")
    expect(page.locator("#rate .selectionlayer path").first).to_be_attached()
    check_page(page)

    click(page, "Review the retraction")
    check_page(page)
    confirm(page, "Retract 20 decisions", "retracted")
    assert api.counts() == {MARKUP: (81, 41)}
    click(page, "History")
    click(page, "Undo retraction")
    confirm(page, "Undo the retraction", "undone")
    assert api.counts() == {MARKUP: (101, 41)}


def test_an_admin_warm_starts_an_arm_by_keyboard_undoes_it_and_issues_a_key(page_as, api):
    api.create({"a": {"pulls": 100, "totalReward": 30}})
    page = page_as("admin")
    page.goto("/models/m/")
    page.get_by_role("link", name="Reset a", exact=True).press("Enter")
    page.get_by_label("Prior successes").press_sequentially("22")
    page.keyboard.press("Tab")
    page.keyboard.type("80\n")
    expect(page.locator("#preview")).to_contain_text("Beta(22, 80)")
    assert api.counts() == {"a": (100, 30)}
    page.get_by_role("button", name="Reset the arm").press("Enter")
    expect(page.locator('[data-offer="a"]')).to_contain_text("prior Beta(22, 80)")
    click(page, "History")
    click(page, "Undo")
    confirm(page, "Undo the repair", "The pulls of a went from 0 to 100.")
    assert api.counts() == {"a": (100, 30)}

    click(page, "Keys")
    page.get_by_label("Name").fill("shop")
    confirm(page, "Issue the key", "krn_")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    click(page, "Copy", "button")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert re.fullmatch(r"krn_\w{48}", page.evaluate("navigator.clipboard.readText()"))
    click(page, "Revoke shop")
    confirm(page, "Revoke the key", "Revoked shop")


def test_pages_fit_a_phone_and_read_in_the_dark(page_as, check_page, api):
    long = "x" * 255
    api.create({"a": {"pulls": 12_000, "totalReward": 900}, long: {"label": long}}, epsilon=0.3, decayRate=0)
    api.patch(name=long)
    play_hours(api, [5, 5])
    page = page_as("admin", phone=True, dark=True)
    for path in (
        "/",
        "/keys/",
        "/models/m/history/",
        "/models/m/receipts/?q=hour-1",
        "/models/m/reset-learning/",
    ):
        page.goto(path)
        check_page(page)
    page.goto("/models/m/")
    expect(page.locator("#rate .main-svg").first).to_be_visible()
    expect(page.locator('[data-finding="epsilon_high"]')).to_contain_text("Warning")
    check_page(page)
