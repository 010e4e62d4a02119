"""One rule for ids at every entry: spellings that look the same are the same id."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from models_app.models import Arm, Decision
from models_app.tables.source import Source
from models_app.transfers.operations import run
from tests.logins import logged_in
from tests.web.pages import text_of

M = "algorithm-models/m"
WHOLE, SPLIT = "caf\xe9", "cafe\u0301"
spellings = pytest.mark.parametrize(
    ("first", "other"), [(WHOLE, SPLIT), (SPLIT, WHOLE), ("a ", "a"), ("a", " a\xa0")]
)


@spellings
def test_an_offer_is_one_arm_that_keeps_its_first_spelling(api, tmp_path, first, other):
    api.create([], autoAddArms=True)
    decisions = api.post("score/bulk", requests=[{"offerIds": [first, other]}, {"offerIds": [other]}])[
        "decisions"
    ]
    assert [(each["offerId"], each["propensity"]) for each in decisions] == [(first, 1), (first, 1)]
    api.respond(api.score(offerIds=[other]), offerId=other)
    api.respond(customerId="c", offerId=other, idempotencyKey=1)
    (file := tmp_path / "counts.csv").write_text(f"offer,pulls,reward\n{other},10,1\n", encoding="utf-8")
    run(Source(file), {"kind": "import", "model": "m", "mode": "add"}, "test", "editor", False)
    assert api.error("POST", f"{M}/arms", {"offerId": other})["code"] == "arm_exists"
    changed = api.patch(modelState={"arms": {other: {"label": "L"}}}, config={"fallbackOffer": other})
    assert (changed["config"]["fallbackOffer"], api.counts()) == (first, {first: (12, 3)})
    assert api.post("retractions", offerIds=[other])["pulls"] == 2
    api.post("reset-offer", offerId=other)
    assert api.counts() == {first: (0, 0)}


def test_two_spellings_with_counts_in_one_body_are_refused(api):
    body = {"modelState": {"arms": {WHOLE: {"pulls": 1}, SPLIT: {"pulls": 1}}}}
    assert "another spelling" in api.error("POST", "algorithm-models", body)["message"]


@spellings
def test_a_customer_is_sticky_matched_found_and_erased_in_any_spelling(api, first, other):
    api.create("a", stickySeconds=60)
    id_ = api.score(customerId=first)["recommendationId"]
    assert api.score(customerId=other)["recommendationId"] == id_
    assert api.respond(customerId=other, modelKey="m", idempotencyKey=1)["recommendationId"] == id_
    admin = logged_in("admin")
    assert id_ in text_of(admin.get("/models/m/receipts/", {"q": other}))
    assert id_[-12:] in admin.get("/admin/models_app/decision/", {"q": other}).text
    assert api.ok("POST", "customers/erase", {"customerIds": [other]})["decisions"] == 1


def test_what_the_release_stored_in_any_spelling_stays_reachable(api):
    api.create([WHOLE, "twin"])
    Arm.objects.filter(offer_id="twin").update(offer_id=SPLIT)
    Arm.objects.update(tidy_id="")
    outcome = {"customerId": f"{SPLIT} ", "offerId": SPLIT, "idempotencyKey": f"{SPLIT} "}
    api.respond(api.score(offerIds=[SPLIT]), idempotencyKey=outcome["idempotencyKey"])
    Decision.objects.update(customer_id=outcome["customerId"])
    editor = SimpleNamespace(connection=connection, execute=lambda statement: None)
    import_module("models_app.migrations.0011_tidy_ids").tidy_ids(apps, editor)

    assert api.respond(**outcome)["status"] == "duplicate"
    for offer in (WHOLE, SPLIT):
        assert api.respond(customerId="x", offerId=offer, idempotencyKey=offer)["offerId"] == offer
    api.ok("PUT", M, api.get())
    assert api.counts() == {WHOLE: (1, 1), SPLIT: (2, 2)}
    assert api.ok("POST", "customers/erase", {"customerIds": [WHOLE]})["decisions"] == 1
