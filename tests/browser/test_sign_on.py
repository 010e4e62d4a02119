"""Single sign-on against npm's oidc-provider."""

import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from models_app.accounts.provider import Provider
from models_app.models import User
from tests.logins import PASSWORD
from tests.servers import free_port
from tests.support import missing

pytestmark = pytest.mark.browser
FOLDER = Path(__file__).parents[1] / "sign_on"


@pytest.fixture
def provider(live_server, settings):
    if not (shutil.which("node") and (FOLDER / "node_modules").exists()):
        missing("This needs Node.js, and then: npm ci --prefix tests/sign_on")
    port = free_port()
    settings.PUBLIC_URL = live_server.url
    settings.OIDC = Provider(f"http://127.0.0.1:{port}", "kaireon", "a secret", {"editor": {"growth"}})
    command = ["node", FOLDER / "provider.mjs", str(port), f"{live_server.url}/accounts/sign-on/callback/"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "ready\n" in process.stdout
            yield process
        finally:
            process.kill()


def test_a_group_lets_a_user_in_and_the_local_admin_outlasts_the_provider(provider, page_as, check_page):
    User.objects.create_superuser("admin", password=PASSWORD)
    page = page_as(None, phone=True, expected_errors=["403", "503"])
    sign_on = page.get_by_role("link", name="single sign-on")

    def log_in_at_the_provider(login):
        page.locator("[name=login]").fill(login)
        page.keyboard.press("Enter")

    page.goto("/files/")
    check_page(page)
    sign_on.click()
    log_in_at_the_provider("someone+sales")
    expect(page.get_by_text("none of your groups has a role")).to_be_visible()
    page.get_by_role("link", name="Sign in again").click()
    log_in_at_the_provider("someone+sales+growth")
    expect(page.locator(".topbar summary")).to_have_text("someone@example.com editor")

    provider.kill()
    provider.wait()
    page.context.clear_cookies()
    page.goto("/keys/")
    sign_on.click()
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    page.get_by_role("link", name="Back to the login").click()
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator(".topbar summary")).to_have_text("admin")
