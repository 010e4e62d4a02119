"""Creating a model and clearing its arms, on the pages and in the admin."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
ADMIN = "/admin/models_app/algorithmmodel/"


@pytest.mark.parametrize("address", ["/new/", f"{ADMIN}add/"])
def test_the_goal_and_the_offers_fill_in_what_is_then_saved(page_as, api, check_page, address):
    page = page_as("editor")
    page.goto(address)
    expect(page.locator("#id_auto_add_arms")).to_be_checked()

    page.get_by_label("Revenue: a purchase").check()
    page.fill("#id_key", "m")
    page.fill("#id_offers", "a\nb")
    page.fill("#id_attribution_seconds", "1")
    page.select_option("#id_attribution_seconds_unit", "hours")

    expect(page.locator("#id_reward_type")).to_have_value("continuous")
    expect(page.locator("#id_initial_value")).to_have_value("")
    expect(page.locator("#id_sticky_seconds")).to_have_value("1")
    expect(page.locator("#id_sticky_seconds_unit")).to_have_value("hours")
    expect(page.locator("#id_auto_add_arms")).not_to_be_checked()
    check_page(page)
    page.get_by_role("button", name="Create the model").click()
    expect(page.get_by_text("The model is created, with 2 arms.")).to_be_visible()
    twin = {"goal": "revenue", "config": {"attributionSeconds": 3600}, "modelState": {"arms": {"a": {}}}}
    assert api.get()["config"] == api.ok("POST", "algorithm-models", twin)["config"]


def test_a_link_can_choose_the_goal(page_as):
    page = page_as("editor")
    page.goto("/new/?goal=purchase")
    expect(page.get_by_label("Purchases:")).to_be_checked()
    expect(page.locator("#id_sticky_seconds")).to_have_value("7")

    page.get_by_label("Clicks, or any").check()

    expect(page.locator("#id_sticky_seconds")).to_have_value("0")
    expect(page.locator("#id_outcome_rewards")).to_have_value("")


def test_typing_an_epsilon_chooses_its_policy_unless_one_was_chosen(page_as):
    page = page_as("editor")
    page.goto("/new/")
    chosen = page.locator("[name=model_type]:checked")
    expect(chosen).to_have_value("auto")

    page.fill("#id_epsilon", "0.2")
    expect(chosen).to_have_value("epsilon_greedy")

    page.get_by_label("To earn the most").check()
    page.fill("#id_epsilon", "0.3")
    expect(chosen).to_have_value("auto")


def test_junk_arms_are_retired_together(page_as, api, check_page):
    api.create(["a", *(f"junk-{n}" for n in range(60))])
    page = page_as("editor", phone=True)
    page.goto("/models/m/")

    page.get_by_role("link", name="Retire several").click()
    page.get_by_label("All but these offers").fill("a")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("60 arms will be retired")
    check_page(page)
    page.get_by_role("button", name="Retire the arms").click()

    expect(page.get_by_text("Retired 60 arms, which leaves 1 active.")).to_be_visible()
    assert api.score()["propensity"] == 1


def test_a_test_of_ratings_is_planned_and_guarded(page_as, api, check_page):
    page = page_as("editor", phone=True)
    page.goto("/new/")
    page.get_by_label("Good ratings").check()
    expect(page.locator("#id_metric-goal-weight")).to_have_value("1")
    page.get_by_label("To measure a difference").check()
    page.fill("#id_key", "m")
    page.fill("#id_offers", "a\nb\nc")
    page.get_by_label("Decisions a day").fill("2000")
    expect(page.locator("#estimate")).to_contain_text(re.compile("Fixed split.* days"))

    page.locator("summary", has_text="unsubscribe").press("Enter")
    page.get_by_role("group", name="unsubscribe").get_by_label("worse than the baseline").fill("50")
    check_page(page)
    page.get_by_role("button", name="Create the model").click()

    expect(page.get_by_text("The model is created, with 3 arms.")).to_be_visible()
    model = api.get()
    assert (model["modelType"], model["config"]["objective"]) == ("fixed_split", None)
    assert model["config"]["metrics"].keys() == {"rating", "unsubscribe"}
