"""kaireon.js on another site's page, against a real `kaireon serve`."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.ready import ready_install
from tests.servers import Http, eventually, free_port

pytestmark = [pytest.mark.browser, pytest.mark.processes, pytest.mark.always_sqlite]
SCRIPT = Path(__file__).parents[2] / "models_app/script/kaireon.js"
MARKUP = '<img src=x onerror="window.ran = true"><script>window.ran = true</script>'
BANNER = """
<div id="banner" data-kaireon="{model}">
  <h1 data-kaireon-text="title">Our own title</h1>
  <img data-kaireon-src="image.url" data-kaireon-alt="title" alt="">
  <a href="#own" data-kaireon-href="url">Go</a> <button data-kaireon-outcome="dismiss">Close</button>
  <script data-kaireon-text="code"></script> <iframe title="frame" data-kaireon-src="url"></iframe>
</div>"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The service, and a site on another origin that has a browser key."""
    folder = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        ready_install(tmp_path_factory.mktemp("script"), "") as install,
    ):
        origin, admin = f"http://localhost:{site.server_port}", install.key()
        key = install.run(
            "create_key", "site", "--role=browser", "--model=test_*", f"--origin={origin}"
        ).stdout
        api = Http(install.serve("--no-worker").url, admin)
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(api=api, folder=folder, origin=origin, key=key.strip())
        site.shutdown()


@pytest.fixture
def site(world, new_page, request):
    """A model named after the test, and a page that uses it."""
    model, page = (
        request.node.originalname,
        new_page(expected_errors=["ERR_", "CORS", "400", "403", "404"]),
    )

    def create(**payloads):
        arms = {offer: {"payload": payload} for offer, payload in payloads.items()}
        world.api.create(arms, key=model)

    def visit(body=BANNER, tag='data-timeout="20000"', service=world.api.url, origin=world.origin):
        script = f'<script src="{service}/kaireon.js" data-key="{world.key}" {tag} defer></script>'
        (world.folder / f"{model}.html").write_text(f"<!doctype html>{script}{body.format(model=model)}")
        page.goto(f"{origin}/{model}.html?{uuid4()}")  # or a page rewritten within a second would be cached

    def decisions():
        return world.api.get("decisions", model)["data"]

    def outcomes():
        return sorted((each["offerId"], one["outcome"]) for each in decisions() for one in each["outcomes"])

    return SimpleNamespace(
        model=model, page=page, create=create, visit=visit, decisions=decisions, outcomes=outcomes
    )


def test_a_banner_is_filled_then_seen_then_clicked_as_the_page_is_left(world, site):
    site.create(a={"title": "Sale", "url": "/elsewhere", "image": {"url": "/sale.png"}})
    site.visit(f'<div style="height: 3000px"></div>{BANNER}')
    expect(site.page.get_by_role("heading")).to_have_text("Sale")
    expect(site.page.get_by_alt_text("Sale")).to_have_attribute("src", "/sale.png")
    site.page.wait_for_timeout(300)
    assert site.outcomes() == []

    site.page.get_by_role("heading").click()  # scrolls to it, and is no click on the offer
    site.page.get_by_role("button").dblclick()
    eventually(lambda: site.outcomes() == [("a", "dismiss"), ("a", "impression")])
    site.page.get_by_role("link").click()
    expect(site.page).to_have_url(f"{world.origin}/elsewhere")
    eventually(lambda: ("a", "click") in site.outcomes())
    assert world.api.get("health", site.model)["outcomes"]["duplicate"] == 0


def test_a_visitor_keeps_their_offer_in_a_fixed_split_until_its_weight_is_0(world, site):
    arms = {offer: {"payload": {"title": offer}} for offer in "abcdefgh"}
    world.api.create(arms, key=site.model, modelType="fixed_split")

    def shown():
        site.visit()
        expect(site.page.get_by_role("heading")).not_to_have_text("Our own title")
        return site.page.get_by_role("heading").inner_text()

    first = shown()
    assert shown() == first
    world.api.patch(f"arms/{first}", site.model, weight=0)
    assert shown() != first
    assert [each["propensity"] for each in site.decisions()] == pytest.approx([1 / 7, 1 / 8, 1 / 8])


def test_a_page_is_one_view_and_a_barred_visitor_quietly_keeps_its_own_content(world, site):
    cap = {"of": "views", "max": 2, "perCustomer": True}
    arm = {"payload": {"title": "Sale"}, "limits": [cap], "audience": {"country": "de"}}
    world.api.create({"a": arm}, key=site.model)
    logged, asked = [], []
    site.page.on(
        "console", lambda message: "favicon" in message.location["url"] or logged.append(message.text)
    )
    site.page.on("request", lambda request: "/score" in request.url and asked.append(request.url))
    for country, title in (("fr", "Own"), ("de", "Sale"), ("de", "Sale"), ("de", "Own")):
        tag = f"""data-timeout="20000" data-attributes='{{"country": "{country}"}}'"""
        site.visit('<h1 data-kaireon="{model}" data-kaireon-text="title">Own</h1>', tag)
        site.page.evaluate("""async () => {
            for (const _ of [1, 2]) {
                document.body.append(document.querySelector("h1").cloneNode(true));
                await kaireon.fill();
            }
        }""")
        expect(site.page.get_by_role("heading")).to_have_text([title] * 3)
    assert (len(asked), len(site.decisions()), logged) == (4, 2, [])


def test_markup_and_script_links_in_a_payload_do_nothing(world, site):
    site.create(a=None)
    for url in (
        "javascript:window.ran=true",
        " Java\nScript:window.ran=true",
        "data:text/html,<script>parent.ran=true</script>",
    ):
        payload = {"title": MARKUP, "url": url, "code": "window.ran = true"}
        world.api.patch("arms/a", site.model, payload=payload)
        site.visit()
        expect(site.page.get_by_role("heading")).to_have_text(MARKUP)
        expect(site.page.get_by_role("link")).to_have_attribute("href", "#own")
        assert site.page.locator("iframe").get_attribute("src") is None
        assert site.page.evaluate("window.ran") is None


def test_a_carousel_fills_its_slots_and_reports_the_one_that_is_clicked(site):
    site.create(a="First", b="Second")
    site.visit('<ul data-kaireon-list="{model}">' + "<li data-kaireon-text>Our own</li>" * 3 + "</ul>")
    expect(site.page.locator("ul")).to_have_attribute("data-kaireon-state", "served")
    slots = site.page.get_by_role("listitem")
    assert sorted(slots.all_inner_texts()) == ["First", "Second"]
    slots.nth(1).click()
    clicked = slots.nth(1).get_attribute("data-kaireon-offer")
    eventually(
        lambda: site.outcomes() == sorted([("a", "impression"), ("b", "impression"), (clicked, "click")])
    )


@pytest.mark.parametrize(("fault", "cause"), [("down", "down"), ("slow", "timeout"), ("origin", "the key")])
def test_without_an_answer_the_page_keeps_its_own_content(world, site, fault, cause):
    logged = []
    site.page.on("console", lambda message: message.type == "warning" and logged.append(message.text))
    if fault == "down":  # the browser still has the script from an earlier visit
        site.page.route("**/kaireon.js", lambda route: route.fulfill(path=SCRIPT), times=1)
        site.visit(service=f"http://127.0.0.1:{free_port()}")
    elif fault == "slow":
        site.page.route("**/score?*", lambda route: None)
        site.visit(tag='data-timeout="100"')
    else:
        site.create(a={"title": "Sale"})
        site.visit(origin=world.origin.replace("localhost", "127.0.0.1"))
    expect(site.page.locator("#banner")).to_have_attribute("data-kaireon-state", "own")
    expect(site.page.get_by_role("heading")).to_have_text("Our own title")
    calls = "async (model) => [await kaireon.score(model), await kaireon.report(null)]"
    assert site.page.evaluate(calls, site.model) == [None, False]
    assert cause in logged[0]
    site.page.unroute_all(behavior="ignoreErrors")


def test_the_anonymous_id_lasts_until_the_page_replaces_it_or_turns_it_off(site):
    site.create(a=None)

    def customer(tag="", settings=None):
        site.visit(tag=f'data-auto="off" data-timeout="20000" data-attributes=\'{{"page": "home"}}\' {tag}')
        site.page.evaluate("(settings) => (kaireon.configure(settings), kaireon.fill())", settings or {})
        assert site.decisions()[0]["attributes"] == {"page": "home"}
        return site.decisions()[0]["customerId"]

    first = customer()
    assert first.startswith("anon-")
    assert customer() == first == site.page.evaluate("kaireon.customerId()")
    assert customer('data-customer-id="c-17"') == "c-17"
    assert customer(settings={"anonymousId": False}) is None
    assert customer('data-anonymous-id="off"') is None
    assert site.page.evaluate("localStorage.length") == 0
    assert len(site.decisions()) == 5

    site.page.evaluate(
        "(attributes) => kaireon.configure({attributes})", {"user": {"plan": "pro", "tags": [1]}}
    )
    score = "(model) => kaireon.score(model, {attributes: {user: {tags: [2], age: 3}}})"
    site.page.evaluate(score, site.model)
    assert site.decisions()[0]["attributes"] == {"user": {"plan": "pro", "tags": [2], "age": 3}}


def test_a_module_tag_works_and_the_console_gets_the_cause_of_a_refusal(site):
    site.create(a={"title": "Sale"})
    with site.page.expect_console_message(lambda message: "limit" in message.text) as warning:
        too_long = '<ul data-kaireon-list="{model}">' + "<li>Our own</li>" * 51 + "</ul>"
        site.visit(BANNER + too_long, tag='type="module" data-timeout="20000"')
    assert warning.value.text.startswith("Kaireon: limit")
    expect(site.page.locator("ul")).to_have_attribute("data-kaireon-state", "own")
    expect(site.page.get_by_role("heading")).to_have_text("Sale")
