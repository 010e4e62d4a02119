"""The example's copy has the model's own sums, however often or seldom it is brought up to date."""

import json
import sqlite3
from contextlib import closing

import pytest
from django.core.management import call_command

from examples import warehouse
from models_app.core import clock
from models_app.models import Outcome
from models_app.repairs.resuming import resume_repairs
from tests.feed.readers import InProcessClient, Reader, actions
from tests.retention.working import prune_only
from tests.support import pass_time

pytestmark = pytest.mark.machine_clock  # the copy's view asks SQLite for the time
M = "algorithm-models/m"


@pytest.fixture
def copies():
    with closing(sqlite3.connect(":memory:")) as often, closing(sqlite3.connect(":memory:")) as once:
        yield often, once


def assert_current(api, copy, limit=1000):
    warehouse.update(copy, InProcessClient(api), limit=limit)
    sums = {offer: (pulls, reward) for _, offer, pulls, reward in copy.execute("SELECT * FROM counts")}
    assert {"a": (0, 0), "b": (0, 0)} | sums == api.counts()
    assert {id_ for (id_,) in copy.execute("SELECT id FROM outcomes")} == {
        o.id.hex for o in Outcome.objects.all()
    }
    assert set(copy.execute("SELECT * FROM measures")) == {
        (o.id.hex, *pair) for o in Outcome.objects.all() for pair in (o.measures or {}).items()
    }


def visit(api, *customers):
    """An hour ago, so that their silence is due."""
    with clock.shifted(-3600):
        return [api.score(customerId=name, offerIds=["ab"[n % 2]]) for n, name in enumerate(customers)]


def test_the_sums_agree_after_each_kind_of_change(api, copies, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("models_app.management.base.migrate", lambda say: None)
    often, once = copies

    def command(name, content, *options):
        (tmp_path / "in.csv").write_text(content)
        file = [str(tmp_path / "in.csv")] if content else []
        call_command(name, *file, "--model", "m", "--json", *options)
        return json.loads(capsys.readouterr().out)

    def undo_newest_repair():
        standing = [each for each in api.get("repairs")["data"] if not each["undoneAt"]]
        api.post(f"repairs/{standing[0]['id']}/undo")

    def changes():
        ann, bob, cy, _, bot, _ = visit(api, "ann", "bob", "cy", "di", "bot", "bot")
        yield api.respond(ann, "convert", conversionValue=500)
        api.patch(config={"rewardWaitSeconds": 60})  # the silent five become pulls
        pass_time(6)
        resume_repairs()
        yield
        yield visit(api, "ed", "flo"), api.score()  # and one that is still waiting
        yield api.respond(bob, "convert", conversionValue=1000, measures={"cost": 3})
        yield api.respond(ann, "refund", conversionValue=120), api.respond(cy, "not_presented")
        retraction = api.post("retractions", customerIds=["bot", "bob"])
        yield api.respond(bot, "convert", conversionValue=7)
        yield api.ok("DELETE", f"{M}/retractions/{retraction['id']}")
        listed = command("respond", "email,amount,cost\ndi,30,2\ned,12,\n", "--outcome", "convert")
        yield
        yield command("respond", "", "--undo", listed["listId"])
        snapshot = api.post("snapshots")
        yield api.post("reset-offer", offerId="a"), visit(api, "gus", "hal")
        yield api.respond(ann, "convert", conversionValue=9, idempotencyKey="second")
        yield api.post("reset-learning"), visit(api, "ivy")
        yield undo_newest_repair()
        yield undo_newest_repair()
        yield api.post("restore", snapshotId=snapshot["id"]), visit(api, "jo")
        yield undo_newest_repair()
        yield command("import", "offer,impressions,revenue\na,100,250\n", "--add")
        yield api.ok("POST", "customers/erase", {"customerIds": ["ann"]})

    api.create(rewardType="continuous", rewardWaitSeconds=None, metrics={"cost": {"kind": "measure"}})
    for _ in changes():
        assert_current(api, often, limit=3)
    assert_current(api, once)
    assert api.counts() == {"a": (106, 646), "b": (5, 1000)}
    assert actions(Reader(api).rest()) == [
        "count-silence", "retraction", "undo-retraction", "undo-outcome-list", "reset-offer",
        "reset-learning", "undo-repair", "undo-repair", "restore", "undo-repair", "import", "erase",
    ]  # fmt: skip
    assert "'ann'" not in "".join(often.iterdump())


def test_what_happens_to_an_old_decision_just_before_it_is_pruned_reaches_the_copy(api, copies):
    api.create(rewardType="continuous", attributionSeconds=1800, retentionSeconds=1800)
    ann, bob, _ = visit(api, "ann", "bob", "bot")
    with clock.shifted(-3000):
        api.respond(ann, "convert", conversionValue=50), api.respond(bob, "convert", conversionValue=70)
    assert_current(api, copies[0])
    api.respond(ann, "refund", conversionValue=20)
    api.post("retractions", customerIds=["bob"])
    api.post("reset-offer", offerId="a")
    prune_only()
    api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")
    assert (api.get("decisions")["data"], api.counts()) == ([], {"a": (2, 30), "b": (0, 0)})
    warehouse.update(copies[0], InProcessClient(api))
    assert copies[0].execute("SELECT * FROM counts").fetchall() == [("m", "a", 2, 30)]


def test_a_reset_during_a_long_repair_holds_after_its_decisions_are_pruned(api, copies):
    api.create(rewardWaitSeconds=None, attributionSeconds=1800, retentionSeconds=1800)
    visit(api, "ann", "bob")
    assert_current(api, copies[0])
    api.patch(config={"rewardWaitSeconds": 60})
    resume_repairs()
    api.post("reset-offer", offerId="a")
    pass_time(6)
    resume_repairs()
    prune_only()
    assert (api.get("decisions")["data"], api.counts()) == ([], {"a": (0, 0), "b": (1, 0)})
    assert actions(Reader(api).rest()) == ["reset-offer", "count-silence"]
    assert_current(api, copies[0])


def test_a_page_that_fails_half_way_is_read_again_whole(api, copies, monkeypatch):
    api.create()
    for decision in visit(api, "ann", "bob"):
        api.respond(decision)
    api.post("reset-offer", offerId="a")
    with monkeypatch.context() as patch:
        patch.setattr(warehouse, "store_repair", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            warehouse.update(copies[0], InProcessClient(api), limit=3)
    assert_current(api, copies[0])
