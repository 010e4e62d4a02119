"""Undoing a reset, restore or import. The state machine tries them in any order."""

import pytest

from models_app.models import AlgorithmModel, BalanceRepair
from models_app.repairs import runner
from models_app.tables.source import Source
from models_app.transfers.operations import run
from tests.recounting import differences
from tests.refreshing import refresh_health
from tests.repairs.interruptions import resume_abandoned, second_call_fails
from tests.support import wait_out_silence

M = "algorithm-models/m"


def newest(api):
    return f"repairs/{api.get('repairs')['data'][0]['id']}/undo"


def arms(api):
    return api.get()["modelState"]["arms"]


@pytest.fixture
def load(tmp_path):
    def load(rows, mode="add"):
        (file := tmp_path / "counts.csv").write_text(f"offer,pulls,reward\n{rows}\n")
        options = {"kind": "import", "model": "m", "mode": mode}
        return run(Source(file), options, "test", "admin", False)["status"]

    return load


def test_other_arms_are_untouched_and_decisions_before_and_since_both_count(api):
    api.create({"a": {"pulls": 10, "totalReward": 3, "prior": {"alpha": 2, "beta": 5}}, "b": {}})
    before, answered_meanwhile = api.score_many(2, offerIds=["a"])
    api.respond(before)
    api.post("reset-offer", offerId="a", prior={"alpha": 1, "beta": 1})
    assert api.respond(answered_meanwhile)["reason"] == "reset"
    for offer in "ab":
        api.respond(api.score(offerIds=[offer]))
    change = {"a": {"before": {"pulls": 1, "totalReward": 1}, "after": {"pulls": 13, "totalReward": 6}}}
    assert api.post(newest(api), dryRun=True)["arms"] == change
    assert api.counts() == {"a": (1, 1), "b": (1, 1)}
    undone = api.post(newest(api))
    assert (undone["arms"], undone["repair"]["status"]) == (change, "undone")
    assert (api.counts(), differences()) == ({"a": (13, 6), "b": (1, 1)}, [])
    assert arms(api)["a"]["prior"] == {"alpha": 2, "beta": 5}
    assert api.error("POST", f"{M}/{newest(api)}")["code"] == "already_undone"


def test_the_verdict_and_the_lift_follow(api):
    def figures():
        refresh_health(AlgorithmModel.objects.get())
        health = api.get("health")
        return health["verdict"], health["lift"], health["totalPulls"]

    api.create(epsilon=1, decayRate=0)
    clicks = [each["recommendationId"] for each in api.score_many(400) if each["offerId"] == "a"][::2]
    api.ok(
        "POST",
        "respond/bulk",
        {"outcomes": [{"recommendationId": id_, "outcome": "click"} for id_ in clicks]},
    )
    wait_out_silence()
    before = figures()
    api.post("reset-offer", offerId="b")
    assert figures() != before
    api.post(newest(api))
    assert figures() == before


def test_a_prior_set_since_stays_and_excess_pulls_come_back(api):
    api.ok(
        "POST", "algorithm-models", {"key": "m", "modelState": {"arms": {"a": {"pulls": 4}}, "totalPulls": 9}}
    )
    api.post("reset-learning")
    api.patch(modelState={"arms": {"a": {"prior": {"alpha": 3, "beta": 4}}}})
    api.post(newest(api))
    assert (api.get()["modelState"]["totalPulls"], arms(api)["a"]["prior"]) == (9, {"alpha": 3, "beta": 4})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config": {"rewardType": "continuous"}}, "reward type"),
        ({"modelState": {"arms": {"a": {"pulls": 5}}}}, "other counts"),
    ],
)
def test_an_undo_that_could_not_be_exact_is_refused(api, change, cause):
    api.create("a")
    api.post("reset-learning")
    api.patch(**change)
    error = api.error("POST", f"{M}/{newest(api)}")
    assert (error["code"], cause in error["message"]) == ("cannot_undo", True)


def test_an_undone_import_retires_its_arms_and_can_be_made_again(api, load):
    api.create("a")
    load("a,10,1\nnew,5,2")
    api.respond(api.score(offerIds=["a"]))
    assert api.post(newest(api))["retired"] == ["new"]
    assert (api.counts(), arms(api)["new"]["status"]) == ({"a": (1, 1), "new": (0, 0)}, "retired")
    assert (load("a,10,1\nnew,5,2"), arms(api)["new"]["status"]) == ("added", "active")


def test_a_file_that_is_back_in_the_balance_is_not_added_twice(api, load):
    api.create("ab")
    load("a,10,1")
    first = newest(api)
    load("a,10,1\nb,5,0", "replace")
    replacement = newest(api)
    assert api.error("POST", f"{M}/{first}")["code"] == "later_repair"
    api.post("reset-learning")
    api.post(newest(api))
    api.post(replacement)
    assert (load("a,10,1"), api.counts()) == ("unchanged", {"a": (10, 1), "b": (0, 0)})


@pytest.mark.parametrize("by_the_worker", [True, False])
def test_an_undo_that_was_cut_short_is_finished(api, monkeypatch, by_the_worker):
    monkeypatch.setattr(runner, "BATCH", 4)
    api.create("a")
    api.score_many(10)
    wait_out_silence()
    api.post("reset-learning")
    with second_call_fails(runner.LongRepair, "_advance"):
        assert api.error("POST", f"{M}/{newest(api)}")["status"] == 503
    assert (api.counts(), api.error("POST", f"{M}/reset-learning")["code"]) == (
        {"a": (4, 0)},
        "undo_in_progress",
    )
    if by_the_worker:
        resume_abandoned()
    else:
        api.post(newest(api))
    assert (api.counts(), BalanceRepair.objects.get().state) == ({"a": (10, 0)}, "undone")


def test_a_retraction_after_a_restore_says_that_it_takes_no_pull(api):
    api.create("a")
    api.respond(api.score())
    api.post("restore", snapshotId=api.post("snapshots")["id"])
    api.score()
    for dry_run in (True, False):
        reply = api.post("retractions", offerIds=["a"], dryRun=dry_run)
        assert (reply["decisions"], reply["pulls"], reply["awaiting"]) == (2, 0, 1)


def test_a_retraction_takes_recommendation_ids(api):
    api.create("a")
    first, _ = (api.respond(decision)["recommendationId"] for decision in api.score_many(2))
    error = api.error("POST", f"{M}/retractions", {"recommendationIds": [first, "0" * 32]})
    assert error["message"].startswith("recommendationIds[1]: model m has no decision")
    retraction = api.post("retractions", recommendationIds=[first])
    assert (retraction["recommendationIds"], api.counts()) == ([first], {"a": (1, 1)})
    assert api.ok("DELETE", f"{M}/retractions/{retraction['id']}")["returned"] == 1
