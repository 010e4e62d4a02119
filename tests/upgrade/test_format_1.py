"""A database that the first release wrote opens whole, and its work carries on. history_1.py wrote it.

This knows Kaireon only as an operator does, by its command and over HTTP, so moving code never changes it.
"""

import re
import signal
import sqlite3
import sys
from contextlib import closing
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from examples import warehouse
from kaireon.client import Client
from tests.feed.readers import Reader, actions, ids
from tests.servers import Http, Install, eventually, new_database
from tests.upgrade.fixtures import assert_kept, load, recorded

pytestmark = pytest.mark.processes

OLD = recorded(1)
KILLED_AT_A_NOTE = """
import os, signal
from django.db.migrations.recorder import MigrationRecorder as Recorder
from kaireon.cli import main

def note_or_die(recorder, app, name, note=Recorder.record_applied):
    if name.startswith("0009_"):  # it makes tables, whose indexes Django puts off
        os.kill(os.getpid(), signal.SIGKILL)
    note(recorder, app, name)

Recorder.record_applied = note_or_die
main()
"""
WERE_WAITING = ("silent", "sticky")
FROM_PULLS = (
    "pulls", "totalPulls", "counted", "awaiting", "mean", "interval", "confidence", "probability", "leader",
    "effectiveEpsilon",
)  # fmt: skip
# Jobs are deleted after a day, so these were queued just before the upgrade, whenever that is.
RENEW_JOBS = "UPDATE models_app_job SET created_at = CURRENT_TIMESTAMP"


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    with new_database() as url, Install(folder, DATABASE_URL=url, SNAPSHOT_SECONDS=1) as made:
        load(1, url, folder / "data", then=RENEW_JOBS)
        yield made


@pytest.fixture(scope="module")
def server(install):
    """`serve` migrates. Its first start is killed, at the worst moment: as it notes a migration as applied.

    It has no worker, which would change the figures before they are read.
    """
    program, install.program = install.program, [sys.executable, "-c", KILLED_AT_A_NOTE]
    assert install.serve("--no-worker", wait=False).popen.wait(120) == -signal.SIGKILL
    install.program = program
    return install.serve("--no-worker")


@pytest.fixture(scope="module")
def api(server):
    return Http(server.url, OLD["keys"]["admin"])


@pytest.fixture(scope="module", autouse=True)
def figures(api):
    """Read before any test changes them."""
    return {path: api.ok("GET", path) for path in OLD["figures"]}


@pytest.fixture(scope="module")
def worker(install, figures):
    return install.start("worker")


def about_the_data(reply):
    """Leaves out what is no figure: that no worker is running, and periods in which nothing has counted."""
    if any("start" in item for item in reply.get("data", [])):
        return {"data": [period for period in reply["data"] if period["arms"]]}
    if "findings" not in reply:
        return reply
    reply = reply | {"verdictNote": None}  # it is wording, and `verdict` holds what it says
    # The release took this chance from pooled totals.
    reply = reply | {"arms": [arm | {"probabilityBest": None} for arm in reply["arms"]]}
    if any(arm["status"] == "retired" for arm in reply["arms"]):
        # In the release, a retired arm still counted in the prior that auto's other arms borrow.
        reply = reply | {"arms": [arm | {"probability": None} for arm in reply["arms"]]}
    if reply["lift"]:  # the release could give a rate below 0
        reply = reply | {"lift": reply["lift"] | {"baseline": max(reply["lift"]["baseline"], 0.0)}}
    return reply | {"findings": [found for found in reply["findings"] if found["code"] != "worker_stopped"]}


def without_counts(reply):
    """Leaves out the fields that follow from the number of pulls."""
    if isinstance(reply, list):
        return list(map(without_counts, reply))
    if isinstance(reply, dict):
        return {name: without_counts(each) for name, each in reply.items() if name not in FROM_PULLS}
    return reply


def log_in(url, username):
    """Gives a function that reads a page as that user."""
    opener = build_opener(HTTPCookieProcessor())
    form = opener.open(f"{url}/accounts/login/").read().decode()
    token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[0]
    login = {"username": username, "password": OLD["password"], "csrfmiddlewaretoken": token}
    assert "/accounts/login/" not in opener.open(f"{url}/accounts/login/", urlencode(login).encode()).url
    return lambda path: opener.open(url + path).read().decode()


def rewards_over_time(api, model):
    points = api.get("timeseries", model)["data"]
    return sum(arm["totalReward"] for point in points for arm in point["arms"].values())


def test_the_operator_is_told_of_the_upgrade(server):
    assert re.match(r"Upgrading the database\. .*\nUpgraded the database in \d+ s\.\n", server.output)


def test_every_figure_is_as_it_was(figures):
    """The models `silent` and `sticky` had decisions that were waiting, and are pulls by now."""
    for path, old in OLD["figures"].items():
        new = figures[path]
        if path == "algorithm-models":
            old, new = (
                {"data": [m for m in each["data"] if m["key"] not in WERE_WAITING]} for each in (old, new)
            )
        elif path.split("/")[1] in WERE_WAITING:
            old = without_counts(old)
        assert_kept(about_the_data(old), about_the_data(new), path)


def test_the_decisions_that_were_waiting_are_pulls_without_a_worker(figures):
    health = figures["algorithm-models/silent/health"]
    assert {arm["offerId"]: (arm["pulls"], arm["awaiting"]) for arm in health["arms"]} == {
        "a": (3, 0),
        "b": (0, 0),
    }
    assert [each["counted"] for each in figures["algorithm-models/silent/decisions?limit=100"]["data"]] == [
        True
    ] * 3


def test_the_feed_has_the_old_ledger_once_and_oldest_first(api):
    events = Reader(api, limit=1000).rest()
    stored = []
    for model in api.ok("GET", "algorithm-models?limit=100")["data"]:
        cursor = ""
        while cursor is not None:
            page = api.get(f"decisions?limit=100{cursor}", model["key"])
            for decision in page["data"]:
                stored += [
                    decision["recommendationId"],
                    *(each["interactionId"] for each in decision["outcomes"]),
                ]
            cursor = page["pagination"]["cursor"] and f"&cursor={page['pagination']['cursor']}"
    assert sorted(ids(event for event in events if event["type"] != "repair")) == sorted(stored)
    assert {"retraction", "undo-retraction", "reset-offer", "restore"} <= set(actions(events))
    seconds = [event["at"][:19] for event in events]
    assert seconds == sorted(seconds)
    places = {id_: place for place, id_ in enumerate(ids(events))}
    assert all(places[event.get("recommendationId", event["id"])] <= places[event["id"]] for event in events)


def test_a_copy_from_the_feed_has_the_counts_that_were_imported_or_restored(api):
    with Client(api.url, api.key) as client, closing(sqlite3.connect(":memory:")) as copy:
        warehouse.update(copy, client)
        repaired = "SELECT model_id FROM repairs WHERE action IN ('import', 'restore')"
        keys = [
            key for (key,) in copy.execute(f"SELECT model_key FROM models WHERE model_id IN ({repaired})")
        ]
        sums = {(key, offer): counts for key, offer, *counts in copy.execute("SELECT * FROM counts")}
    assert keys
    for key in keys:
        for offer, counts in api.counts(key).items():
            assert sums.get((key, offer), (0, 0)) == pytest.approx(counts), (key, offer)


def test_an_old_admin_logs_in_and_finds_the_other_users(api):
    users = log_in(api.url, "admin")("/admin/models_app/user/")
    assert re.findall(r'/user/\d+/change/">(\w+)</a>', users) == ["admin", "editor", "viewer"]


@pytest.mark.parametrize(
    ("key", "status"), [("viewer", 200), ("expiring", 200), ("client", 403), ("revoked", 401)]
)
def test_an_old_key_keeps_its_rights(api, key, status):
    assert Http(api.url, OLD["keys"][key]).send("GET", "algorithm-models")[0] == status


def test_a_sticky_customer_keeps_a_waiting_decision_and_answers_it(api):
    client, old = Http(api.url, OLD["keys"]["client"]), OLD["sticky"]
    assert client.score("sticky", customerId="regular")["recommendationId"] == old["recommendationId"]
    assert client.respond(old)["status"] == "recorded"
    assert api.counts("sticky")[old["offerId"]] == (1, 1)


def test_old_requests_sent_again_change_nothing(api):
    old = OLD["answered"]
    again = api.score("greedy", customerId="twice", idempotencyKey="first-visit")
    assert again["recommendationId"] == old["recommendationId"]
    assert api.respond(old)["status"] == "duplicate"


def test_an_old_retraction_is_undone(api):
    before = {offer: tuple(counts) for offer, counts in OLD["retraction"]["countsBefore"].items()}
    assert api.counts("greedy") != before
    api.ok("DELETE", f"algorithm-models/greedy/retractions/{OLD['retraction']['id']}")
    assert api.counts("greedy") == before


def test_an_outcome_for_an_old_decision_reaches_the_arm_and_the_old_periods(api, worker):
    old = OLD["unanswered"]
    pulls, reward = api.counts("thompson")[old["offerId"]]
    charted = rewards_over_time(api, "thompson")
    assert api.respond(old)["status"] == "recorded"
    assert api.counts("thompson")[old["offerId"]] == (pulls, reward + 1)
    eventually(lambda: rewards_over_time(api, "thompson") == charted + 1)


def test_the_worker_runs_the_queued_jobs(api, worker):
    read, pages = log_in(api.url, "editor"), OLD["jobs"]
    assert "Created imported" in read(pages["finished import"])
    eventually(lambda: "Created queued" in read(pages["import"]))
    assert api.counts("queued") == {"a": (100, 30), "b": (200, 5)}
    eventually(lambda: 'id="recommendation"' in read(pages["advice"]))
    eventually(lambda: 'id="regret-figure"' in read(pages["comparison"]))


def test_the_arms_agree_with_the_ledger(install):
    verified = install.run("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
