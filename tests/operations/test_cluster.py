"""What must hold across machines. The tests share one cluster, each with a model of its own."""

import csv
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.operations.cluster import Cluster
from tests.operations.visitors import Visitor
from tests.servers import PASSWORD, Http, eventually, new_database
from tests.support import chromium_path

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def cluster(postgres_server, tmp_path_factory):
    with new_database(postgres_server) as url, ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("cluster"), url)


@pytest.fixture(scope="module")
def page(cluster):
    """Chromium, logged in as admin. Its requests reach the two machines in turn."""
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_path()) as browser,
    ):
        page = browser.new_page(base_url=cluster.url)
        page.goto("/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        with page.expect_navigation():
            click(page, "Log in")
        yield page


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def expect_status(page, text):
    expect(page.get_by_role("status").first).to_contain_text(text)


def test_machines_that_start_at_once_make_one_admin_and_share_logins(cluster):
    output = "".join(process.output for process in cluster.servers + cluster.workers)
    assert output.count("Created the user admin") == 1
    assert '"level"' not in output
    visitor = Visitor()
    visitor.log_in(cluster.servers[0].url)
    assert visitor.send(f"{cluster.servers[1].url}/").status == 200


def test_wrong_passwords_on_both_machines_lock_out_that_visitor_alone(cluster):
    with cluster.balancer("8.8.8.8") as proxy:
        for n in range(5):  # three requests, so that the guesses take turns too
            guesser = Visitor({"X-Forwarded-For": f"1.1.1.{n}"})
            guesser.send(f"{proxy}/healthz")
            guesser.log_in(proxy, "wrong")
    for server in cluster.servers:
        assert Visitor({"X-Forwarded-For": "8.8.8.8"}).log_in(server.url).status == 429
    assert Visitor().log_in(cluster.url).status == 302


@pytest.mark.browser
def test_a_revoked_key_stops_working_on_both_machines(cluster, page):
    cluster.apis[0].create(key="keys", rewardWaitSeconds=None)
    key = cluster.machines[0].key("client")
    shops = [Http(server.url, key) for server in cluster.servers]

    def statuses():
        return [shop.send("POST", "algorithm-models/keys/score", {})[0] for shop in shops]

    page.goto("/keys/")
    click(page, "Revoke client", "link")
    assert statuses() == [200, 200]
    click(page, "Revoke the key")
    expect_status(page, "Revoked client")
    eventually(lambda: statuses() == [401, 401], 10)
    cluster.apis[1].score("keys")


@pytest.mark.browser
def test_a_file_is_uploaded_to_one_machine_run_by_a_worker_and_downloaded(cluster, page):
    cluster.apis[0].create(key="files", rewardWaitSeconds=None)
    customers = [f"c{n}@example.com" for n in range(300)]
    page.goto("/files/assign/?model=files")
    upload = {"name": "list.csv", "mimeType": "text/csv", "buffer": "\n".join(["Email", *customers]).encode()}
    page.get_by_label("File", exact=True).set_input_files(upload)
    click(page, "Continue")
    click(page, "Assign")
    for _ in cluster.servers:
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the list").click()
        with open(download.value.path(), newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        assert [row["Email"] for row in rows] == customers
    assert cluster.apis[1].respond(rows[0])["offerId"] == rows[0]["offerId"]


@pytest.mark.browser
def test_an_outage_is_retracted_once_and_the_retraction_undone(cluster, page):
    api = cluster.apis[0]
    api.create("a", key="repairs", rewardWaitSeconds=0.5)
    for decision in api.score_many(10, "repairs"):
        api.respond(decision)
    outage = {"start": datetime.now(UTC).isoformat()}
    api.score_many(20, "repairs")
    outage["end"] = datetime.now(UTC).isoformat()
    eventually(lambda: api.counts("repairs") == {"a": (30, 10)})

    page.goto(f"/models/repairs/retract/?{urlencode(outage)}")
    page.get_by_role("button", name="Retract 20 decisions").dblclick()
    expect_status(page, "retracted")
    assert [api.counts("repairs") for api in cluster.apis] == [{"a": (10, 10)}] * 2
    click(page, "History", "link")
    click(page, "Undo retraction", "link")
    click(page, "Undo the retraction")
    expect_status(page, "undone")
    assert [api.counts("repairs") for api in cluster.apis] == [{"a": (30, 10)}] * 2


class Traffic:
    def __init__(self, apis):
        self.apis, self.pulls, self.clicks = apis, Counter(), Counter()
        apis[0].create("abc", rewardWaitSeconds=0.5, epsilon=0.5)

    def visit(self, n):
        """Every other visitor clicks, and the click reaches both instances."""
        decision = self.apis[n % 2].score()
        if n % 4 >= 2:
            return decision["offerId"], 0
        with ThreadPoolExecutor() as pool:
            receipts = pool.map(lambda api: api.respond(decision)["status"], self.apis)
        assert sorted(receipts) == ["duplicate", "recorded"]
        return decision["offerId"], 1

    def send(self, visitors):
        with ThreadPoolExecutor(8) as pool:
            for offer, clicks in pool.map(self.visit, range(visitors)):
                self.pulls[offer] += 1
                self.clicks[offer] += clicks

    def is_exact(self):
        return self.apis[1].counts() == {offer: (self.pulls[offer], self.clicks[offer]) for offer in "abc"}

    def snapshots(self):
        return self.apis[0].get("snapshots?limit=100")["data"]

    def catch_up(self):
        eventually(self.is_exact, 60)
        eventually(lambda: [s["totalPulls"] for s in self.snapshots()[:1]] == [self.pulls.total()])


def test_counts_stay_exact_without_the_broker_and_without_a_worker(cluster):
    """This comes last, because it stops the cluster."""
    traffic = Traffic(cluster.apis)
    traffic.send(300)
    traffic.catch_up()

    cluster.redis.close()
    eventually(lambda: all("broker" in worker.output for worker in cluster.workers))
    traffic.send(100)
    eventually(traffic.is_exact)
    eventually(lambda: cluster.apis[0].metric("kaireon_sweep_lag_seconds") > 1)
    assert traffic.snapshots()[0]["totalPulls"] == 300, "no refresh can run without the broker"
    cluster.start_redis()
    traffic.catch_up()

    assert cluster.workers[0].stop() == 0
    traffic.send(40)
    traffic.catch_up()

    totals = [snapshot["totalPulls"] for snapshot in traffic.snapshots()]
    assert len(set(totals)) == len(totals), "two workers took the same snapshot"
    assert cluster.machines[1].run("verify").returncode == 0
    assert [process.stop() for process in cluster.servers + cluster.workers] == [0] * 4
