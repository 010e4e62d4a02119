import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection

from models_app.admin.display import url
from models_app.catalog import models
from models_app.models import AlgorithmModel, Arm, AuditEntry, Decision, Retraction, Snapshot
from models_app.repairs import erasure, retractions
from tests.support import wait_out_silence

OPENING = {"a": (100, 30), "b": (100, 65)}
MODELS = url(AlgorithmModel, "changelist")


def test_an_offer_is_reset_with_a_prior_only_after_confirming(api, boss, model):
    boss.act(url(Arm, "changelist"), "reset_offer", model.arms.get(offer_id="b")).press(alpha="22", beta="80")

    assert "b 100 → 0 65 → 0 65.0% → – – → 22, 80" in boss.text
    assert api.counts() == OPENING
    boss.press().confirm()

    assert api.counts() == {"a": (100, 30), "b": (0, 0)}
    assert api.get()["modelState"]["arms"]["b"]["prior"] == {"alpha": 22, "beta": 80}
    assert AuditEntry.objects.get(action="reset-offer").actor == "admin"


def test_an_offer_is_warm_started_from_another_model(api, boss, model):
    api.create({"a": {"pulls": 10, "totalReward": 4}}, key="source")

    boss.act(MODELS, "reset_offer", model).press(offer_id="b", from_model="source")
    assert "Model source has no offer 'b'" in boss.text
    assert "→ 5, 7" in boss.press(offer_id="a").text
    boss.confirm()

    assert api.get()["modelState"]["arms"]["a"]["prior"] == {"alpha": 5, "beta": 7}


def test_restoring_the_snapshot_before_a_reset_undoes_it(api, boss, model):
    assert "a 100 → 0" in boss.act(MODELS, "reset_learning", model).text
    assert api.counts() == OPENING
    boss.confirm()
    assert api.counts() == {"a": (0, 0), "b": (0, 0)}

    boss.act(url(Snapshot, "changelist"), "restore", Snapshot.objects.get()).press()
    assert "b 0 → 100 0 → 65" in boss.text
    boss.confirm()

    assert api.counts() == OPENING


def test_a_retraction_and_its_undo_do_what_their_previews_say(api, boss, model):
    first, second, _ = api.score_many(3, customerId="bot", offerIds=["a"])
    api.respond(first)
    wait_out_silence()

    assert "at least one" in boss.act(MODELS, "retract", model).press().text
    boss.press(customer_ids="bot\nnobody", start="2020-01-01T00:00:00")
    assert "3 decisions will be taken out" in boss.text
    assert "a 103 → 100 31 → 30" in boss.text
    assert not Retraction.objects.exists()
    boss.confirm()
    assert api.counts() == OPENING

    api.respond(second)
    assert (
        "a 100 → 103 30 → 32"
        in boss.act(url(Retraction, "changelist"), "undo", Retraction.objects.get()).text
    )
    boss.confirm()
    assert api.counts()["a"] == (103, 32)


def test_an_erased_customer_is_left_in_no_log_message_or_session(api, boss, model):
    api.respond(api.score(customerId="secret-7", offerIds=["a"]))

    boss.open(url(Decision, "erase")).press(customer_ids="secret-7")
    assert "1 decision, 1 outcome and 0 retractions" in boss.text
    assert Decision.objects.get().customer_id == "secret-7"
    boss.confirm()

    assert Decision.objects.get().customer_id is None
    assert api.counts()["a"] == (101, 31)
    assert not LogEntry.objects.exists()
    assert "secret-7" not in f"{boss.html}{list(AuditEntry.objects.values())}{dict(boss.client.session)}"


def test_deleting_needs_an_archived_model_and_its_key(api, boss, model):
    api.score()
    assert "archived first" in boss.act(MODELS, "delete", model).text
    api.patch(status="archived")

    boss.open(url(model, "delete")).confirm(typed="n")
    assert AlgorithmModel.objects.exists()
    boss.confirm(typed="m")

    assert not AlgorithmModel.objects.exists()
    assert "Deleted the model" in boss.open(url(AuditEntry, "changelist"), q="m").text


def test_values_changed_since_the_preview_get_a_new_preview(api, boss, model):
    boss.open(url(model, "reset_offer"), offer_id="a").confirm(offer_id="b")

    assert "not those you previewed" in boss.text
    assert api.counts() == OPENING
    boss.confirm()
    assert api.counts() == {"a": (100, 30), "b": (0, 0)}


def test_a_repair_asks_for_one_model(api, boss, model):
    api.create(key="other")

    assert "Select one model" in boss.act(MODELS, "reset_learning", *AlgorithmModel.objects.all()).text


@pytest.mark.django_db(transaction=True)
def test_long_repairs_run_outside_any_transaction(api, boss, model, monkeypatch):
    inside = {}

    def watch(module, name):
        real = getattr(module, name)

        def watched(*args, **kwargs):
            inside[name] = inside.get(name) or connection.in_atomic_block
            return real(*args, **kwargs)

        monkeypatch.setattr(module, name, watched)

    watch(retractions, "_finish")
    watch(erasure, "finish_repairs")
    watch(models, "delete_in_batches")
    api.score(customerId="c")
    api.patch(status="archived")

    boss.open(url(model, "retract")).press(customer_ids="c")
    inside.clear()  # the preview's own run, which is rolled back
    boss.confirm()
    assert inside == {"_finish": False}
    boss.open(url(Retraction.objects.get(), "undo"))
    inside.clear()
    boss.confirm()
    boss.open(url(Decision, "erase")).press(customer_ids="c").confirm()
    boss.open(url(model, "delete")).confirm(typed="m")

    assert inside == {"_finish": False, "finish_repairs": False, "delete_in_batches": False}
