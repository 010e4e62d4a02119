"""Undoing an uploaded list of outcomes as a whole."""

import json

import pytest
from django.core.management import CommandError

from models_app.models import AuditEntry, Decision, ListedOutcome, Outcome, UploadedList
from models_app.repairs import list_undo
from tests.recounting import differences
from tests.repairs.interruptions import resume_abandoned
from tests.support import wait_out_silence

CLICK = ("--outcome", "click")


def listing(*numbers):
    return "email\n" + "".join(f"c{n}\n" for n in numbers)


@pytest.fixture
def undo(printed):
    return lambda result, *options: json.loads(
        printed("respond", "--undo", result["listId"], "--model", "m", "--json", *options)
    )


@pytest.fixture
def wrong(api, run):
    """Thirty recipients, twenty of whom are wrongly reported."""
    api.create("a")
    run("assign", listing(*range(30)))
    wait_out_silence()
    return run("respond", listing(*range(20)), *CLICK)


def decision(customer):
    return {"recommendationId": Decision.objects.get(customer_id=customer).id.hex}


def test_after_an_undo_the_corrected_file_counts(api, run, undo, wrong):
    assert undo(wrong, "--dry-run")["learned"]["a"]["after"] == {"pulls": 30, "totalReward": 0}
    assert api.counts() == {"a": (30, 20)}
    assert undo(wrong)["removed"] == 20
    assert api.counts() == {"a": (30, 0)}
    assert run("respond", listing(1, 2), *CLICK)["recorded"] == 2
    assert api.counts() == {"a": (30, 2)}
    assert AuditEntry.objects.get(action="undo-outcome-list").snapshot.arms["a"]["totalReward"] == 20
    with pytest.raises(CommandError, match="undone already"):
        undo(wrong)
    with pytest.raises(CommandError, match="no outcome list"):
        undo({"listId": "x"})


def test_outcomes_that_came_by_other_ways_stay(api, run, undo, wrong):
    api.respond(decision("c0"), "convert")
    assert api.respond(decision("c1"))["status"] == "duplicate"
    api.respond(decision("c25"))
    other = run("respond", listing(2, 25, 26), *CLICK)
    assert run("respond", listing(*range(20)), *CLICK)["listId"] == wrong["listId"]
    assert undo(wrong)["kept"] == 1
    assert {d.customer_id for d in Decision.objects.filter(reward=1)} == {"c0", "c1", "c2", "c25", "c26"}
    undo(other)
    assert {d.customer_id for d in Decision.objects.filter(reward=1)} == {"c0", "c1", "c25"}
    assert not ListedOutcome.objects.exists()


def test_amounts_and_the_pulls_that_a_list_made_are_taken_back(api, run, undo):
    api.create("a", rewardType="continuous", rewardWaitSeconds=None)
    run("assign", listing(0, 1, 2))
    api.respond(decision("c0"), "convert", conversionValue=0.25, idempotencyKey="own")
    cents = run("respond", "email,order id,revenue\nc0,1,1000\nc1,2,2000\nc2,,\n")
    assert api.counts() == {"a": (3, 3000.25)}
    undo(cents)
    assert api.counts() == {"a": (1, 0.25)}
    run("respond", "email,order id,revenue\nc0,1,10\nc1,2,20\nc2,,\n")
    assert api.counts() == {"a": (3, 30.25)}


def test_what_remains_keeps_the_value_that_it_had_when_it_came(api, run, undo):
    api.create("a", outcomeRewards={"accept": 0.25, "share": 0.5})
    run("assign", listing(0, 1, 2))
    api.respond(decision("c0"), "accept")
    listed = run("respond", listing(0, 1), *CLICK)
    api.respond(decision("c1"), "share")
    api.patch(config={"outcomeRewards": {"accept": 1}})
    undo(listed)
    assert dict(Decision.objects.values_list("customer_id", "reward")) == {"c0": 0.25, "c1": 0.5, "c2": 0}


def test_the_worker_finishes_an_undo_that_was_cut_short(api, undo, wrong, monkeypatch):
    recount, calls = list_undo._recount, iter(range(10))
    with monkeypatch.context() as patch:
        patch.setattr(list_undo, "_recount", lambda *arguments: (next(calls), recount(*arguments)))
        with pytest.raises(StopIteration):
            undo(wrong)
    assert (Outcome.objects.count(), differences()) == (13, [])
    resume_abandoned()
    assert (api.counts(), UploadedList.objects.get().state) == ({"a": (30, 0)}, "undone")
