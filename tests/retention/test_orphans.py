"""An outcome that is younger than the retention stays when its decision is pruned."""

import json

import pytest

from models_app.models import Decision, FeedEntry, Outcome
from models_app.transfers.exports import export
from tests.admin.browsing import Visitor
from tests.feed.readers import Reader
from tests.retention.conftest import RETAINED
from tests.retention.test_pruning import model
from tests.retention.test_resends import refused


def exported():
    return json.loads("".join(export(model(), "outcomes", "json")))["outcomes"]


@pytest.fixture(params=["recommendation", "customer"])
def click(request, api, wait):
    """The body of a click that came 90 s after its decision. That decision goes in another 20 s."""
    api.create("a", metrics={"cost": {"kind": "measure"}}, **RETAINED)
    decision = api.score(customerId="ann", attributes={"plan": "gold"})
    wait(90)
    by_id = {"recommendationId": decision["recommendationId"]}
    body = by_id if request.param == "recommendation" else {"customerId": "ann", "offerId": "a"}
    body |= {"idempotencyKey": "k", "context": {"page": "ann's basket"}, "measures": {"cost": 0.5}}
    api.respond(**body)
    return body


def test_the_feed_and_the_export_show_it_as_before_until_it_is_old_itself(api, wait, click):
    (_, event), rows = Reader(api).rest(), exported()
    wait(20)
    assert (Decision.objects.count(), FeedEntry.objects.get().kind) == (0, FeedEntry.Kind.OUTCOME)
    assert Reader(api).rest() == [event | {"state": event["state"] | {"reset": None, "epoch": None}}]
    assert exported() == rows
    assert (rows[0]["customerId"], rows[0]["offerId"], event["measures"]) == ("ann", "a", {"cost": 0.5})
    assert "gold" not in repr(list(Outcome.objects.values()))
    wait(90)
    assert (Outcome.objects.count(), Reader(api).rest(), exported()) == (0, [], [])
    assert api.counts() == {"a": (1, 1)}


def test_the_pages_leave_it_out(api, wait, click):
    client, outcome = Visitor("admin").client, Outcome.objects.get()
    listing = "/admin/models_app/outcome/"
    assert str(outcome.id) in client.get(listing).text
    wait(20)
    for query in ({}, {"q": outcome.decision_id.hex}, {"q": "ann"}):
        page = client.get(listing, query)
        assert (page.status_code, str(outcome.id) in page.text) == (200, False)
    assert client.get(f"{listing}{outcome.id}/change/").status_code == 302
    for path in ("/models/m/", "/models/m/receipts/"):
        assert client.get(path).status_code == 200


def test_sent_again_it_is_refused_even_if_the_customer_has_a_new_decision(api, wait, click):
    wait(20)
    assert refused(api, **click)
    api.score(customerId="ann")
    assert refused(api, **click)
    assert Outcome.objects.count() == 1


def test_its_customer_can_be_erased(api, wait, click):
    wait(20)
    for dry_run, outcomes in ((True, 1), (False, 1), (False, 0)):
        erased = api.ok("POST", "customers/erase", {"customerIds": ["ann"], "dryRun": dry_run})
        assert (erased["decisions"], erased["outcomes"]) == (0, outcomes)
    assert len(Reader(api).rest()) == len(exported()) == 1
    assert "ann" not in repr([list(Outcome.objects.values()), Reader(api).rest(), exported()])


def test_it_goes_with_its_model(api, wait, click):
    wait(20)
    api.patch(status="archived")
    api.ok("DELETE", "algorithm-models/m")
    assert not Outcome.objects.exists()
