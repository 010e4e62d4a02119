import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests.logins import logged_in
from tests.support import chromium_path

PATIENCE_MS = 30_000


@pytest.fixture(scope="package")
def chromium():
    """Ends with this folder's tests: while Playwright runs, Django takes this thread for an async one."""
    expect.set_options(timeout=PATIENCE_MS)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=chromium_path())
        yield browser
        browser.close()
        connections.close_all()


@pytest.fixture
def new_page(chromium):
    """Gives a page in a browser of its own. A console error on it fails the test."""
    contexts, errors = [], []

    def open_page(*, base_url=None, phone=False, dark=False, zone="UTC", expected_errors=()):
        context = chromium.new_context(
            base_url=base_url,
            viewport={"width": 375, "height": 740} if phone else {"width": 1280, "height": 900},
            color_scheme="dark" if dark else "light",
            timezone_id=zone,
        )
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)

        def note(message):
            if message.type == "error" and not any(text in message.text for text in expected_errors):
                errors.append(f"{message.text} ({message.location['url']})")

        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page_as(chromium, live_server, transactional_db, new_page):
    """Gives a page logged in with a role, or with none. It is closed before the tables are emptied."""

    def open_page(role, **options):
        page = new_page(base_url=live_server.url, **options)
        if role:
            name = settings.SESSION_COOKIE_NAME
            session = logged_in(role).cookies[name].value
            page.context.add_cookies([{"name": name, "value": session, "url": live_server.url}])
        return page

    return open_page


@pytest.fixture
def check_page():
    """Asserts that a page has no serious axe violation, and does not scroll sideways."""

    def check(page):
        serious = [
            (violation["id"], [node["html"][:200] for node in violation["nodes"][:3]])
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]
        assert serious == []
        assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0

    return check
