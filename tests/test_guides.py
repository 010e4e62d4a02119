"""Follows every guide against one real server.

A guide's `sh` blocks run in order in one shell. A `text` block shows what the block before it prints, with …
for anything. `console` blocks start servers or wait, and the test does those itself.
"""

import csv
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.alerts.test_alerts import Webhook
from tests.servers import Http, Install, eventually
from tests.support import chromium_path

pytestmark = [pytest.mark.browser, pytest.mark.processes, pytest.mark.always_sqlite]
GUIDES = Path(__file__).parents[1] / "docs" / "guides"
END_OF_BLOCK = "-- end of block --"


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text, re.M | re.S)


def follow(text, env, folder):
    steps = blocks(text, "sh")
    script = "".join(f"{commands}echo '{END_OF_BLOCK}'\n" for commands, _ in steps)
    shell = ["bash", "-eu", "-c", script]
    ran = subprocess.run(
        shell, env=env, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )
    assert ran.returncode == 0, ran.stdout
    for (commands, shown), printed in zip(steps, ran.stdout.split(END_OF_BLOCK), strict=False):
        pattern = ".*".join(map(re.escape, "".join(shown.split()).split("…")))
        assert re.search(pattern, "".join(printed.split())), (commands, printed)
        assert '"error"' not in printed, (commands, printed)


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.received, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def visit_the_shop(address, api, browser_path):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser_path) as browser:
        page = browser.new_page()
        page.goto(address)
        link = page.locator("[data-kaireon-state=served] a")
        title = link.inner_text()
        link.click()
        (clicked,) = eventually(lambda: [o for o, counts in api.counts("banner").items() if counts == (1, 1)])
        assert title == api.get(model="banner")["modelState"]["arms"][clicked]["payload"]["title"]
        see_the_layout(address, browser)


def see_the_layout(address, browser):
    page = browser.new_page()
    page.goto(f"{address}/landing.html")
    layout = page.locator("[data-kaireon-state=served]")
    assert layout.locator("h1").inner_text() != "Welcome"
    assert layout.locator("a").get_attribute("data-kaireon-value") in ("green", "blue", "red")


def test_every_guide_works_as_written(tmp_path):
    browser_path, shop = chromium_path(), partial(SimpleHTTPRequestHandler, directory=tmp_path / "shop")
    with serving(Webhook) as webhook, serving(shop) as site:
        hook, origin = (f"http://127.0.0.1:{server.server_port}" for server in (webhook, site))
        with Install(tmp_path, ALERT_WEBHOOK_URL=hook, SNAPSHOT_SECONDS=1) as install:
            install.env = {name: value for name, value in install.env.items() if "proxy" not in name.lower()}
            install.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{install.env['PATH']}"
            url = install.serve().url
            texts = {
                guide.stem: guide.read_text()
                .replace("http://127.0.0.1:8000", url)
                .replace("http://localhost:8080", origin)
                for guide in GUIDES.glob("*.md")
            }
            start = texts.pop("README")
            assert all(f"({name}.md)" in start for name in texts)
            # Its one block runs once, and leaves what each guide's shell starts from.
            follow(
                start + "```sh\n{ declare -p URL KEY; declare -f api; } > started\n```\n",
                install.env,
                tmp_path,
            )
            start = "```sh\n. ./started\n```\n"
            # In place of the reader's own wait.
            texts["email"] = texts["email"].replace("```console\n$ sleep", "```sh\nsleep")
            with ThreadPoolExecutor(len(texts)) as pool:
                list(pool.map(lambda text: follow(start + text, install.env, tmp_path), texts.values()))
                api = Http(url, re.findall('KEY="(.*)"', (tmp_path / "started").read_text())[0])
                pool.submit(visit_the_shop, origin, api, browser_path).result()
            ending = {"event": "finished", "modelKey": "story-4711"}.items()
            heard = eventually(lambda: [each for each in webhook.received if ending <= each.items()])
            story = api.get(model="story-4711")
            served = api.score_many(20, "story-4711", dryRun=True)

    promised = json.loads(blocks(texts["headlines"], "json")[0][0])
    assert [promised.keys() - each.keys() for each in heard] == [set()]
    assert {each["offerId"] for each in [*heard, *served]} == {story["shippedOffer"]}
    assert heard[0]["payload"] == served[0]["payload"]
    assert 150 < last_chance_rows(tmp_path / "send-1.csv") < 250
    assert last_chance_rows(tmp_path / "send-2.csv") > 360


def last_chance_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return sum(row["offerId"] == "last-chance" for row in csv.DictReader(file))
