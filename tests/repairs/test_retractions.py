import pytest

from models_app.core import clock
from models_app.models import AuditEntry
from models_app.models.bandits import WaitCount
from tests.recounting import differences
from tests.refreshing import run_worker
from tests.support import wait_out_silence

RETRACTIONS = "algorithm-models/m/retractions"


def undo(api, retraction):
    return api.ok("DELETE", f"{RETRACTIONS}/{retraction['id']}")


def test_1000_bot_decisions_are_as_if_they_never_came_until_the_undo(api):
    api.create()
    for offer in "ab":
        api.respond(api.score(customerId="person", offerIds=[offer]))
    api.score_many(1000, customerId="bot", offerIds=["a"])
    wait_out_silence()

    preview = api.post("retractions", customerIds=["bot"], dryRun=True)
    assert (preview["id"], api.counts()["a"]) == (None, (1001, 1))
    assert api.get("retractions")["data"] == api.get("snapshots")["data"] == []

    retraction = api.post("retractions", customerIds=["bot"])
    assert retraction["decisions"] == preview["decisions"] == 1000
    assert retraction["arms"] == preview["arms"]
    assert retraction["arms"]["a"] == {
        "before": {"pulls": 1001, "totalReward": 1},
        "after": {"pulls": 1, "totalReward": 1},
    }
    assert api.counts() == {"a": (1, 1), "b": (1, 1)}
    assert api.get("retractions")["data"] == [retraction]

    undo(api, retraction)
    assert api.counts() == {"a": (1001, 1), "b": (1, 1)}
    assert api.error("DELETE", f"{RETRACTIONS}/{retraction['id']}")["status"] == 409
    assert AuditEntry.objects.get(action="undo-retraction").snapshot.total_pulls == 2


def test_an_undo_counts_the_outcomes_and_the_silence_that_came_meanwhile(api):
    api.create("a")
    clicked, _silent, unseen = api.score_many(3)
    retraction = api.post("retractions", offerIds=["a"])
    receipt = api.respond(clicked)
    assert (receipt["status"], receipt["reason"]) == ("ignored", "retracted")
    api.respond(unseen, "not_presented")
    wait_out_silence()
    assert api.counts() == {"a": (0, 0)}
    undo(api, retraction)
    assert api.counts() == {"a": (2, 1)}


@pytest.mark.parametrize("worker_runs", [False, True])
@pytest.mark.parametrize("wait_ends_meanwhile", [False, True])
def test_a_retraction_and_its_undo_take_waiting_overdue_and_folded_decisions_alike(
    api, wait_ends_meanwhile, worker_runs
):
    def visit(bots):
        api.score(customerId="person")
        return api.score_many(bots, customerId="bot")

    def check(pulls, reward, awaiting):
        if worker_runs:
            run_worker()
        assert (api.counts(), differences()) == ({"a": (pulls, reward)}, [])
        assert api.get("health")["arms"][0]["awaiting"] == awaiting

    api.create("a")
    folded = visit(2)
    wait_out_silence()
    run_worker()
    assert not WaitCount.objects.exists()
    overdue = visit(4)
    wait_out_silence()
    waiting = visit(8)
    assert sum(WaitCount.objects.values_list("decisions", flat=True)) == 5 + 9

    for dry_run in (True, False):
        retraction = api.post("retractions", customerIds=["bot"], dryRun=dry_run)
        assert (retraction["decisions"], retraction["pulls"], retraction["awaiting"]) == (14, 6, 8)
        assert [counts["pulls"] for counts in map(retraction["arms"]["a"].get, ("before", "after"))] == [8, 2]
    check(2, 0, awaiting=1)
    for decisions in (folded, overdue, waiting):
        assert api.respond(decisions[0])["reason"] == "retracted"
    if wait_ends_meanwhile:
        wait_out_silence()
        check(3, 0, awaiting=0)
        assert undo(api, retraction)["returned"] == 14
    else:
        assert undo(api, retraction)["returned"] == 7
        check(9, 3, awaiting=8)
        wait_out_silence()
    check(17, 3, awaiting=0)


def test_only_decisions_made_so_far_are_retracted(api):
    api.create("a")
    empty = api.post("retractions", customerIds=["x"], to="2999-01-01T00:00:00Z")
    assert api.respond(api.score(customerId="x"))["status"] == "recorded"
    undo(api, empty)
    assert (empty["decisions"], api.counts()) == (0, {"a": (1, 1)})


def test_every_filter_must_match_and_times_are_decision_times(api):
    api.create()
    api.create(key="other")
    decisions = []
    for hours, customer, offer in [(5, 7, "a"), (3, 7, "a"), (3, 7, "b"), (3, 8, "a"), (1, 7, "a")]:
        with clock.shifted(-3600 * hours):
            decisions.append(api.score(customerId=customer, offerIds=[offer]))
            api.score("other", customerId=customer, offerIds=[offer])
    for decision in decisions:
        api.respond(decision)
    start, end = (clock.iso(clock.to_datetime(clock.now() - n * 3600 * clock.SECOND)) for n in (4, 2))
    assert (
        api.post("retractions", customerIds=[7], offerIds=["a"], **{"from": start, "to": end})["decisions"]
        == 1
    )
    assert api.counts() == {"a": (3, 3), "b": (1, 1)}


def test_a_decision_under_two_retractions_returns_when_both_are_undone(api):
    api.create("a")
    api.respond(api.score(customerId="x"))
    first, second = api.post("retractions", customerIds=["x"]), api.post("retractions", offerIds=["a"])
    undo(api, first)
    assert api.counts() == {"a": (0, 0)}
    undo(api, second)
    assert api.counts() == {"a": (1, 1)}


def test_neither_a_retraction_nor_its_undo_reaches_past_a_reset(api):
    api.create("a")
    api.respond(api.score())
    snapshot = api.post("snapshots")
    before = api.post("retractions", offerIds=["a"])
    api.post("restore", snapshotId=snapshot["id"])
    undo(api, before)
    api.post("retractions", offerIds=["a"])
    assert api.counts() == {"a": (1, 1)}


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_taking_every_reward_away_leaves_exactly_zero(api, kind):
    api.create("a", rewardType=kind)
    for customer, reward in [("x", 0.1), ("y", 0.7)]:
        api.respond(api.score(customerId=customer), reward=reward)
    for customer in "yx":
        api.post("retractions", customerIds=[customer])
    assert api.counts() == {"a": (0, 0)}


def test_retracting_a_huge_amount_leaves_the_others_spread_intact(api):
    api.create("a", rewardType="continuous")
    for customer, amount in [("x", 0.1), ("typo", 1e12), ("y", 0.3)]:
        api.respond(api.score(customerId=customer), reward=amount)
    api.post("retractions", customerIds=["typo"])
    arm = api.get()["modelState"]["arms"]["a"]
    assert (arm["totalReward"], arm["totalSquaredReward"]) == pytest.approx((0.4, 0.1), rel=1e-9)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 400),
        ({"dryRun": True}, 400),
        ({"customerIds": [], "offerIds": ["a"]}, 400),
        ({"from": "2030-01-02T00:00:00Z", "to": "2030-01-01T00:00:00Z"}, 400),
        ({"from": "2020-01-01T00:00:00"}, 400),
        ({"offerIds": ["a", "typo"]}, 404),
    ],
)
def test_a_filter_that_could_take_out_more_than_was_meant_is_refused(api, body, status):
    api.create("a")
    api.respond(api.score())
    assert api.error("POST", RETRACTIONS, body)["status"] == status
    assert api.counts() == {"a": (1, 1)}


def test_only_the_models_own_retractions_can_be_undone(api):
    api.create()
    api.create(key="other")
    for unknown in (api.post("retractions", "other", offerIds=["a"])["id"], "last", "9" * 30):
        assert api.error("DELETE", f"{RETRACTIONS}/{unknown}")["status"] == 404
