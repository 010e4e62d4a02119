import pytest

from models_app.models import AuditEntry

RESTORE = "algorithm-models/m/restore"


def undo_last_repair(api):
    return api.post("restore", snapshotId=api.get("snapshots")["data"][0]["id"])


def test_a_restore_is_a_reset_to_the_snapshot(api):
    arms = {"a": {"pulls": 10, "totalReward": 4, "prior": {"alpha": 2, "beta": 3}}}
    api.ok("POST", "algorithm-models", {"key": "m", "modelState": {"arms": arms, "totalPulls": 25}})
    api.respond(api.score())
    before, snapshot = api.get()["modelState"], api.post("snapshots")
    api.post("reset-learning")
    api.post("arms", offerId="b", prior={"alpha": 1, "beta": 1})
    api.respond(api.score(offerIds=["b"]))
    old = api.score(offerIds=["a"])

    after = api.post("restore", snapshotId=snapshot["id"])["modelState"]
    added = after["arms"].pop("b")
    assert after == before
    assert (added["pulls"], added["prior"]) == (0, None)
    assert api.respond(old)["reason"] == "reset"
    api.respond(api.score(offerIds=["a"]))
    assert api.counts() == {"a": (12, 6), "b": (0, 0)}


@pytest.mark.parametrize("repair", ["reset-offer", "reset-learning", "restore", "retractions"])
def test_each_repair_is_audited_with_a_snapshot_that_undoes_it(api, repair):
    api.create(rewardType="continuous")
    bodies = {
        "reset-offer": {"offerId": "a"},
        "restore": {"snapshotId": api.post("snapshots")["id"]},
        "retractions": {"offerIds": ["a"]},
    }
    for amount in (0.1, 0.7):
        api.respond(api.score(offerIds=["a"]), reward=amount)
    before = api.get()["modelState"]
    api.post(repair, **bodies.get(repair, {}))
    assert api.counts()["a"] == (0, 0)
    entry = AuditEntry.objects.latest("id")
    assert (entry.actor, entry.model_key) == ("key admin", "m")
    assert api.post("restore", snapshotId=entry.snapshot_id)["modelState"] == before


def test_counts_that_outgrew_the_limits_on_input_can_still_be_restored(api):
    api.create({"a": {}, "b": {"pulls": 10**15}}, rewardType="continuous")
    decision = api.score(offerIds=["a"])
    for key in "12":
        api.respond(decision, reward=1e12, idempotencyKey=key)
    api.respond(api.score(offerIds=["b"]), reward=1)
    before = api.get()["modelState"]
    api.post("reset-learning")
    assert undo_last_repair(api)["modelState"] == before


def test_amounts_cannot_be_restored_into_a_model_that_has_become_binary(api):
    api.create({"a": {"pulls": 2, "totalReward": 50}}, rewardType="continuous")
    api.post("reset-learning")
    api.patch(config={"rewardType": "binary"})
    assert api.error("POST", RESTORE, {"snapshotId": api.get("snapshots")["data"][0]["id"]})["status"] == 400
    assert api.counts() == {"a": (0, 0)}


def test_only_the_models_own_snapshots_can_be_restored(api):
    api.create()
    api.create(key="other")
    for unknown in (api.post("snapshots", "other")["id"], "latest", "9" * 200, -1):
        assert api.error("POST", RESTORE, {"snapshotId": unknown})["code"] == "unknown_snapshot"
