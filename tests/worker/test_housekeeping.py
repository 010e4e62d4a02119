from models_app.core import clock
from models_app.models import AlgorithmModel, RefusedOutcome, Tally
from tests.refreshing import refresh_health


def test_old_tallies_are_folded_into_days_and_the_totals_stay(api):
    api.create("a")
    decision, midnight = api.score(), -(clock.now() / clock.SECOND % 86400)
    for days, minutes in [(9, 0.5), (9, 5), (9, 600), (5, 5), (5, 6), (1, 5), (1, 6)]:
        with clock.shifted(midnight - 86400 * days + 60 * minutes):
            api.respond(api.score())
            api.error("POST", "respond", {"recommendationId": decision["recommendationId"]})
    for _ in range(2):
        refresh_health(AlgorithmModel.objects.get())
        assert list(Tally.objects.order_by("start").values_list("recorded", flat=True)) == [3, 2, 1, 1]
        assert api.get("health")["outcomes"] == {"recorded": 7, "duplicate": 0, "ignored": 0, "rejected": 7}


def test_a_flood_of_duplicates_is_trimmed_without_pushing_out_the_rejections(api, monkeypatch):
    monkeypatch.setitem(RefusedOutcome.KEPT, "duplicate", 100)
    api.create("a")
    click = {"recommendationId": api.score()["recommendationId"], "outcome": "click"}
    api.error("POST", "respond", {**click, "outcome": "buy"})
    for _ in range(8):
        api.ok("POST", "respond/bulk", {"outcomes": [click] * 20})
    newest = RefusedOutcome.objects.latest("id")
    refresh_health(AlgorithmModel.objects.get())
    assert (RefusedOutcome.objects.count(), RefusedOutcome.objects.latest("id")) == (
        101,
        newest,
    )
    assert RefusedOutcome.objects.get(status="rejected").code == "unknown_outcome"
    assert api.get("health")["outcomes"]["duplicate"] == 159
