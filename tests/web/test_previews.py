"""A preview makes the change and rolls it back, so it says what score then does."""

import re

import pytest
from django.apps import apps

from models_app.health.serving import serving_now
from models_app.learning.fits import refit
from models_app.models import AlgorithmModel, Arm, BalanceRepair, Diagnosis, Period, Retraction, Snapshot
from models_app.models.due import Due
from tests.logins import logged_in
from tests.support import wait_out_silence
from tests.web.pages import MARKUP, text_of
from tests.web.test_once import filled

ARMS = {offer: {"pulls": 100, "totalReward": won} for offer, won in {"a": 30, "b": 10, "c": 5}.items()}
CONTROL = {"offerId": "c", "share": 0.2}


@pytest.fixture
def admin(api):
    api.create(ARMS, control=CONTROL)
    return logged_in("admin")


def plain(text):
    return re.sub(r" (?=[.,])|[“”]", "", text)


def shown(client, page):
    return plain(text_of(client.get(page if page.startswith("/") else f"/models/m/{page}")))


def serving():
    return plain(str(serving_now(AlgorithmModel.objects.get())))


def every_row():
    """Without the tables of a refresh, which planning a restore runs."""
    tables = set(apps.get_app_config("models_app").get_models()) - {Diagnosis, Due, Period}
    return {table: list(table.objects.values()) for table in tables}


@pytest.mark.parametrize(
    "page",
    [
        "pause/",
        "archive/",
        "finish/?offer_id=b",
        "retire/?offer_id=a",
        "retire-arms/?keep=b",
        "reset-offer/?offer_id=a",
        "reset-learning/",
        "restore/?snapshot_id={snapshot}",
        "retract/?offer_ids=b",
        "retractions/{retraction}/undo/",
        "repairs/{repair}/undo/",
    ],
)
def test_a_preview_changes_nothing_and_says_what_score_then_does(api, admin, page):
    api.respond(api.score(offerIds=["c"]))
    api.post("reset-offer", offerId="c")
    for offer in "bc":
        api.respond(api.score(offerIds=[offer]))
    api.post("retractions", offerIds=["c"])
    rows = {"snapshot": Snapshot, "retraction": Retraction, "repair": BalanceRepair}
    page = "/models/m/" + page.format(
        **{name: table.objects.earliest("id").pk for name, table in rows.items()}
    )
    if "finish" in page:  # its preview would bring the fit up to date
        refit(AlgorithmModel.objects.get())
    before, stored = serving(), every_row()
    preview = shown(admin, page)
    assert every_row() == stored
    assert admin.post(page, filled(admin, page) | dict(re.findall(r"(\w+)=(\w+)", page))).status_code == 302
    assert f"Now {before} Straight after {serving()}" in preview


def test_pause_names_the_offer_that_is_served_though_another_has_the_best_mean(api):
    api.create({"lucky": {"pulls": 1, "totalReward": 1}, "good": {"pulls": 1000, "totalReward": 900}})
    preview = shown(logged_in("editor"), "pause/")
    api.patch(status="paused")
    assert f"Straight after Every score gets {api.score()['offerId']}." in preview


def test_the_control_group_is_said_to_end_restart_and_come_back(api, admin):
    assert "control group" not in shown(admin, "retire/?offer_id=b")
    assert "The control group stops" in shown(admin, "retire/?offer_id=c")
    model = AlgorithmModel.objects.get()
    for page in ("reset-offer/", f"/admin/models_app/algorithmmodel/{model.pk}/reset-offer/"):
        assert "with the control group restarts" in shown(admin, f"{page}?offer_id=b")
    api.post("reset-offer", offerId="b")
    assert "goes back to its earlier start" in shown(admin, f"repairs/{BalanceRepair.objects.get().pk}/undo/")
    api.patch(status="paused")
    assert "20.0% of visitors get c" in shown(admin, "activate/")
    assert "c is the control's offer" in shown(admin, "retire/?offer_id=c")


def test_the_shipped_offer_is_pointed_out(api, admin):
    api.post("finish", offerId="b")
    assert "shipped" not in shown(admin, "retire/?offer_id=a")
    assert "b is the shipped offer, and can no longer be served" in shown(admin, "retire/?offer_id=b")
    assert "b is the shipped offer. Its counts change" in shown(admin, "reset-offer/?offer_id=b")
    assert "b is no longer shipped" in shown(admin, "activate/")
    assert "Straight after Every score is refused" in shown(admin, "retire-arms/?max_pulls=100")
    api.post("retire-arms", maxPulls=100)
    assert [found["code"] for found in api.get("health")["findings"]] == ["nothing_to_serve"]


def test_an_arm_whose_dates_have_ended_is_not_promised_back(api, admin):
    api.patch("arms/a", status="retired", endsAt="2001-01-01T00:00Z", label=MARKUP)
    page = "/models/m/bring-back/?offer_id=a"
    assert MARKUP not in admin.get(page).text
    assert f"{MARKUP} still cannot be served, since its dates have ended" in shown(admin, page)
    assert "but is not served, since its dates have ended" in text_of(
        admin.post(page, filled(admin, page), follow=True)
    )


def test_a_long_repair_is_not_run_for_its_preview(api, admin, monkeypatch):
    monkeypatch.setattr("models_app.repairs.runner.SHORT", 2)
    api.score_many(3, offerIds=["a"])
    wait_out_silence()
    api.post("reset-learning")
    preview = shown(admin, f"repairs/{BalanceRepair.objects.get().pk}/undo/")
    assert "too many decisions to try first" in preview
    assert "goes back to its earlier start" in preview
    assert "a 0 → 103" in preview
    assert not Arm.objects.get(offer_id="a").pulls


def test_a_finished_model_can_ship_the_best_for_each_segment_instead(api):
    api.create(ARMS, modelType="auto", personalizeBy=["device"])
    api.post("finish", offerId="b")
    editor, page = logged_in("editor"), "/models/m/finish/"
    assert editor.post(page, filled(editor, page)).status_code == 302
    assert api.get()["shippedBySegment"]
    assert "already finished, and ships the best for each segment" in shown(editor, page)


def test_an_erasure_says_whose_control_interval_it_can_move(api, admin):
    api.create(key="plain")
    api.score(customerId="ann")
    api.score("plain", customerId="bob")
    page = "/admin/models_app/decision/erase/?customer_ids="
    assert "comparison with the control group, in m." in shown(admin, page + "ann")
    assert "control group" not in shown(admin, page + "bob")


def test_snapshots_are_listed_by_their_numbers(api, admin):
    assert f"Snapshot {api.post('snapshots')['id']} · " in shown(admin, "restore/")
