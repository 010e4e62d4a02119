"""What users see of features, pairs of attributes and broken offers."""

import pytest

from models_app.alerts.delivery import send_alerts
from models_app.tasks import note_sweep
from tests.alerts.test_alerts import webhook  # noqa: F401
from tests.evidence.conftest import Shop
from tests.health.sending import findings
from tests.logins import logged_in
from tests.refreshing import run_worker
from tests.support import pass_time
from tests.web.pages import MARKUP, link_in, text_of

EVEN = {"modelType": "epsilon_greedy", "epsilon": 1, "decayRate": 0}


@pytest.fixture
def shop(api, monkeypatch):
    note_sweep("refresh")
    return Shop(api, monkeypatch)


def play(shop, requests, pays, rounds=1):
    """Only clicks are reported, and the worker follows."""
    for _ in range(rounds):
        shop.visit(requests, pays, zeros=False)
        pass_time(30)
        note_sweep("refresh")
        run_worker()


def values(api):
    return {each["name"]: {v["value"]: v for v in each["values"]} for each in api.get("health")["features"]}


def test_effects_are_shares_of_the_mean_under_the_offers_own_values_and_are_never_stale(api, shop):
    topics = ["Sport", "Sport", "sport", "SPORT", MARKUP, MARKUP, MARKUP, MARKUP]
    arms = {
        f"o{at}": {"features": {"topic": topic, "video": at % 2 == 0, "size": at % 3 or None, "site": "x"}}
        for at, topic in enumerate(topics)
    }
    api.create(arms | {"control": {}}, **EVEN)
    assert values(api) == {}
    play(shop, [{}] * 1000, lambda _, offer: 0.45 if offer[1] in "0123" else 0.15, rounds=2)
    found = values(api)
    assert {name: list(each) for name, each in found.items() if name != "video"} == {
        "topic": ["Sport", MARKUP],
        "size": [1, 2, "(missing)"],
    }
    assert {type(value) for value in found["video"]} == {bool}
    sport = found["topic"]["Sport"]
    assert sport["effect"] == pytest.approx(0.5, abs=0.12)
    assert 0 < sport["interval"][0] < sport["effect"] < sport["interval"][1] < 0.8
    assert found["video"][True]["interval"][0] < 0 < found["video"][True]["interval"][1]

    api.post("arms", offerId="new", features={"topic": "sport", "video": True, "size": 1, "site": "x"})
    (new,) = [arm for arm in api.get("health")["arms"] if arm["offerId"] == "new"]
    assert (new["pulls"], new["estimate"]) == (0, pytest.approx(0.45, abs=0.08))
    page = logged_in("viewer").get("/models/m/")
    assert f"Sport +{sport['effect']:.1%} better" in text_of(page)
    assert MARKUP not in page.text

    api.patch("arms/o0", features={"topic": MARKUP, "video": True})
    assert values(api) == {}
    shop.fit()
    assert values(api)
    api.post("reset-offer", offerId="o1")
    assert values(api) == {}


def test_a_layouts_values_have_their_content_and_dropped_ones_come_last_if_they_were_seen(api, shop):
    body = {"key": "m", "factors": {"headline": ["old", "save", "team"], "colour": ["red", "blue"]}}
    api.ok("POST", "algorithm-models", body | {"config": {"minEpsilon": 0.5}})
    play(shop, [{}] * 600, lambda _, offer: 0.6 if offer.startswith("old") else 0.2)
    api.patch(factors={"headline": ["old", "save", "team", "unseen"]})
    api.patch(factors={"headline": [{"id": "save", "content": MARKUP}, {"id": "team", "content": [1]}]})
    shop.fit()
    found = values(api)["headline"]
    assert {value: each["active"] for value, each in found.items()} == {
        "save": True,
        "team": True,
        "old": False,
    }
    assert list(found)[-1] == "old"
    user = logged_in("editor")
    page = user.get("/models/m/")
    assert "old In no active offer +" in text_of(page)
    assert {row.name: row.content for row in page.context["features"].blocks[0].rows}["save"] == MARKUP
    assert MARKUP not in page.text
    ship = user.get(link_in(page, "Ship")).text
    assert ("save|red" in ship, "old|red" in ship) == (True, False)


def test_numbers_with_many_values_are_ranges_and_rare_values_are_pooled(api, shop):
    features = [{"words": 100 * at, "author": f"a{at}" if at > 9 else "desk"} for at in range(40)]
    api.create({str(at): {"features": each} for at, each in enumerate(features)}, **EVEN)
    play(shop, [{}] * 500, lambda _, offer: 0.2)
    found = values(api)
    assert list(found["author"]) == ["desk", "(rare values)"]
    assert list(found["words"]) == [
        "under 1,000",
        "1,000 to under 2,000",
        "2,000 to under 3,000",
        "3,000 or more",
    ]


def test_an_objective_adds_its_metrics_effects_and_has_none_at_a_mean_below_zero(api, shop):
    arms = {f"{size}{at}": {"features": {"size": size}} for size in "sl" for at in range(2)}
    metrics = {"cost": {"kind": "measure", "better": "lower"}, "quality": {"kind": "measure"}}
    api.create(arms, modelType="auto", metrics=metrics, objective={"quality": 1, "cost": -1})
    typical = {"s": (4, 1), "l": (8, 7)}  # the objective is 3 and 1
    shop.send(
        [
            {"recommendationId": each["recommendationId"], "measures": {"quality": quality, "cost": cost}}
            for each in api.score_many(600)
            for quality, cost in [typical[each["offerId"][0]] * shop.rng.uniform(0.7, 1.3, 2)]
        ]
    )
    pass_time(30)
    shop.fit()
    found = values(api)["size"]
    assert [found[size]["effect"] for size in "sl"] == pytest.approx([0.5, -0.5], abs=0.15)
    api.patch(config={"objective": {"quality": 1, "cost": -2}})
    assert values(api) == {}


def test_a_value_names_the_visitors_who_prefer_it(api, shop):
    arms = {
        f"{topic}-{at}": {"features": {"topic": topic}} for topic in ("sport", "food", "art") for at in "1234"
    }
    api.create(arms, modelType="auto", personalizeBy=["reader"], minEpsilon=0.5)
    readers = [
        {"customerId": f"c{at}", "attributes": {"reader": ("Fan", "cook", "keen")[at % 3]}}
        for at in range(999)
    ]

    def pays(request, offer):
        reader = request["attributes"]["reader"]
        return 0.5 if (reader, offer[:-2]) in {("Fan", "sport"), ("cook", "food")} else 0.1

    play(shop, readers, pays, rounds=3)
    shop.fit()
    fans = {
        value: [fan["value"] for fan in each["preferredBy"]] for value, each in values(api)["topic"].items()
    }
    assert (fans["sport"], fans["food"]) == (["Fan"], ["cook"])
    assert "sport Preferred by reader: Fan" in text_of(logged_in("viewer").get("/models/m/"))


def test_a_pair_of_attributes_is_told_as_personalised_and_is_in_the_result(api, shop):
    api.create(modelType="auto", personalizeBy=["device", "plan"])
    kinds = [{"device": device, "plan": plan} for device in ("phone", "pc") for plan in ("free", "pro")]
    visitors = [{"customerId": f"c{at}", "attributes": kinds[at % 4]} for at in range(1000)]
    play(
        shop,
        visitors,
        lambda visit, offer: 0.5 if "abba"[kinds.index(visit["attributes"])] == offer else 0.1,
        2,
    )
    shop.fit()
    user = logged_in("editor")
    assert "it depends on device × plan. Each visitor gets their own." in text_of(user.get("/models/m/"))
    api.post("finish")
    text = text_of(user.get("/models/m/"))
    assert "The best offer by device × plan was, for " in text
    assert "phone and pro: b" in text


def test_a_broken_offer_is_named_on_the_page_and_to_the_webhook(api, shop, webhook):  # noqa: F811
    api.create({"a": {"label": "Summer sale"}, "b": {}, "c": {}}, modelType="auto")
    play(shop, [{}] * 200, lambda _, offer: 0.4 if offer == "a" else 0.15, rounds=5)
    play(shop, [{}] * 100, lambda _, offer: 0 if offer == "a" else 0.15, rounds=8)
    send_alerts()
    assert list(findings(api)) == ["offer_broken"]
    (heard,) = [each for each in webhook.received if each["code"] == "offer_broken"]
    assert (heard["event"], heard["offerId"]) == ("raised", "a")
    assert "to 0% at about " in heard["message"]
    page = logged_in("editor").get("/models/m/")
    assert "an offer seems to be broken (Summer sale)" in text_of(page)
    assert "Summer sale a Seems broken" in text_of(page)
    assert "Summer sale fell from " in text_of(page)
    assert link_in(page, "Retire this arm").endswith("/retire/?offer_id=a")
    api.patch(status="paused")
    assert "is not choosing now" in findings(api)["offer_broken"]["message"]
