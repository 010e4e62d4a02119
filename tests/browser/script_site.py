"""A page with kaireon.js, whose requests the test answers in Kaireon's place."""

from pathlib import Path

import pytest

from tests.browser.conftest import PATIENCE_MS

SCRIPT = Path(__file__).parents[2] / "models_app/script/kaireon.js"
FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"


def tag(attributes='data-key="k" defer'):
    return f'<script src="/kaireon.js" data-timeout="{PATIENCE_MS}" {attributes}></script>'


class Site:
    """A page and a stand-in for Kaireon, whose decisions have ids such as `model` and `model.2`."""

    def __init__(self, page):
        self.page, self.html, self.asked, self.accepted, self.warnings = page, "", [], [], []
        self.beacon_statuses, self.held = [], None
        page.context.route("**/*", self._answer)
        page.on("console", lambda message: message.type == "warning" and self.warnings.append(message.text))
        # A report reaches the route some time after it is sent, so its absence is read from `sent`.
        page.add_init_script("""
            const send = fetch;
            window.sent = [];
            window.fetch = (url, options) => {
                if (String(url).endsWith("beacon")) sent.push(JSON.parse(options.body));
                return send(url, options);
            };""")

    def _answer(self, route):
        path = route.request.url.removeprefix("http://localhost/")
        if path == "kaireon.js":
            route.fulfill(path=SCRIPT)
        elif path == "api/v1/beacon":
            self._beacon(route)
        elif not path.startswith("api/"):
            route.fulfill(body=self.html if path == "" else "", content_type="text/html; charset=utf-8")
        elif self.held is None:
            self.decide(route)
        else:
            self.held.append(route)

    def _beacon(self, route):
        status = self.beacon_statuses.pop(0) if self.beacon_statuses else 204
        if status == 204:
            self.accepted.append(route.request.post_data_json["outcome"])
        if status == "offline":
            route.abort()
        elif status != "silence":
            route.fulfill(status=status)

    def decide(self, route):
        """The key `k` reaches each model but `refused`, and any other key the model of its own name."""
        body, key = route.request.post_data_json, route.request.headers["x-api-key"]
        model = body.get("modelKey") or route.request.url.split("/")[-2]
        if model == "refused" or key not in ("k", model):
            route.fulfill(status=403, json={"error": {"message": f"This key cannot reach {model}."}})
            return
        self.asked.append({"model": model, **body})
        ids = [f"{model}.{rank + 1}" for rank in range(min(body["limit"], 2))] if "limit" in body else [model]
        shared = {"url": "#offer", "image": "/offer.png", "later": "Later", "note": None}
        payloads = {id_: {"title": f"Offer {id_}", **shared} for id_ in ids}
        decisions = [{"recommendationId": id_, "offerId": id_, "payload": payloads[id_]} for id_ in ids]
        route.fulfill(json={"decisions": decisions} if "limit" in body else decisions[0])

    def visit(self, body, tags=None, wait=True):
        self.html = f"<!doctype html>{tags or tag()}{body}"
        self.page.goto("http://localhost/")
        if wait:
            waiting = ":is([data-kaireon], [data-kaireon-list]):not([data-kaireon-state])"
            self.page.wait_for_function("(waiting) => !document.querySelector(waiting)", arg=waiting)

    def sent(self, outcome):
        """The decisions that this page has reported with `outcome`, once it has been drawn."""
        sent = self.page.evaluate(f"async () => (await {FRAMES}, await {FRAMES}, sent)")
        return sorted(each["recommendationId"] for each in sent if each["outcome"] == outcome)

    def until(self, holds):
        """Routes are answered only while Playwright is being called, so this waits in the page."""
        for _ in range(PATIENCE_MS // 20):
            if holds():
                return
            self.page.wait_for_timeout(20)
        pytest.fail("It never happened.")

    def use_each(self, cases, act):
        """Does `act` to the element marked `it` in each case, and returns the cases that reported a click."""
        self.visit(
            "".join(f'<div id="{name}">{case.replace("MODEL", name)}</div>' for name, case in cases.items())
        )
        self.page.evaluate("""() => ["click", "auxclick", "submit"].forEach((type) => addEventListener(
            type, (event) => event.target.closest("label") || event.preventDefault(), true))""")
        for name in cases:
            act(self.page.locator(f"#{name} [it]"))
        return self.sent("click")
