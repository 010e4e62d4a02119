"""What health, alerts and finishing make of limits and audiences."""

import json
import random

import pytest

from models_app.health.report import model_health
from models_app.health.serving import serving_now
from models_app.models import Alert, AlgorithmModel
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score
from models_app.tasks import note_sweep
from models_app.web.snippets import snippets
from tests.limits.test_views import CAP, DAY, create, offers, statuses
from tests.logins import logged_in
from tests.refreshing import refresh_health, run_worker
from tests.simulated import report
from tests.support import pass_time

GERMANY = {"country": ["de"]}


@pytest.fixture
def alerts(settings):
    """They are only queued."""
    settings.ALERT_WEBHOOK_URL = "http://127.0.0.1/never-called"
    return lambda: [(each.payload["event"], each.payload["code"]) for each in Alert.objects.order_by("id")]


def model():
    return AlgorithmModel.objects.get()


def findings(api):
    note_sweep("refresh")
    return {each["code"]: each for each in api.get("health")["findings"]}


def page(path="/models/m/", role="editor"):
    note_sweep("refresh")
    return logged_in(role).get(path).content.decode()


def test_a_used_up_leader_leaves_the_race_and_health_names_its_limit(api):
    create(api, [{"of": "views", "max": 3}], arms="abc")
    api.patch(config={"limits": [CAP]})
    assert offers(api, 4) == "aaab"
    health = api.get("health")
    assert next(arm["limits"] for arm in health["arms"] if arm["status"] == "exhausted") == [
        {"of": "views", "max": 3, "seconds": None, "perCustomer": False, "used": 3},
        CAP | {"used": None},
    ]
    found = findings(api)["offer_exhausted"]
    assert (health["best"]["offerId"], found["repair"]["values"]) == ("b", {"offerId": "a"})
    assert "its limit: at most 3 views." in found["message"]
    assert "is used up. Of the rest" in page()
    api.patch(config={"limits": [{"of": "views", "max": 1}]})
    offers(api)
    found = findings(api)["nothing_to_serve"]
    assert (found["message"][:21], found["repair"]["action"]) == ("Every arm is used up,", "config")
    assert "no offer is left" in page("/")


@pytest.mark.parametrize("of", ["views", "click"])
def test_a_shipped_offer_that_runs_out_is_announced(api, alerts, of):
    create(api, [{"of": of, "max": 1}])
    api.post("finish", offerId="a")
    run_worker()
    api.respond(api.score())
    pass_time(5)
    run_worker()
    assert alerts()[-2:] == [("raised", "shipment_unserved"), ("raised", "offer_exhausted")]
    assert "“a” is used up, so" in findings(api)["shipment_unserved"]["message"]


@pytest.mark.parametrize("of", ["views", "click"])
def test_a_saturated_window_is_announced_once(api, alerts, of):
    create(api, [{"of": of, "max": 2, "seconds": 10}], arms="a")
    seen = set()
    for _ in range(4):
        for _ in range(2):
            api.respond(api.score())
            run_worker()
            seen.add(statuses(api)["a"])
        pass_time(11)
        run_worker()
    assert seen == {"active", "exhausted"}
    assert alerts() == [("raised", "nothing_to_serve"), ("raised", "offer_throttled")]
    pass_time(600)
    run_worker()
    assert sorted(alerts()[2:]) == [("cleared", "nothing_to_serve"), ("cleared", "offer_throttled")]


def test_no_rival_wins_while_the_leader_waits_for_its_window(api):
    counts = {offer: {"pulls": 2000, "totalReward": 900 - 400 * at} for at, offer in enumerate("abc")}
    counts["a"]["limits"] = [{"of": "views", "max": 1, "seconds": 600}]
    api.create(counts, epsilon=0, minEpsilon=0)
    assert offers(api, 2) == "ab"
    health = api.get("health")
    assert (health["verdict"]["offerId"], health["best"]["offerId"], health["baseline"]) == ("a", "a", "a")
    assert "It comes back in 10 minutes" in page()
    api.patch(config={"finishWhen": {"winner": True}})
    pass_time(20)
    run_worker()
    assert (model().shipped_offer, statuses(api)["a"]) == ("a", "exhausted")


@pytest.mark.parametrize("of", ["views", "click"])
def test_only_steady_traffic_that_outruns_the_window_gives_a_forecast(api, of):
    create(api, [{"of": of, "max": 70}, {"of": of, "max": 50, "seconds": 600}])
    for _ in range(10):
        api.respond(api.score())
        pass_time(60)
    shown = page()
    assert (
        shown.count("runs out"),
        "10 used. At the recent pace it runs out in about 1 hour" in shown,
    ) == (1, True)
    pass_time(DAY / 4)
    assert "runs out" not in page()


def test_shares_and_snippets_follow_the_audiences(api):
    create(api)
    api.patch("arms/a", audience=GERMANY)
    offers(api, 3, attributes={"country": "de"})
    offers(api, attributes={"country": "fr"})
    assert serving_now(model()).chances == {"a": 0.75, "b": 0.25}
    api.patch("arms/b", audience={"basket": {"min": 50}})
    assert str(serving_now(model())).startswith("“a” gets 75% of scores. 25% are refused")
    assert f'"attributes": {json.dumps({"country": "de", "basket": 50})}' in snippets(model(), "")["Shell"]


def test_only_the_misspelt_audience_of_a_restricted_model_has_a_finding(api):
    rng, rates = random.Random(1), {"all": 0.1, "german": 0.3, "rare": 0.3, "slow": 0.2, "typo": 0}
    arms = {
        "all": {},
        "german": {"audience": GERMANY, "limits": [CAP]},
        "rare": {"audience": {"country": ["li"]}},
        "slow": {"limits": [{"of": "views", "max": 20, "seconds": DAY, "perCustomer": True}]},
        "typo": {"audience": {"contry": ["de"]}},
    }
    api.create(arms, epsilon=0.1, decayRate=0)
    offers(api, attributes={"country": "li"})
    for _ in range(6):
        customers = [rng.randrange(300) for _ in range(250)]
        requests = [
            {"customerId": f"c{n}", "attributes": {"country": ("de", "fr")[n % 2]}} for n in customers
        ]
        decisions = score("m", list(map(ScoreRequest.parse, requests)))
        report([each for each in decisions if rng.random() < rates[each["offerId"]]], outcome="click")
        pass_time(60)
    refresh_health(model())
    note_sweep("refresh")
    (found,) = model_health(model()).findings
    assert (found.code, found.offer_id) == ("audience_unmatched", "typo")
    assert "contry came with none of them, but country is being sent" in found.message
    api.patch("arms/typo", audience=GERMANY)
    assert not findings(api)
