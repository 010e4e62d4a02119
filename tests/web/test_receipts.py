"""Answering "what happened to this one?", and the pages that say what a repair did."""

import pytest

from models_app.ledger import search
from models_app.models import AlgorithmModel, BalanceRepair, RefusedOutcome
from models_app.worker.housekeeping import tidy_model
from tests.logins import logged_in
from tests.web.pages import link_in, text_of

PAGE = "/models/m/receipts/"


@pytest.fixture
def admin(api):
    api.create("a", beaconOutcomes=["click"])
    return logged_in("admin")


def test_a_customers_search_finds_outcomes_that_were_rejected_by_id_or_invalid(api, admin):
    named = {"recommendationId": api.score(customerId="ada")["recommendationId"]}
    api.error("POST", "respond", {**named, "outcome": "buy"})
    api.error("POST", "respond", {**named, "outcome": "click", "customerId": "bob"})
    api.error("POST", "respond", {"customerId": "ada", "offerId": "a", "outcome": "click"})
    text = text_of(admin.get(PAGE, {"q": "ada"}))
    for said in ("does not know 'buy'", "had another", "send an idempotencyKey"):
        assert said in text
    assert " none " not in text


def test_every_rejection_of_a_call_is_kept_and_the_page_says_when_some_are_gone(api, admin, monkeypatch):
    body = {"modelKey": "m", "outcome": "buy"}
    outcomes = [{**body, "customerId": f"c{n}", "idempotencyKey": n} for n in range(150)]
    api.send("POST", "respond/bulk", {"outcomes": outcomes})
    tidy_model(AlgorithmModel.objects.get())
    text = text_of(admin.get(PAGE, {"q": "c0"}))
    assert ("does not know 'buy'" in text, "no longer kept" in text) == (True, False)
    monkeypatch.setitem(RefusedOutcome.KEPT, "rejected", 100)
    api.error("POST", "respond", {**body, "customerId": "one more", "idempotencyKey": "k"})
    tidy_model(AlgorithmModel.objects.get())
    assert "51 rejected outcomes are no longer kept" in text_of(admin.get(PAGE, {"q": "c0"}))


def test_junk_beacons_are_counted_and_crowd_nothing_out(api, admin, monkeypatch):
    monkeypatch.setattr(RefusedOutcome, "KEPT", dict.fromkeys(RefusedOutcome.KEPT, 2))
    named = {"recommendationId": api.score()["recommendationId"]}
    api.error("POST", "respond", {**named, "outcome": "buy"})
    for _ in range(5):
        api.error("POST", "beacon", {**named, "outcome": "junk"})
    tidy_model(AlgorithmModel.objects.get())
    assert api.get("health")["outcomes"]["rejected"] == 6
    for tab in ("", "rejected"):
        text = text_of(admin.get(PAGE, {"status": tab}))
        assert ("'buy'" in text, text.count("rejected beacon")) == (True, 2)


def test_a_decisions_outcomes_are_listed_up_to_a_limit(api, admin, monkeypatch):
    monkeypatch.setattr(search, "OUTCOMES_LISTED", 2)
    decision = api.score(customerId="ada")
    for key in range(3):
        api.respond(decision, idempotencyKey=key)
    (row,) = api.get("decisions")["data"]
    assert (len(row["outcomes"]), row["outcomeCount"]) == (2, 3)
    assert "The first 2 of 3" in text_of(admin.get(PAGE, {"q": "ada"}))
    assert "The first 2 of 3" in text_of(
        admin.get(f"/admin/models_app/decision/{row['recommendationId']}/change/")
    )


def test_a_retraction_includes_its_last_second_as_a_search_does_and_repeats_its_filter(api, admin):
    api.respond(api.score())
    second = api.get("decisions")["data"][0]["decidedAt"][:19]
    text = text_of(admin.get("/models/m/retract/", {"end": second}))
    assert f"decisions to {second.replace('T', ' ')} UTC . It matches 1 decision" in text
    api.post("reset-learning")
    assert "No count would change" in text_of(admin.get("/models/m/retract/", {"end": second}))


def test_a_repair_that_the_release_recorded_offers_its_snapshot_and_no_undo(api, admin):
    api.post("reset-learning")
    assert "as if it had never happened" in text_of(
        admin.get(link_in(admin.get("/models/m/history/"), "Undo"))
    )
    snapshot = BalanceRepair.objects.get().entry.snapshot_id
    BalanceRepair.objects.all().delete()
    page = admin.get("/models/m/history/")
    assert link_in(page, f"Restore snapshot {snapshot}") == f"/models/m/restore/?snapshot_id={snapshot}"
    assert ">Undo<" not in page.text
