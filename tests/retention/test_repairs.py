"""After pruning, a repair is exact or says what it cannot do."""

import json

import pytest
from django.core.management import CommandError

from models_app.core import clock
from models_app.models import Decision, ListedOutcome, RetractedDecision
from models_app.transfers.exports import export
from tests.refreshing import refresh_health
from tests.retention.conftest import HOUR, RETAINED
from tests.retention.test_pruning import busy, figures, model  # noqa: F401
from tests.transfers.conftest import folder, printed, run  # noqa: F401


@pytest.fixture
def two(api, wait):
    """Two clicks by one customer, 60 s apart."""
    api.create("a", **RETAINED)
    api.respond(old := api.score(customerId="c"))
    wait(60)
    api.respond(new := api.score(customerId="c"))
    return old["recommendationId"], new["recommendationId"]


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_retraction_says_what_it_cannot_reach(api, wait, two, dry_run):
    wait(80)
    for filters, pulls in (({"recommendationIds": two[:1]}, 0), ({"customerIds": ["c"]}, 1)):
        retraction = api.post("retractions", dryRun=dry_run, **filters)
        assert (retraction["pulls"], retraction["prunedBefore"]) == (pulls, clock.iso(model().pruned_before))
        assert "cannot reach" in retraction["outOfReach"]
    for filters in ({"recommendationIds": two[1:]}, {"from": clock.iso(model().pruned_before)}):
        assert api.post("retractions", dryRun=dry_run, **filters)["outOfReach"] is None


def test_its_undo_brings_back_what_is_left_and_refuses_if_nothing_is(api, wait, two):
    first, second = (
        api.post("retractions", **f)["id"] for f in ({"recommendationIds": two[:1]}, {"offerIds": ["a"]})
    )
    wait(80)
    assert RetractedDecision.objects.count() == 1
    assert api.error("DELETE", f"algorithm-models/m/retractions/{first}")["code"] == "cannot_undo"
    undone = api.ok("DELETE", f"algorithm-models/m/retractions/{second}")
    assert (undone["returned"], undone["pruned"], api.counts()) == (1, 1, {"a": (1, 1)})


def test_pruning_waits_for_a_repair_that_is_under_way(api, wait, two):
    running = model().repair_runs.create(action="retraction", resume_at=clock.now() + HOUR * clock.SECOND)
    wait(200)
    assert Decision.objects.count() == 2
    running.delete()
    wait(5)
    assert Decision.objects.count() == 0


@pytest.mark.parametrize("seconds", [60, 2 * HOUR])
def test_undoing_resets_brings_back_the_pruned_counts_and_all_that_was_learned(api, wait, busy, seconds):  # noqa: F811
    wait(seconds)
    refresh_health(model())
    shown = figures(api)
    for _ in range(2):
        api.post("reset-learning"), api.post("reset-offer", offerId="a")
        refresh_health(model())
        assert api.get("health")["totalPulls"] == 0
        for repair in api.get("repairs?limit=2")["data"]:
            path = f"repairs/{repair['id']}/undo"
            assert api.post(path, dryRun=True)["arms"] == api.post(path)["arms"]
        refresh_health(model())
        assert figures(api) == shown


def test_a_reset_that_is_older_than_the_retention_cannot_be_undone(api, wait, two):
    api.post("reset-learning")
    api.score()
    wait(110)
    error = api.error("POST", f"algorithm-models/m/repairs/{api.get('repairs')['data'][0]['id']}/undo")
    assert (error["code"], "Restoring snapshot" in error["message"]) == ("cannot_undo", True)


def test_undoing_a_list_says_how_much_of_it_was_pruned(api, wait, run, printed):  # noqa: F811
    api.create("a", **RETAINED)
    run("assign", "email\nc1\nc2\nc3\n")
    gone = run("respond", "email\nc2\n", "--outcome", "click")["listId"]
    wait(60)
    run("assign", "email\nd1\nd2\n")
    partly = run("respond", "email\nc1\nd1\n", "--outcome", "click")["listId"]
    wait(80)
    with pytest.raises(CommandError, match="pruned"):
        printed("respond", "--undo", gone, "--model", "m")
    result = json.loads(printed("respond", "--undo", partly, "--model", "m", "--json"))
    assert (result["removed"], result["pruned"], api.counts()) == (1, 1, {"a": (5, 2)})
    assert not ListedOutcome.objects.exists()


def test_an_export_of_a_pruned_ledger_imports_with_its_counts(api, wait, busy, run):  # noqa: F811
    wait(60)
    run("import", "".join(export(model(), "decisions", "csv")), model="copy")
    assert api.counts("copy") == api.counts()
