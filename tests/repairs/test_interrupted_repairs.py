"""Long repairs work in batches. One that is cut short leaves a consistent ledger, and is finished later."""

import pytest

from models_app.db import batches
from models_app.models import AlgorithmModel, Decision, RepairEvent, Retraction
from models_app.models.history import RepairRun
from models_app.repairs import retractions, runner
from models_app.repairs.resuming import resume_repairs
from models_app.repairs.runner import LongRepair
from tests.feed.readers import Reader, actions
from tests.repairs.interruptions import resume_abandoned, second_call_fails
from tests.support import pass_time, wait_out_silence
from tests.transfers.conftest import folder, printed, run  # noqa: F401

M = "algorithm-models/m"


@pytest.fixture(autouse=True)
def bots(api, folder, monkeypatch):  # noqa: F811
    monkeypatch.setattr(runner, "BATCH", 4)
    monkeypatch.setattr(batches, "SIZE", 4)
    api.create("a")
    api.score_many(10, customerId="bot")
    wait_out_silence()


@pytest.fixture
def half_retracted(api):
    with second_call_fails(LongRepair, "_advance"):
        assert api.error("POST", f"{M}/retractions", {"customerIds": ["bot"]})["status"] == 503
    assert api.counts() == {"a": (6, 0)}
    return Retraction.objects.get()


def test_the_worker_finishes_a_retraction_and_then_its_undo(api, half_retracted):
    api.respond(api.score(customerId="bot"))
    resume_abandoned()
    assert (api.counts(), api.get("retractions")["data"][0]["decisions"]) == ({"a": (1, 1)}, 10)
    with second_call_fails(LongRepair, "_advance"):
        api.error("DELETE", f"{M}/retractions/{half_retracted.pk}")
    resume_abandoned()
    assert api.counts() == {"a": (11, 1)}


def test_a_long_retraction_takes_turns_with_a_short_one(api, half_retracted, monkeypatch):
    api.create(key="other")
    other = AlgorithmModel.objects.get(key="other")
    other.repair_runs.create(action="retraction", subject_id=Retraction.objects.create(model=other).pk)
    pass_time(11)
    resume_repairs(seconds=0)
    assert list(Retraction.objects.order_by("id").values_list("state", flat=True)) == ["applying", "applied"]
    assert api.counts() == {"a": (2, 0)}


@pytest.fixture(params=["retraction", "undo-retraction", "undo-repair", "undo-outcome-list", "count-silence"])
def long_repair(request, api, run, printed):  # noqa: F811
    """Its action, a call that runs it, and the counts after its first batch and after its last."""
    if request.param == "retraction":
        return request.param, lambda: api.post("retractions", offerIds=["a"]), (6, 0), (0, 0)
    if request.param == "undo-retraction":
        path = f"{M}/retractions/{api.post('retractions', offerIds=['a'])['id']}"
        return request.param, lambda: api.ok("DELETE", path), (4, 0), (10, 0)
    if request.param == "undo-repair":
        api.post("reset-learning")
        path = f"repairs/{api.get('repairs')['data'][0]['id']}/undo"
        return request.param, lambda: api.post(path), (4, 0), (10, 0)
    if request.param == "undo-outcome-list":
        run("assign", "email\n" + "".join(f"c{n}\n" for n in range(20)))
        listed = run("respond", "email\n" + "".join(f"c{n}\n" for n in range(10)), "--outcome", "click")
        wait_out_silence()
        undo = ("respond", "--undo", listed["listId"], "--model", "m")
        return request.param, lambda: printed(*undo), (30, 6), (30, 0)
    api.patch(config={"rewardWaitSeconds": None})
    api.score_many(10)
    wait_out_silence()
    api.patch(config={"rewardWaitSeconds": 10})
    return request.param, resume_repairs, (14, 0), (20, 0)


class Killed(BaseException):
    """Nothing in the product catches it, so no handler can tidy up."""


def test_the_worker_finishes_each_kind_of_repair_after_its_process_dies(api, long_repair):
    action, start, after_one_batch, at_the_end = long_repair
    reader = Reader(api)
    reader.rest()
    # The second batch has saved its decisions by then, and must be rolled back.
    with second_call_fails(runner, "fold_overdue", Killed), pytest.raises(Killed):
        start()
    if action != "count-silence":  # which is the worker's own from the start
        resume_repairs()  # for all that the worker knows, the process is still at it
    assert (api.counts(), reader.rest()) == ({"a": after_one_batch}, [])
    assert api.get("health")["stillCounting"] is True
    resume_abandoned()
    assert (api.counts(), RepairRun.objects.count()) == ({"a": at_the_end}, 0)
    assert api.get("health")["stillCounting"] is False
    events = reader.rest()
    assert (actions(events), events[0]["decisions"]) == ([action], 0 if action == "undo-repair" else 10)


def test_half_a_retraction_can_be_undone(api, half_retracted):
    api.ok("DELETE", f"{M}/retractions/{half_retracted.pk}")
    resume_abandoned()
    assert api.counts() == {"a": (10, 0)}


def test_an_erasure_first_finishes_the_retractions_that_need_the_id(api, half_retracted):
    api.ok("POST", "customers/erase", {"customerIds": ["bot"]})
    assert api.counts() == {"a": (0, 0)}
    assert not Decision.objects.filter(customer_id="bot").exists()


def test_a_model_deleted_during_its_retraction_is_a_404(api, monkeypatch):
    def delete_first(*arguments):
        AlgorithmModel.objects.all().delete()
        return []

    monkeypatch.setattr(retractions.ApplyRetraction, "next_ids", delete_first)
    assert api.error("POST", f"{M}/retractions", {"offerIds": ["a"]})["code"] == "unknown_model"


def test_a_deletion_that_was_cut_short_can_be_sent_again(api):
    api.patch(status="archived")
    for left in (10, 6):  # the feed's entries go first
        with second_call_fails(type(Decision.objects.all()), "delete"):
            api.error("DELETE", M)
        assert Decision.objects.count() == left
    api.ok("DELETE", M)
    assert not Decision.objects.exists()
    assert [event.action for event in RepairEvent.objects.all()] == ["delete"]
