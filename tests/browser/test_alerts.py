import pytest
from playwright.sync_api import expect

from models_app.core import clock
from models_app.models import Alert

pytestmark = pytest.mark.browser


def test_an_undelivered_alert_is_found_from_the_overview_and_queued_again(page_as, check_page, settings):
    settings.ALERT_WEBHOOK_URL = "http://127.0.0.1/never-called"  # no sweep runs here
    about = {"event": "finished", "modelKey": "story-4711", "title": "The test has finished", "message": "…"}
    Alert.objects.create(payload=about, created_at=clock.utcnow(), problem="The webhook answered 401.")
    page = page_as("admin", phone=True)
    page.goto("/")
    page.get_by_role("link", name="1 alert").click()
    expect(page.get_by_text("Given up")).to_be_visible()
    check_page(page)
    page.get_by_role("button", name="Send again: story-4711").click()
    expect(page.get_by_text("Queued 1 alert again.")).to_be_visible()
    assert Alert.objects.get().next_attempt_at
