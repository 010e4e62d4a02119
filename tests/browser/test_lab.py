from io import StringIO

import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from models_app.jobs import run_next_job
from models_app.tasks import HANDLERS

pytestmark = pytest.mark.browser


def test_the_worked_example_can_be_stepped_through_by_keyboard(page_as, check_page):
    page = page_as("viewer", phone=True, dark=True)
    page.goto("/lab/")
    page.get_by_role("button", name="Pull once").focus()
    for branch, arm, update in [
        ("Exploit, because 0.83", "Arm 2, at random", "0.00 + (1 − 0.00)/1 = 1.00"),
        ("Exploit, because 0.42", "Arm 2 has the highest", "1.00 + (0 − 1.00)/2 = 0.50"),
        ("Explore, because 0.07", "Arm 3, at random", "0.00 + (1 − 0.00)/1 = 1.00"),
        ("Exploit, because 0.91", "Arm 3 has the highest", "1.00 + (0 − 1.00)/2 = 0.50"),
        ("Exploit, because 0.55", "Arm 2, at random: arms 2 and 3 tie", "0.50 + (1 − 0.50)/3 = 0.67"),
    ]:
        page.keyboard.press("Enter")
        expect(page.locator("#stage-branch")).to_contain_text(branch)
        expect(page.locator("#stage-arm")).to_contain_text(arm)
        expect(page.locator("#stage-update")).to_contain_text(update)
    expect(page.locator("#optimal")).to_have_text("40.0%")
    expect(page.locator("[data-show=rate]")).to_have_text(["?", "?", "?"])
    page.get_by_role("switch").check()
    expect(page.locator("[data-show=rate]")).to_have_text(["0.3", "0.5", "best 0.7"])
    expect(page.locator("#estimates-chart .scatterlayer .trace")).to_have_count(3)
    check_page(page)

    page.get_by_role("slider").fill("1")
    page.get_by_role("button", name="Pull once").click()
    expect(page.locator("#stage-branch")).to_contain_text("< ε = 1.00")
    expect(page.locator("#pull-title")).to_have_text("Pull 6")
    page.get_by_label("Speed").select_option("200")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#log tr")).to_have_count(10)
    page.get_by_role("button", name="Restart").click()
    expect(page.locator("[data-show=pulls]")).to_have_text(["0", "0", "0"])


def test_the_default_comparison_opens_with_its_charts_and_can_be_changed(page_as, check_page):
    page = page_as("viewer")
    page.goto("/lab/compare/")
    expect(page.locator("#crossover")).to_contain_text("ε = 0.01 overtakes ε = 0.1")
    expect(page.locator(".chart .annotation")).to_have_count(4)
    check_page(page)
    page.get_by_label("Environment").select_option("rates")
    page.get_by_label("Rates", exact=True).fill("0.1,0.9")
    page.get_by_label("Steps", exact=True).fill("50")
    page.get_by_label("Thompson").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("heading", name="150 simulated runs of 50 steps on 2 arms")).to_be_visible()
    expect(page.locator("#regret .legend .traces")).to_have_count(5)


def test_the_advisor_shows_progress_then_a_recommendation_to_apply(api, page_as, check_page):
    arms = {"a": {"pulls": 5000, "totalReward": 250}, "b": {"pulls": 5000, "totalReward": 500}}
    api.create(arms, epsilon=0.5, decayRate=0)
    page = page_as("editor", phone=True)
    page.goto("/lab/advisor/m/")
    page.get_by_label("Decisions still to come").fill("200")
    page.get_by_role("button", name="Simulate").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    assert run_next_job(HANDLERS)
    expect(page.locator("#recommendation")).to_contain_text("Switch to")
    check_page(page)
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("The counts were kept.")).to_be_visible()
    assert api.score(dryRun=True)["epsilon"] == 0.01


def test_the_command_s_report_draws_its_charts_from_one_file(page_as, check_page, tmp_path):
    path = tmp_path / "report.html"
    line = "--policy auto --policy uniform --rates 0.2,0.8 --steps 30 --html"
    call_command("simulate", *line.split(), path, stdout=StringIO())
    page, requests = page_as(None), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    expect(page.locator(".chart .legend .traces")).to_have_count(8)
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    check_page(page)


def test_the_plan_follows_what_is_typed(page_as, check_page):
    page = page_as("viewer", phone=True)
    page.goto("/lab/plan/")
    page.get_by_label("Decisions a day").fill("500")
    expect(page.get_by_role("row", name="Eps-greedy")).to_contain_text("Practically never")
    check_page(page)
    page.get_by_label("Success rate").fill("5")
    expect(page.locator("#plan")).to_contain_text("Write five percent as 0.05 or 5%")
    expect(page.get_by_label("Success rate")).to_be_focused()
