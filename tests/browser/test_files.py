import csv

import pytest
from playwright.sync_api import expect

from models_app.jobs import run_next_job
from models_app.tasks import HANDLERS

pytestmark = pytest.mark.browser


def choose_file(page, text):
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "list.csv", "mimeType": "text/csv", "buffer": text.encode()}
    )
    page.get_by_role("button", name="Continue").click()


def confirm(page, button):
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_text("Waiting for the worker")).to_be_visible()
    run_next_job(HANDLERS)


def test_a_marketer_imports_assigns_and_reports_clicks(page_as, check_page, api):
    page = page_as("editor")
    page.goto("/files/?model=m")
    check_page(page)
    page.get_by_role("link", name="Import history").click()
    choose_file(page, "Variant,Sends,Opens,Clicks\na,100,50,3\nb,100,40,9\nTotal,200,90,12\n")
    expect(page.get_by_role("alert")).to_contain_text("could each be the reward")
    page.get_by_label("Reward column").select_option("Clicks")
    expect(page.get_by_role("status")).to_contain_text("This will create m with 200 pulls")
    check_page(page)
    confirm(page, "Import")
    expect(page.get_by_role("status")).to_contain_text("Created m")

    page.set_viewport_size({"width": 375, "height": 740})
    page.goto("/files/assign/?model=m")
    check_page(page)
    choose_file(page, "Email\nann@example.com\nbob@example.com\n")
    confirm(page, "Assign")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the list").click()
    check_page(page)
    with open(download.value.path(), newline="") as file:
        ann, _ = csv.DictReader(file)

    page.get_by_role("link", name="Report outcomes").click()
    choose_file(page, "Email Address\nann@example.com\nstranger@example.com\n")
    page.get_by_label("Outcome", exact=True).select_option("click")
    confirm(page, "Report outcomes")
    expect(page.get_by_role("status")).to_contain_text("Recorded 1 of 2 rows")
    expect(page.get_by_role("region", name="Rows not used")).to_contain_text("stranger@example.com")
    assert api.counts()[ann["offerId"]][1] == {"a": 4, "b": 10}[ann["offerId"]]
