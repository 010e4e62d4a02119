import csv
import re

import pytest
from playwright.sync_api import expect

from models_app.jobs import run_next_job
from models_app.models import AlgorithmModel
from models_app.tasks import HANDLERS
from tests.refreshing import refresh_health
from tests.shop import WEEK_1, WEEK_2, shop_export
from tests.support import pass_time

pytestmark = pytest.mark.browser
DAY = 86_400


@pytest.fixture
def editor(page_as):
    """An editor's page, with a clock that `work` can move, so that no test waits for the next poll."""

    def editor(**options):
        page = page_as("editor", **options)
        page.clock.install()
        return page

    return editor


def choose_file(page, text):
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "list.csv", "mimeType": "text/csv", "buffer": text.encode()}
    )
    page.get_by_role("button", name="Continue").click()
    work(page, "Reading the file")


def work(page, waiting):
    """The test is the worker."""
    page.get_by_text(waiting).wait_for()
    # Drawing the moving bar takes the processor from the job.
    page.locator("progress").evaluate("bar => { bar.value = 0 }")
    assert run_next_job(HANDLERS)
    while run_next_job(HANDLERS):  # An answer's preview may have been queued too.
        pass
    page.clock.fast_forward(1000)
    page.locator("progress").wait_for(state="detached")


def confirm(page, button):
    preview = page.url.partition("?")[0]
    page.get_by_role("button", name=button, exact=True).click()
    page.wait_for_url(lambda url: url.partition("?")[0] != preview)
    work(page, "Waiting for the worker")


def test_a_marketer_answers_the_questions_about_a_report(editor, check_page, api):
    page = editor(phone=True)
    page.goto("/files/?model=m")
    check_page(page)
    page.get_by_role("link", name="Import history").click()
    choose_file(page, "Variant,Opens,Clicks,Bot\na,1,1,no\na,1,1,yes\na,0,0,no\nb,1,0,no\n")
    expect(page.get_by_role("alert")).to_contain_text("Still to answer: Reward column, Bot.")
    page.get_by_label("Reward column").select_option("Clicks")
    work(page, "Reading the file")
    page.get_by_role("group", name="Bot").get_by_label("empty, no or 0").check()
    work(page, "Reading the file")
    expect(page.get_by_role("status")).to_contain_text("This will create m with 3 pulls")
    check_page(page)
    learned = page.get_by_role("region", name="The model, before and after")
    assert learned.evaluate("region => region.scrollWidth <= region.clientWidth")
    confirm(page, "Import")
    assert api.counts() == {"a": (2, 1), "b": (1, 0)}

    page.goto("/files/evaluate/")
    page.get_by_label("Model").select_option("m")
    expect(page.get_by_label("Offer").get_by_role("option")).to_have_text(["An even split", "a", "b"])


def test_a_shops_export_takes_one_round_of_answers_and_the_next_takes_none(editor, check_page, api):
    api.create("a", rewardType="continuous")
    for number in range(40):
        api.score(customerId=f"buyer{number}@example.com")
    # Each answer cancels a preview.
    page = editor(zone="Asia/Tokyo", expected_errors=["htmx:sendAbort", "htmx:afterRequest"])
    report(page, shop_export(WEEK_1))
    expect(page.get_by_role("region", name="Columns").get_by_role("row")).to_have_count(80)
    check_page(page)
    page.get_by_label("Order id column").select_option("Name")
    page.get_by_role("group", name="whose Financial Status").get_by_label("paid", exact=True).check()
    page.get_by_label("The other columns do not matter").check()
    confirm(page, "Report outcomes")
    assert api.counts()["a"][1] == 130

    report(page, shop_export(WEEK_2, first=10))
    expect(page.get_by_role("main")).to_contain_text(re.compile(r"Used the answers from [\d: -]+ JST"))
    confirm(page, "Report outcomes")
    assert api.counts()["a"][1] == 185


def assign(page, wave):
    """Returns the downloaded rows."""
    page.goto("/files/assign/?model=m")
    choose_file(page, "Email\n" + "".join(f"Reader{wave}.{n}@example.com\n" for n in range(600)))
    expect(page.get_by_role("status")).to_contain_text("This will assign 600 rows")
    confirm(page, "Assign")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the list").click()
    with open(download.value.path(), newline="") as file:
        return list(csv.DictReader(file))


def report(page, text):
    page.goto("/files/respond/?model=m")
    choose_file(page, text)


def expect_no_alarm(api):
    refresh_health(AlgorithmModel.objects.get())
    findings = api.get("health")["findings"]
    # No worker runs in a test, and that is a true alarm.
    assert [f["code"] for f in findings if f["severity"] != "info" and f["code"] != "worker_stopped"] == []


def test_a_campaign_of_three_waves_learns_and_raises_no_false_alarm(editor, check_page, api):
    """The simulated readers click on one in four bold mails, and on one in twenty plain ones."""
    api.create(["plain", "bold"], modelType="auto")
    page, shares, clicks = editor(), [], 0
    for wave in range(3):
        rows = assign(page, wave)
        pass_time(DAY - 60)
        expect_no_alarm(api)
        every = {"bold": 4, "plain": 20}
        clicked = [row["Email"].lower() for n, row in enumerate(rows) if n % every[row["offerId"]] == 0]
        pass_time(60)
        if wave == 0:
            upload_the_recipients_by_mistake_and_undo_it(page, check_page, rows)
        lines = "".join(f"{email},Version 1,2,1\n" for email in clicked)
        report(page, f"Email Address,Variant,{'Rating' if wave else 'Opens'},Total Clicks\n{lines}")
        if wave == 0:  # Opens or clicks?
            page.get_by_label("Outcome", exact=True).select_option("click")
            work(page, "Reading the file")
        expect(page.get_by_role("region", name="The model, before and after")).to_contain_text("% →")
        expect(page.locator("td .badge")).to_have_text(["Customer", "Reward"])
        confirm(page, "Report outcomes")
        expect(page.get_by_role("status")).to_contain_text(f"Recorded {len(clicked)} of {len(clicked)}")
        expect_no_alarm(api)
        pass_time(DAY)
        shares.append(sum(row["offerId"] == "bold" for row in rows) / len(rows))
        clicks += len(clicked)
    assert tuple(map(sum, zip(*api.counts().values(), strict=True))) == (1800, clicks)
    assert 0.4 < shares[0] < 0.6 < 0.8 < min(shares[1:])
    page.get_by_role("link", name="Model Health").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("bold.*(best|win)", re.IGNORECASE))


def upload_the_recipients_by_mistake_and_undo_it(page, check_page, rows):
    report(page, "Email,Clicks\n" + "".join(f"{row['Email']},1\n" for row in rows))
    expect(page.get_by_role("region", name="Questions")).to_contain_text("a success of 600 of 600 recipients")
    page.get_by_label("Nearly everyone did respond").check()
    work(page, "Reading the file")
    confirm(page, "Report outcomes")
    expect(page.get_by_role("region", name="The model, before and after")).to_contain_text("→ 100.00%")
    page.get_by_role("button", name="Undo list").click()
    work(page, "Waiting for the worker")
    expect(page.get_by_role("status")).to_contain_text("This will remove 600 outcomes")
    check_page(page)
    page.get_by_role("button", name="Undo list").click()
    work(page, "Waiting for the worker")
    expect(page.get_by_role("status")).to_contain_text("Removed 600 outcomes")
