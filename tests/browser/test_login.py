import pytest
from playwright.sync_api import expect

from models_app.models import User
from tests.logins import PASSWORD

pytestmark = pytest.mark.browser


def test_logging_in_and_out_works_by_keyboard(page_as, check_page):
    User.objects.create_user("viewer", password=PASSWORD)
    page = page_as(None)
    page.goto("/accounts/password/")
    check_page(page)
    page.keyboard.type("viewer")
    page.keyboard.press("Tab")
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_role("heading", name="Change password")).to_be_visible()
    page.locator(".topbar summary").press("Enter")
    page.get_by_role("button", name="Log out").press("Enter")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
