"""A heavy visitor's decisions do not become trusted by way of a restore or a copy."""

import pytest
from django.core.management import call_command

from models_app.models import AlgorithmModel
from models_app.repairs.previews import preview_restore
from models_app.repairs.resets import plan_restore
from tests.learning.test_heavy_visitors import BOT, BOT_NAME, assert_unmoved, crowd, flood, refreshed, visit
from tests.refreshing import run_worker
from tests.simulated import EVEN, report
from tests.support import pass_time

TWO = {"offerIds": ["good", "bad"]}


def start(api, arms=("good", "bad"), **config):
    """Gives the counts of 300 honest visits, which 300 of a bot's follow."""
    api.create(list(arms), **EVEN, **config)
    crowd([{"customerId": f"c{number}", **TWO} for number in range(300)])
    pass_time(11)
    honest = api.counts()
    flood([TWO] * 300)
    return honest


def restored(api, snapshot_id):
    model = AlgorithmModel.objects.get(key="m")
    change = preview_restore(model, plan_restore(model, str(snapshot_id)))
    api.post("restore", snapshotId=snapshot_id)
    assert {arm.offer_id: arm.after[:2] for arm in change.arms} == api.counts()
    return api.counts()


@pytest.mark.parametrize("marked", ["before the snapshot", "after it", "never"])
def test_a_restore_leaves_the_flood_out_and_its_undo_brings_the_counts_back(api, marked):
    honest = start(api)
    if marked == "before the snapshot":
        refreshed(api)
    snapshot = api.post("snapshots")
    flood([{}] * 50)
    if marked == "after it":
        refreshed(api)
    pass_time(11)
    counts = api.counts()
    model = AlgorithmModel.objects.get()
    assert preview_restore(model, plan_restore(model, snapshot["id"])).set_aside == 300

    assert restored(api, snapshot["id"]) == honest
    assert_unmoved(refreshed(api))
    assert restored(api, api.post("snapshots")["id"]) == honest  # nothing is taken off twice

    for repair in api.get("repairs")["data"]:
        api.post(f"repairs/{repair['id']}/undo")
    assert api.counts() == counts


def test_a_click_that_came_after_the_snapshot_is_not_taken_off_it(api):
    honest = start(api)
    later = visit([{"offerIds": ["good"]}] * 20, BOT)
    snapshot = api.post("snapshots")
    report(later, outcome="click")
    assert restored(api, snapshot["id"]) == honest


@pytest.mark.parametrize("is_marked", [True, False])
def test_every_snapshot_around_a_retraction_restores_the_same(api, is_marked):
    honest = start(api)
    if is_marked:
        refreshed(api)
    retraction = api.post("retractions", browserAddresses=[BOT_NAME])
    api.post("snapshots")
    api.ok("DELETE", f"algorithm-models/m/retractions/{retraction['id']}")
    for snapshot in api.get("snapshots")["data"]:
        assert restored(api, snapshot["id"]) == honest, snapshot["reason"]


def test_a_snapshot_from_before_the_flood_was_marked_and_retracted_leaves_it_out(api):
    honest = start(api)
    snapshot = api.post("snapshots")
    refreshed(api)
    api.post("retractions", browserAddresses=[BOT_NAME])
    assert restored(api, snapshot["id"]) == honest


@pytest.mark.parametrize("others", [0, 60], ids=["few arms", "many arms"])
def test_a_snapshot_knows_what_was_set_aside_and_then_pruned(api, others):
    honest = start(api, ["good", "bad", *map(str, range(others))])
    refreshed(api)
    api.patch(config={"attributionSeconds": 60, "retentionSeconds": 60})
    pass_time(7200)
    run_worker()
    assert api.get("decisions")["data"] == []
    assert restored(api, api.post("snapshots")["id"]) == honest


@pytest.mark.parametrize("how", ["post", "listed", "patch", "model", "arms", "decisions"])
def test_a_copy_leaves_the_flood_out(api, how, tmp_path, monkeypatch):
    honest = start(api)
    run_worker()  # the bot's misses are still waiting
    model = api.ok("GET", "algorithm-models")["data"][0] if how == "listed" else api.get()
    if how == "patch":
        api.create({}, key="copy")
        api.patch(model="copy", modelState=model["modelState"])
    elif how in ("post", "listed"):
        api.ok("POST", "algorithm-models", model | {"key": "copy"})
    else:
        monkeypatch.setattr("models_app.management.base.migrate", lambda say: None)
        path = str(tmp_path / ("m.json" if how == "model" else "m.csv"))
        call_command("export", "m", "--what", how, "--output", path)
        call_command("import", path, "--model", "copy")
    assert api.counts("copy") == honest
    assert api.get(model="copy")["modelState"]["totalPulls"] == 300


def test_a_prior_from_another_model_leaves_the_flood_out(api):
    pulls, reward = start(api)["bad"]
    refreshed(api)
    api.create(["bad"], key="new")
    arm = api.post("reset-offer", "new", offerId="bad", fromModel="m")["modelState"]["arms"]["bad"]
    assert arm["prior"] == {"alpha": 1 + reward, "beta": 1 + pulls - reward}


def test_a_copy_of_amounts_leaves_out_their_spread_too(api):
    api.create(["a"], rewardType="continuous")
    report(visit([{"customerId": f"c{number}"} for number in range(60)])[:10], reward=5)
    report(visit([{}] * 100, BOT), reward=70)
    refreshed(api)
    copy = api.ok("POST", "algorithm-models", api.get() | {"key": "copy"})["modelState"]["arms"]["a"]
    assert (copy["pulls"], copy["totalReward"], copy["totalSquaredReward"]) == (60, 50, 250)


def test_more_set_aside_than_counted_leaves_a_possible_balance(api):
    arms = {
        "a": {"pulls": 10, "totalReward": 2, "setAsidePulls": 11},
        "b": {"pulls": 10, "totalReward": 2, "setAsidePulls": 5, "setAsideReward": 3},
    }
    api.create(arms)
    assert api.counts() == {"a": (0, 0), "b": (5, 0)}
