"""The evidence as Model Health, its API and its findings show it."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from models_app.catalog import fit_cache
from models_app.health.overview import Filters, overview
from models_app.models import AlgorithmModel
from models_app.tasks import note_sweep
from tests.evidence.conftest import Shop
from tests.evidence.test_personalising import by_device, visitors
from tests.learning.test_fits import rates
from tests.logins import logged_in
from tests.refreshing import rebuild_everything, refresh_health
from tests.web.pages import MARKUP, link_in, text_of


@pytest.fixture(autouse=True)
def worker(db):
    note_sweep("refresh")


@pytest.fixture
def shop(api, monkeypatch):
    return Shop(api, monkeypatch)


@pytest.fixture
def admin(db):
    return logged_in("admin")


def findings(api):
    found = api.get("health")["findings"]
    return {each["code"]: each for each in found if each["code"] != "worker_stopped"}


def press(admin, label):
    """Follows a finding's button, and saves the form as it is shown."""
    link = link_in(admin.get("/models/m/"), label)
    form = admin.get(link).context["form"]
    shown = {field.name: field.value() for field in form} | dict(form.data)
    assert dict(parse_qsl(urlsplit(link).query)).items() <= shown.items()
    data = {name: value for name, value in shown.items() if value is not None}
    assert admin.post(urlsplit(link).path, data).status_code == 302


def test_misleading_totals_are_explained_and_the_button_ends_them(api, admin, shop):
    api.create(epsilon=1, decayRate=0)
    for _ in range(2):
        requests = [{}, {"offerIds": ["b"]}, {"offerIds": ["b"]}, {"offerIds": ["b"]}] * 250
        shop.visit(requests, lambda request, offer: 0.02 if request else {"a": 0.2, "b": 0.45}[offer])
    api.patch(config={"epsilon": 0.1})
    shop.fit()
    health = api.get("health")
    a, b = health["arms"]
    assert (a["offerId"], health["leader"], health["best"]["offerId"]) == ("a", "a", "b")
    assert health["best"]["expectedLoss"] < 0.01
    assert a["mean"] > b["mean"]
    assert a["estimate"] < b["estimate"]
    assert a["estimateNote"].startswith("The arms were eligible for different")
    assert a["estimateNote"] in text_of(admin.get("/models/m/"))
    assert list(findings(api)) == ["totals_mislead"]
    press(admin, "Switch to auto")
    assert findings(api) == {}
    assert shop.chances()["b"] > 0.9


def test_only_a_shift_against_the_others_under_a_textbook_policy_is_a_finding(api, admin, shop):
    api.create("abc", epsilon=1, decayRate=0)
    for level in (1, 1, 0.5):
        shop.visit([{}] * 1000, rates(a=0.8 * level, b=0.4 * level, c=0.4 * level))
    shop.fit()
    assert findings(api) == {}
    assert api.get("health")["verdict"] == {"state": "winner", "offerId": "a"}
    shop.visit([{}] * 1000, rates(a=0.15, b=0.4, c=0.4))
    shop.fit()
    assert findings(api)["rate_shift"]["offerId"] == "a"
    health = api.get("health")
    assert health["verdict"]["state"] == "undecided"
    assert "earns more now" in health["verdictNote"]
    press(admin, "Switch to auto")
    shop.fit()
    assert findings(api) == {}
    assert shop.chances()["a"] < 0.1


@pytest.mark.parametrize(("fallen_to", "state"), [(0.25, "winner"), (0.1, "undecided")])
def test_a_winner_that_falls_stays_one_only_while_it_is_ahead(api, shop, fallen_to, state):
    api.create(epsilon=1, decayRate=0)
    for rate in (0.9, fallen_to):
        shop.visit([{}] * 1000, rates(a=rate, b=0.1))
    assert shop.fit().shifts
    assert api.get("health")["verdict"]["state"] == state


def test_segments_are_shown_and_their_button_personalises_a_textbook_model(api, admin, shop):
    api.create(epsilon=1, decayRate=0)
    requests = visitors(1000)
    for request in requests:
        request["attributes"][f"{MARKUP}, too"] = 1
    shop.visit(requests, by_device)
    shop.fit()
    (segments,) = api.get("health")["segments"]
    assert (segments["attribute"], segments["personalized"], segments["clear"]) == ("device", False, True)
    assert {each["value"]: (each["share"], each["bestOffer"]) for each in segments["values"]} == {
        "phone": (0.5, "a"),
        "desk": (0.5, "b"),
    }
    assert "device changes which offer is best" in (message := findings(api)["segments_differ"]["message"])
    assert f"{segments['gain']:.0%} more" in message
    settings = admin.get("/models/m/settings/")
    assert 'data-suggests="device"' in settings.text
    assert MARKUP not in settings.text

    press(admin, "Personalise by it")
    assert findings(api) == {}
    shop.fit()
    assert shop.chances(attributes={"device": "desk"})["b"] > 0.9
    assert [arm["probability"] for arm in api.get("health")["arms"]] == pytest.approx([0.5, 0.5], abs=0.05)
    assert "No single offer is best" in text_of(admin.get("/models/m/"))
    api.post("reset-learning")
    assert api.get("health")["segments"] == []


def test_segments_outlast_a_retired_offer_and_are_clear_while_the_others_differ(api, shop):
    api.create("abcd", epsilon=1, decayRate=0)
    liked = {"phone": "ab", "desk": "cd"}
    shop.visit(
        visitors(1000), lambda visit, offer: 0.6 if offer in liked[visit["attributes"]["device"]] else 0.1
    )
    (before,) = shop.fit().segments
    (gone,) = before.best_offers & {"a", "b"}
    (other,) = {"a", "b"} - {gone}
    api.patch(f"arms/{gone}", status="retired")
    (after,) = shop.insights().differences
    assert (after.offers, after.best_offers) == ([other, "c", "d"], before.best_offers - {gone} | {other})
    assert after.gain == pytest.approx(0.6 / 0.35 - 1, abs=0.2)
    assert "depends on device" in api.get("health")["verdictNote"]
    api.patch(f"arms/{other}", status="retired")
    assert [each.clear for each in shop.insights().segments] == [False]
    api.patch("arms/c", status="retired")
    assert shop.insights().segments == []


def test_a_misspelt_attribute_is_one_finding(api, shop):
    api.create(modelType="auto", personalizeBy=["devcie"], minEpsilon=0.5)
    shop.visit(visitors(1000), by_device)
    assert [each.attribute for each in shop.fit().differences] == ["device"]
    assert list(findings(api)) == ["attribute_missing"]


def test_an_arm_does_not_win_by_being_given_the_keener_visitors(api, shop):
    """Over all visitors the two are level. Rebuilding without the setting must not forget the past."""
    chances = {"phone": {"a": 0.9, "b": 0.6}, "desk": {"a": 0.0, "b": 0.3}}
    api.create(modelType="auto", personalizeBy=["device"])
    for first in range(0, 1500, 500):
        shop.visit(
            visitors(500, first), lambda request, offer: chances[request["attributes"]["device"]][offer]
        )
        shop.fit()
    assert findings(api) == {}
    api.patch(config={"personalizeBy": []})
    rebuild_everything(AlgorithmModel.objects.get())
    health = api.get("health")
    assert health["arms"][0]["mean"] > health["arms"][1]["mean"]
    assert health["verdict"]["state"] == "undecided"


def test_a_failed_fit_is_a_finding_until_one_succeeds(api, shop, monkeypatch):
    api.create(modelType="auto")
    shop.visit([{}] * 100, rates(a=0.1, b=0.5))
    with monkeypatch.context() as broken:
        broken.setattr("models_app.learning.fits.fit", lambda _: 1 / 0)
        shop.fit()
    assert "ZeroDivisionError" in findings(api)["fit_failed"]["message"]
    shop.fit()
    assert findings(api) == {}
    assert api.get("health")["rewardDelay"]["p90"] < 60


def test_a_process_that_has_no_fits_yet_reads_them_all_at_once(api, monkeypatch):
    def queries(*keys):
        for key in keys:
            api.create({"a": {"pulls": 90, "totalReward": 9}, "b": {}}, key=key, modelType="auto")
            refresh_health(AlgorithmModel.objects.get(key=key))
        monkeypatch.setattr(fit_cache, "_cache", fit_cache._Cache())
        with CaptureQueriesContext(connection) as captured:
            overview(Filters())
        return len(captured)

    assert queries("m") == queries("n", "o", "p")
