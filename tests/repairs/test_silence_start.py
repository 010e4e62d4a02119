"""A model that starts to count silence, because it was told to or by itself."""

import pytest

from models_app.models import AuditEntry
from models_app.repairs.resuming import resume_repairs
from models_app.repairs.silence_start import CountEarlierSilence
from tests.recounting import differences
from tests.refreshing import run_worker
from tests.repairs.test_interrupted_repairs import second_call_fails
from tests.support import pass_time

STORED_FORM = {"key": "m", "modelState": {"arms": {"a": {"pulls": 0}}, "totalPulls": 0}}


def traffic(api, decisions, clicks, dismissals=0):
    names = ["click"] * clicks + ["dismiss"] * dismissals
    answered = zip(api.score_many(decisions), names, strict=False)
    outcomes = [{"recommendationId": each["recommendationId"], "outcome": name} for each, name in answered]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})


def work_after(seconds):
    pass_time(seconds)
    run_worker()
    resume_repairs()


def wait(api):
    return api.get()["config"]["rewardWaitSeconds"]


def test_the_stored_form_starts_by_itself_from_its_first_outcome(api):
    api.ok("POST", "algorithm-models", STORED_FORM)
    api.score_many(500)
    traffic(api, 600, clicks=30, dismissals=6)
    api.ok("PUT", "algorithm-models/m", api.get())
    work_after(5)
    assert wait(api) is None
    work_after(70)
    assert (wait(api), api.counts(), differences()) == (10, {"a": (600, 30)}, [])
    assert "564 of the 600 decisions" in AuditEntry.objects.get(action="count-silence").summary


@pytest.mark.parametrize(("clicks", "dismissals"), [(29, 0), (30, 20)])
def test_not_with_few_successes_or_with_half_answered(api, clicks, dismissals):
    api.ok("POST", "algorithm-models", STORED_FORM)
    traffic(api, 100, clicks, dismissals)
    work_after(70)
    assert (wait(api), api.counts()) == (None, {"a": (clicks + dismissals, clicks)})


@pytest.mark.parametrize("on_create", [True, False])
def test_a_null_that_was_sent_stays(api, on_create):
    null = {"config": {"rewardWaitSeconds": None}}
    api.ok("POST", "algorithm-models", STORED_FORM | (null if on_create else {}))
    api.patch(**{} if on_create else null)
    traffic(api, 100, clicks=30)
    work_after(70)
    assert (wait(api), api.counts()) == (None, {"a": (30, 30)})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"rewardWaitSeconds": None}, {"rewardWaitSeconds": 10}),
        ({"requireImpression": True}, {"requireImpression": False}),
    ],
)
def test_a_change_that_starts_it_counts_the_waiting_decisions_even_after_a_crash(
    api, monkeypatch, before, after
):
    monkeypatch.setattr("models_app.repairs.runner.BATCH", 4)
    api.create("a", **before)
    traffic(api, 20, clicks=3)
    api.patch(config=after)
    with second_call_fails(CountEarlierSilence, "change"), pytest.raises(Exception, match="connection"):
        work_after(70)
    assert api.counts() == {"a": (7, 3)}
    assert api.get("health")["stillCounting"]
    work_after(70)
    assert (api.counts(), api.get("health")["stillCounting"]) == ({"a": (20, 3)}, False)


def test_a_recent_decision_still_gets_its_whole_wait(api):
    api.create("a", rewardWaitSeconds=None)
    api.score()
    api.patch(config={"rewardWaitSeconds": 60})
    work_after(30)
    assert api.counts() == {"a": (0, 0)}
    pass_time(32)
    assert api.counts() == {"a": (1, 0)}
