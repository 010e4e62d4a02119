"""An outcome for a pruned decision never counts, however it names that decision."""

import pytest

from models_app.core import clock
from models_app.ledger import fingerprints
from models_app.models import AlgorithmModel, FingerprintPage
from tests.retention.conftest import HOUR, RETAINED
from tests.transfers.conftest import folder, printed, run  # noqa: F401

DAY = 24 * HOUR


def refused(api, **body):
    before = api.counts()
    error = api.error("POST", "respond", {"outcome": "click", **body})
    assert api.counts() == before
    return (error["status"], error["code"]) == (404, "unknown_recommendation") and "pruned" in error[
        "message"
    ]


def now():
    return clock.iso(clock.utcnow())


@pytest.mark.parametrize("more", [{}, {"modelKey": "m"}, {"customerId": "c", "offerId": "a"}])
def test_by_its_id(api, wait, more):
    api.create("a", **RETAINED)
    id_ = api.score(customerId="c")["recommendationId"]
    wait(110)
    assert refused(api, recommendationId=id_, **more)


def test_by_customer_it_neither_opens_a_decision_nor_claims_one(api, wait):
    api.create("ab", **RETAINED)
    api.score(customerId="old", offerIds=["a"])
    wait(110)
    assert refused(api, customerId="old", offerId="a", idempotencyKey=1)
    api.score(offerIds=["a"])
    for outcome in ("click", "impression"):
        assert refused(api, customerId="old", offerId="a", outcome=outcome, idempotencyKey=1)
    assert api.respond(customerId="old", offerId="b", idempotencyKey=1)["matchedBy"] == "new"
    assert api.respond(customerId="other", offerId="a", idempotencyKey=2)["matchedBy"] == "anonymous"
    api.score(customerId="old", offerIds=["a"])
    assert api.respond(customerId="old", offerId="a", idempotencyKey=3)["matchedBy"] == "customer"


def test_with_a_timestamp_it_does_not_join_a_later_decision(api, wait):
    api.create("a", **RETAINED)
    api.score(customerId="c"), api.score()
    wait(1)
    then = now()
    wait(110)
    api.score(customerId="c"), api.score()
    assert refused(api, customerId="c", modelKey="m", timestamp=then, idempotencyKey=1)
    assert refused(api, customerId="anonymous then", offerId="a", timestamp=then, idempotencyKey=1)


def test_a_key_is_known_for_a_year_and_new_outcomes_still_open_decisions(api, wait):
    api.create("a", **RETAINED)
    order = {"customerId": "c", "offerId": "a", "idempotencyKey": "order-1"}
    api.respond(**order)
    wait(110)
    assert api.respond(**order | {"idempotencyKey": "order-2", "timestamp": now()})["matchedBy"] == "new"
    wait(366 * DAY)
    api.score(customerId="c")
    assert refused(api, **order)
    wait(60 * DAY)
    assert api.respond(**order | {"customerId": "d"})["status"] == "recorded"


def test_erasure_removes_a_customers_fingerprint(api, wait):
    api.create("a", **RETAINED)
    api.score(customerId="c"), api.score(customerId="d")
    wait(110)
    api.ok("POST", "customers/erase", {"customerIds": ["c"]})
    assert len(FingerprintPage.objects.get().entries) == 8
    assert refused(api, customerId="d", offerId="a", idempotencyKey=1)


def test_fingerprints_are_all_found_after_their_pages_split(api):
    api.create()
    model = AlgorithmModel.objects.get()
    subjects = [fingerprints.customer_subject(model.uid, str(n)) for n in range(900)]
    for tag, part in enumerate((subjects[:300], subjects[200:600])):
        fingerprints.remember(model.pk, (fingerprints.Fingerprint(subject, tag) for subject in part))
    tags = fingerprints.read_tags(model.pk, subjects)
    assert [tags[each] for each in subjects] == [{0}] * 200 + [{0, 1}] * 100 + [{1}] * 300 + [set()] * 300
    assert 10 < FingerprintPage.objects.count() < 30


def test_fingerprints_are_counted_from_their_first_pages(api):
    api.create()
    model_id = AlgorithmModel.objects.get().pk
    subjects = (fingerprints.customer_subject("m", str(n)) for n in range(5000))
    fingerprints.remember(model_id, (fingerprints.Fingerprint(subject, 0) for subject in subjects))
    assert fingerprints.estimate_count(model_id) == pytest.approx(5000, rel=0.1)


def test_a_pruned_decision_is_not_taken_for_one_of_another_offer_among_thousands():
    tags = [fingerprints.decision_tag(7, impressed) for impressed in (False, True)]
    assert [arm_id for arm_id in range(5000) if fingerprints.had_decision(tags, arm_id)] == [7]


@pytest.mark.parametrize("kind", ["plain", "dated", "orders"])
def test_a_list_that_is_sent_again_does_not_count_for_the_next_wave(api, wait, run, kind):  # noqa: F811
    api.create("a", rewardType="continuous", outcomeRewards={"convert": 1}, **RETAINED)
    run("assign", "email\n" + "".join(f"c{n}\n" for n in range(9)))
    wait(20)
    header, more = {"plain": ("", ""), "dated": (",time", f",{now()}"), "orders": (",order id", ",o{}")}[kind]
    orders = f"email{header}\n" + "".join(f"c{n}{more.format(n)}\n" for n in range(3))
    assert run("respond", orders, "--outcome", "convert")["recorded"] == 3
    wait(110)
    run("assign", "email\n" + "".join(f"c{n}\n" for n in range(10)))
    again = run("respond", orders, "--outcome", "convert")
    assert (again["recorded"], again["problemCount"]) == (0, 3)
    assert "pruned" in str(again["problems"][0]["message"])
    assert run("respond", "email\nc5\n", "--outcome", "convert")["recorded"] == 1
