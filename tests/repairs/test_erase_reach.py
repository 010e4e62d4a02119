"""Erasure reaches a customer's whole visit and every spelling of their address, and nobody else."""

import pytest

from models_app.accounts.keys import create_key
from models_app.models import AuditEntry, Decision, JobChunk, RepairedBatch
from tests.refreshing import run_worker
from tests.repairs.test_erase import SECRET, tables_holding
from tests.repairs.test_erase_files import erase, stored
from tests.support import Api, pass_time


def slots_of(api, **body):
    visit = {"attributes": {"note": SECRET}, "sessionId": SECRET, "context": {"note": SECRET}}
    return api.recommend(limit=3, **visit, **body)["decisions"]


def erased_in_the_feed(api):
    events = [event for event in api.ok("GET", "events")["data"] if event.get("action") == "erase"]
    pages = (api.ok("GET", f"events/{event['id']}/decisions")["data"] for event in events)
    return sorted(row["recommendationId"] for page in pages for row in page)


@pytest.mark.parametrize("claimed", [0, 2])
def test_claiming_one_slot_makes_the_whole_list_the_customers(api, claimed):
    api.create("abc")
    slots = slots_of(api)
    Decision.objects.update(attributes={"note": SECRET}, browser_address=7)  # as older lists are stored
    api.respond(slots[claimed], customerId="kim")
    api.respond(slots[1], outcomeDetails={"note": SECRET})
    api.recommend(limit=3, attributes={"note": "kept"})

    preview = erase(api, "kim", dryRun=True)
    assert (preview["decisions"], preview["outcomes"]) == (3, 2)
    assert erase(api, "kim") == preview | {"dryRun": False}
    assert (tables_holding(SECRET), tables_holding("kept")) == (set(), {"Decision"})
    addresses = Decision.objects.order_by("id").values_list("browser_address", flat=True)
    assert list(addresses) == [0, 0, 0, None, None, None]
    assert erased_in_the_feed(api) == sorted(slot["recommendationId"] for slot in slots)


def test_another_customer_keeps_their_id_and_outcome_on_a_slot_of_that_list(api):
    api.create("abc")
    slots = slots_of(api)
    api.respond(slots[0], customerId="other", outcomeDetails={"note": "kept"})
    api.respond(slots[1], customerId="kim")
    assert erase(api, "kim")["outcomes"] == 1
    assert tables_holding(SECRET) == set()
    assert (tables_holding("other"), tables_holding("kept")) == ({"Decision"}, {"Outcome"})


def test_a_batch_holds_whole_lists_and_few_decisions(api, monkeypatch):
    monkeypatch.setattr("models_app.db.batches.SIZE", 4)
    api.create("abc")
    for _ in range(5):
        api.respond(slots_of(api)[2], customerId="kim")
    assert erase(api, "kim")["decisions"] == 15
    assert list(RepairedBatch.objects.values_list("size", flat=True)) == [3] * 5
    assert tables_holding(SECRET) == set()


def test_the_outcomes_that_outlived_a_claimed_list_lose_their_details(api):
    api.create("abc", attributionSeconds=600, retentionSeconds=600)
    slots, others = slots_of(api), slots_of(api)
    pass_time(500)
    api.respond(slots[2], customerId="kim")
    api.respond(slots[0], outcomeDetails={"note": SECRET})
    api.respond(others[0], outcomeDetails={"note": "kept"})
    pass_time(300)
    run_worker()
    assert not Decision.objects.exists()
    assert erase(api, "kim")["outcomes"] == 2
    assert (tables_holding(SECRET), tables_holding("kept")) == (set(), {"Outcome"})


def leave_traces(api, customer):
    """An outcome that outlives its decision, a fingerprint, a decision, a refusal, a retraction, a file."""
    decision = api.score(customerId=customer)
    pass_time(500)
    api.respond(decision)
    pass_time(300)
    run_worker()
    api.score(customerId=customer)
    api.error("POST", "respond", {"modelKey": "m", "customerId": customer, "offerId": "z", "reward": 1})
    api.post("retractions", customerIds=[customer])
    stored(f"customer\n{customer}\n".encode())


@pytest.mark.parametrize(
    ("kept_as", "asked", "is_same"),
    [
        ("Kim@Example.org", "kim@example.org", True),
        ("kim@example.org", "KIM@example.org", True),
        ("Émile@example.org", "éMILE@example.org", True),
        ("Kim-7", "kim-7", False),
        ("kim-7", "Kim-7", False),
        ("straße@example.org", "STRASSE@example.org", False),
    ],
)
def test_letter_case_is_ignored_in_addresses_and_only_there(api, monkeypatch, kept_as, asked, is_same):
    monkeypatch.setattr("models_app.ledger.customers.PAGE", 2)
    api.create("a", attributionSeconds=600, retentionSeconds=600)
    leave_traces(api, kept_as)
    for other in ("A@example.org", "B@example.org", "a@example.org"):
        api.score(customerId=other)
    holders = tables_holding(kept_as)
    assert holders >= {"Decision", "Outcome", "RefusedOutcome", "Retraction"}

    erased = erase(api, asked)
    assert {erased[name] for name in ("decisions", "outcomes", "retractions", "refusals", "files")} == {
        is_same
    }
    assert tables_holding(kept_as) == (set() if is_same else holders)
    assert JobChunk.objects.exists() != is_same
    assert Decision.objects.exclude(customer_id=None).count() == 4 - is_same


def test_two_spellings_are_one_customer(api):
    erase(api, "kim@example.org", "Kim@example.org")
    assert AuditEntry.objects.get(action="erase").summary == "Erased 1 customer from 0 decisions."


def test_a_limited_key_leaves_other_models_refusals(api):
    for key in ("m", "other"):
        api.create(key=key)
        api.error("POST", "respond", {"modelKey": key, "customerId": "K@x.org", "offerId": "z", "reward": 1})
    limited = Api(create_key(name="limited", role="admin", models=["m"], actor="tests")[1])
    assert [erase(each, "k@x.org")["refusals"] for each in (limited, limited, api)] == [1, 0, 1]
