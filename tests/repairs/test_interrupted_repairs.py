"""Long repairs work in batches. One that is cut short leaves a consistent ledger, and is finished later."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import OperationalError

from models_app.db import batches
from models_app.models import AlgorithmModel, Decision, RepairEvent, Retraction
from models_app.repairs import retractions
from tests.recounting import differences
from tests.support import wait_out_silence

M = "algorithm-models/m"


@pytest.fixture(autouse=True)
def bots(api, monkeypatch):
    monkeypatch.setattr(retractions, "BATCH", 4)
    monkeypatch.setattr(batches, "SIZE", 4)
    api.create("a")
    api.score_many(10, customerId="bot")
    wait_out_silence()


@contextmanager
def second_call_fails(owner, name):
    real, calls = getattr(owner, name), []

    def fail_once_under_way(*arguments, **named):
        calls.append(name)
        if len(calls) == 2:
            raise OperationalError("the connection was lost")
        return real(*arguments, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, fail_once_under_way)
        yield
    assert differences() == []


@pytest.fixture
def half_retracted(api):
    with second_call_fails(retractions, "_advance"):
        assert api.error("POST", f"{M}/retractions", {"customerIds": ["bot"]})["status"] == 503
    assert api.counts() == {"a": (6, 0)}
    return Retraction.objects.get()


def test_the_worker_finishes_a_retraction_and_then_its_undo(api, half_retracted):
    api.respond(api.score(customerId="bot"))
    retractions.finish_retractions(idle=timedelta(0))
    assert (api.counts(), api.get("retractions")["data"][0]["decisions"]) == ({"a": (1, 1)}, 10)
    with second_call_fails(retractions, "_advance"):
        api.error("DELETE", f"{M}/retractions/{half_retracted.pk}")
    retractions.finish_retractions(idle=timedelta(0))
    assert api.counts() == {"a": (11, 1)}


def test_a_long_retraction_takes_turns_with_a_short_one(api, half_retracted, monkeypatch):
    api.create(key="other")
    Retraction.objects.create(model=AlgorithmModel.objects.get(key="other"))
    monkeypatch.setattr("models_app.repairs.resuming._SECONDS", 0)
    for _ in range(2):
        retractions.finish_retractions(idle=timedelta(0))
    assert list(Retraction.objects.order_by("id").values_list("state", flat=True)) == ["applying", "applied"]
    assert api.counts() == {"a": (2, 0)}


def test_half_a_retraction_can_be_undone(api, half_retracted):
    api.ok("DELETE", f"{M}/retractions/{half_retracted.pk}")
    retractions.finish_retractions(idle=timedelta(0))
    assert api.counts() == {"a": (10, 0)}


def test_an_erasure_first_finishes_the_retractions_that_need_the_id(api, half_retracted):
    api.ok("POST", "customers/erase", {"customerIds": ["bot"]})
    assert api.counts() == {"a": (0, 0)}
    assert not Decision.objects.filter(customer_id="bot").exists()


def test_a_model_deleted_during_its_retraction_is_a_404(api, monkeypatch):
    def delete_first(retraction):
        AlgorithmModel.objects.all().delete()
        return []

    monkeypatch.setattr(retractions, "_remaining", delete_first)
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
