"""The example page and the API's docs page, against a real `kaireon serve`."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.ready import ready_install
from tests.servers import Http

pytestmark = pytest.mark.browser
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ready_install(tmp_path_factory.mktemp("beacon"), "") as install:
        key = install.key()
        yield Http(install.serve("--no-worker").url, key)


@pytest.fixture
def other_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=EXAMPLES)) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield f"http://localhost:{site.server_port}"
        site.shutdown()


@pytest.mark.processes
@pytest.mark.always_sqlite
def test_a_click_on_another_origin_counts_once_and_only_listed_outcomes_pass(service, other_site, new_page):
    service.create(["<b>Sale</b>"], beaconOutcomes=["click"])
    decision = service.score()
    named = {"recommendationId": decision["recommendationId"]}
    page = new_page(expected_errors=["403"])
    query = urlencode({"kaireon": service.url, "offer": decision["offerId"], **named})
    page.goto(f"{other_site}/beacon.html?{query}")
    expect(page.get_by_role("heading")).to_have_text("<b>Sale</b>")

    for _ in range(2):
        with page.expect_response("**/api/v1/beacon") as sent:
            page.get_by_role("button").click()
        assert sent.value.status == 204
    assert service.counts() == {"<b>Sale</b>": (1, 1)}

    # A JSON content type makes the browser ask first.
    post = """async ([url, body]) => (await fetch(url, {
        method: "POST", credentials: "include", body: JSON.stringify(body),
        headers: {"Content-Type": "application/json"},
    })).status"""
    assert page.evaluate(post, [f"{service.url}/api/v1/beacon", {**named, "outcome": "convert"}]) == 403


def test_the_docs_page_calls_the_api_without_the_login_and_asks_no_other_host(live_server, page_as):
    page, elsewhere = page_as("admin", expected_errors=["401"]), []
    page.route(
        lambda url: not url.startswith(f"{live_server.url}/"),
        lambda route: (elsewhere.append(route.request.url), route.abort()),
    )
    page.goto("/api/docs/")
    listing = page.locator(".opblock-get", has=page.locator('[data-path="/api/v1/algorithm-models"]'))
    listing.locator(".opblock-summary-control").click()
    listing.get_by_role("button", name="Try it out").click()
    listing.get_by_role("button", name="Execute").click()
    expect(listing.locator(".live-responses-table")).to_contain_text("unauthenticated")
    expect(page.get_by_role("navigation").get_by_role("link", name="Models")).to_be_visible()
    assert elsewhere == []
