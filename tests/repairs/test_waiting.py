"""Counts that are frozen or copied while decisions wait hold those decisions' misses, not only successes."""

import json
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import call_command

from models_app.lab.plans import plan_advice
from models_app.models import AlgorithmModel, Snapshot
from models_app.repairs.previews import preview_restore
from models_app.repairs.resets import plan_restore
from tests.refreshing import run_worker
from tests.support import pass_time

DAY = 86_400


def report(api, decisions, outcome):
    outcomes = [{"recommendationId": each["recommendationId"], "outcome": outcome} for each in decisions]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})


def one_in_ten(api):
    served = api.score_many(20, offerIds=["a"])
    report(api, served[:2], "click")
    return served


def restored(api, snapshot_id):
    model = AlgorithmModel.objects.get(key="m")
    change = preview_restore(model, plan_restore(model, str(snapshot_id)))
    api.post("restore", snapshotId=snapshot_id)
    assert {arm.offer_id: arm.after[:2] for arm in change.arms} == api.counts()
    return api.counts()["a"]


@pytest.mark.parametrize("arms", [["a"], ["a", *map(str, range(300))]], ids=["one arm", "many arms"])
@pytest.mark.parametrize("wait", [10, DAY])
def test_a_restore_counts_the_decisions_that_were_waiting(api, arms, wait):
    api.create(arms, rewardWaitSeconds=wait)
    one_in_ten(api)
    snapshot = api.post("snapshots")
    assert snapshot["arms"]["a"] == {"pulls": 2, "totalReward": 2, "waiting": 18}
    assert restored(api, snapshot["id"]) == (20, 2)
    pass_time(2 * wait)
    assert (api.counts()["a"], api.get()["modelState"]["totalPulls"]) == ((20, 2), 20)


def test_a_scheduled_snapshot_follows_the_waiting_decisions(api):
    api.create("a", rewardWaitSeconds=DAY)
    one_in_ten(api)
    run_worker()
    api.score_many(5)
    pass_time(61)
    run_worker()
    assert restored(api, api.get("snapshots")["data"][0]["id"]) == (25, 2)


def test_only_decisions_that_silence_would_count_are_waiting(api):
    api.create("a", requireImpression=True)
    report(api, one_in_ten(api)[2:10], "impression")
    assert restored(api, api.post("snapshots")["id"]) == (10, 2)

    api.patch(config={"requireImpression": False, "rewardWaitSeconds": None})
    one_in_ten(api)
    assert restored(api, api.post("snapshots")["id"]) == (12, 4)


def test_undoing_a_restore_counts_each_waiting_decision_once(api):
    api.create("a")
    served = one_in_ten(api)
    restored(api, api.post("snapshots")["id"])
    api.respond(served[-1])
    api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")
    pass_time(11)
    assert api.counts() == {"a": (20, 3)}


def test_a_prior_from_another_model_holds_its_waiting_decisions(api):
    api.create("a")
    api.create("a", key="new")
    one_in_ten(api)
    model = api.post("reset-offer", "new", offerId="a", fromModel="m")
    assert model["modelState"]["arms"]["a"]["prior"] == {"alpha": 3, "beta": 19}


def test_the_advisor_starts_from_the_waiting_decisions_too(api, monkeypatch):
    monkeypatch.setattr("models_app.lab.plans.Advisor", lambda stats, *_, **__: stats)
    api.create()
    one_in_ten(api)
    assert plan_advice(AlgorithmModel.objects.get(), decisions=1000, delay=1).pulls.tolist() == [20, 0]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("models_app.management.base.migrate", lambda say: None)

    def command(*arguments):
        call_command(*arguments, "--json")
        return json.loads(capsys.readouterr().out)

    return command


@pytest.mark.parametrize("what", ["arms", "decisions"])
@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
def test_an_exported_table_brings_its_waiting_decisions(api, command, what, reward_type):
    api.create(requireImpression=True, rewardType=reward_type, outcomeRewards={"click": 1})
    report(api, one_in_ten(api)[2:10], "impression")
    command("export", "m", "--what", what, "--output", "out.csv")
    result = command("import", "out.csv", "--model", "copy", *["--continuous"][: reward_type != "binary"])
    assert api.counts("copy")["a"] == (10, 2)
    assert result["notes"] == ["8 decisions had no outcome yet at the export, and will count with no reward."]


@pytest.mark.parametrize("how", ["import", "add", "post", "listed", "patch"])
def test_a_copy_of_a_models_json_brings_its_waiting_decisions(api, command, how):
    api.create(rewardWaitSeconds=DAY)
    one_in_ten(api)
    api.score_many(3, offerIds=["b"])
    model = api.ok("GET", "algorithm-models")["data"][0] if how == "listed" else api.get()
    if how in ("add", "patch"):
        api.create({}, key="copy")
    if how == "patch":
        api.patch(model="copy", modelState=model["modelState"])
    elif how in ("post", "listed"):
        api.ok("POST", "algorithm-models", model | {"key": "copy"})
    else:
        command("export", "m", "--output", "m.json")
        command("import", "m.json", "--model", "copy")
    assert api.counts("copy") == {"a": (20, 2), "b": (3, 0)}
    assert api.get(model="copy")["modelState"]["totalPulls"] == 23


def test_sending_a_model_its_own_state_counts_no_waiting_decision(api):
    api.create(rewardWaitSeconds=DAY)
    one_in_ten(api)
    api.score_many(3, offerIds=["b"])
    state = api.get()["modelState"]
    assert api.patch(modelState=state)["modelState"] == api.patch(**api.get())["modelState"] == state


def after_the_upgrade(api, monkeypatch, history):
    """Plays a history whose snapshots hold no waiting decisions, migrates it, and reads each one's."""
    with monkeypatch.context() as patch:
        patch.setattr("models_app.catalog.corrections._read_waiting", lambda arms: {})
        history()
    migration = import_module("models_app.migrations.0031_waiting_in_snapshots")
    migration.add_waiting(apps, None)
    return [snapshot.arms["a"].get("waiting", 0) for snapshot in Snapshot.objects.order_by("id")]


@pytest.mark.parametrize("arms", [["a"], [*map(str, range(300)), "a"]], ids=["one arm", "many arms"])
@pytest.mark.parametrize("requires_impression", [False, True])
def test_the_upgrade_finds_what_was_waiting_at_each_older_snapshot(
    api, monkeypatch, arms, requires_impression
):
    def history():
        api.create(arms, requireImpression=requires_impression)
        served = one_in_ten(api)
        report(api, served[2:10], "impression")
        api.post("snapshots")
        api.respond(served[2])
        api.respond(served[3], "not_presented")
        api.post("snapshots")
        pass_time(11)
        api.post("snapshots")
        report(api, one_in_ten(api)[2:10], "impression")
        api.post("reset-offer", offerId="a")
        api.post("snapshots")

    waiting = 8 if requires_impression else 18
    assert after_the_upgrade(api, monkeypatch, history) == [waiting, waiting - 2, 0, waiting, 0]
    first = Snapshot.objects.earliest("id")
    assert restored(api, first.pk) == (waiting + 2, 2)

    import_module("models_app.migrations.0031_waiting_in_snapshots").remove_waiting(apps, None)
    assert Snapshot.objects.get(pk=first.pk).arms["a"].get("waiting") == (None if first.part_ids else waiting)
