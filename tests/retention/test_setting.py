"""Choosing a retention, and seeing what it costs and what it would delete."""

import pytest
from django.core.exceptions import ImproperlyConfigured

from kaireon import environment
from tests.admin.browsing import Visitor
from tests.refreshing import refresh_health
from tests.retention.conftest import RETAINED
from tests.retention.test_pruning import model, visit
from tests.web.pages import text_of

DAY = 86_400


def seconds(number):
    return {"retention_seconds": number, "retention_seconds_unit": "seconds"}


def retention(api):
    return api.get()["config"]["retentionSeconds"]


@pytest.mark.parametrize("config", [{"retentionSeconds": 99}, {"attributionSeconds": 101}])
def test_it_is_never_shorter_than_the_attribution(api, config):
    api.create(**RETAINED)
    error = api.error("PATCH", "algorithm-models/m", {"config": config})
    assert (error["status"], "at least attributionSeconds" in error["message"]) == (400, True)


def test_the_variable_sets_it_for_new_models_only(api, settings):
    api.create()
    settings.RETENTION_DAYS = 30
    configs = {"a": {}, "b": {"retentionSeconds": None}, "c": {"attributionSeconds": 40 * DAY}}
    made = [api.create(key=key, **config)["config"]["retentionSeconds"] for key, config in configs.items()]
    assert made == [30 * DAY, None, 40 * DAY]
    assert api.patch(name="Renamed")["config"]["retentionSeconds"] is None
    assert 'name="retention_seconds" value="30"' in Visitor("admin").open("/new/").html


@pytest.mark.parametrize("text", ["0", "-1", "soon", "1e9", "nan"])
def test_a_bad_variable_is_named(monkeypatch, text):
    monkeypatch.setenv("KAIREON_RETENTION_DAYS", text)
    with pytest.raises(ImproperlyConfigured, match="KAIREON_RETENTION_DAYS"):
        environment.days("KAIREON_RETENTION_DAYS")


@pytest.mark.parametrize("address", ["/models/m/settings/", "/admin/models_app/algorithmmodel/{}/change/"])
def test_a_form_says_what_would_go_and_saves_only_with_a_tick_for_that(api, wait, address):
    api.create(attributionSeconds=100)
    visit(api, 10)
    wait(300)
    page = Visitor("admin").open(address.format(model().pk))
    assert "Saving deletes about 12 decisions and 4 outcomes" in page.press(**seconds(200)).text
    page.press(**seconds(100), confirm_pruning=200)
    assert retention(api) is None
    page.press(confirm_pruning=100)
    assert retention(api) == 100
    page.open(address.format(model().pk)).press(**seconds(200))
    assert retention(api) == 200


def test_a_stale_page_asks_too(api, wait):
    api.create(attributionSeconds=1000)
    visit(api, 10)
    wait(300)
    page = Visitor("admin").open("/models/m/settings/")
    api.patch(config={"attributionSeconds": 100})
    assert "Saving deletes about 12 decisions" in page.press(**seconds(200)).text
    assert retention(api) is None


def test_a_large_ledger_is_sized_from_its_periods(api, wait, monkeypatch):
    monkeypatch.setattr("models_app.health.storage._COUNTED", 3)
    api.create(attributionSeconds=100)
    visit(api, 10)
    wait(2 * DAY)
    api.patch(status="paused")
    api.score_many(5)
    refresh_health(model())
    storage, client = api.get("health")["storage"], Visitor("admin").client
    assert [list(storage[part].values())[:2] for part in ("stored", "lastDay")] == [[17, 4], [5, 0]]
    typed = {"retention_seconds": DAY, "attribution_seconds": 100}
    assert "about 12 decisions and 4 outcomes" in client.get("/models/m/settings/retention/", typed).text
    api.patch(config={"retentionSeconds": DAY})
    wait(1)
    storage = api.get("health")["storage"]
    assert (storage["stored"], storage["prunedDecisions"]) == (storage["lastDay"], 12)
    assert storage["levelsOffAt"] == storage["lastDay"]["bytes"] > 0
    assert storage["fingerprintBytes"] == 12 * 15
    text = text_of(client.get("/models/m/settings/"))
    assert "The ledger holds 5 decisions and 0 outcomes" in text
    assert "Fingerprints of pruned customers" in text
    assert "apart from any that were pruned" in text_of(client.get("/models/m/receipts/"))
    assert "apart from any that were pruned" in text_of(client.get("/models/m/receipts/"))


def test_a_short_retentions_level_is_what_it_holds_and_a_long_one_repeats_the_last_day(api, wait):
    api.create(attributionSeconds=600, retentionSeconds=600)
    for _ in range(6):
        api.score_many(20)
        wait(299)
    refresh_health(model())
    storage = api.get("health")["storage"]
    assert storage["stored"]["decisions"] == 40
    assert storage["levelsOffAt"] == storage["stored"]["bytes"]
    api.patch(config={"retentionSeconds": 30 * DAY})
    assert api.get("health")["storage"]["levelsOffAt"] == 30 * storage["lastDay"]["bytes"]


def test_the_pages_of_a_retraction_say_what_it_cannot_reach(api, wait):
    api.create("a", **RETAINED)
    api.respond(api.score())
    wait(60)
    api.respond(api.score())
    retraction = api.post("retractions", offerIds=["a"])
    wait(80)
    page = Visitor("admin")
    assert "so it cannot reach those" in page.open("/models/m/retract/", offer_ids="a").text
    assert "pruned 1 decision that it covers" in page.open("/models/m/history/").text
    undo = page.open(f"/models/m/retractions/{retraction['id']}/undo/")
    assert "1 decision will stay out for good" in undo.text
