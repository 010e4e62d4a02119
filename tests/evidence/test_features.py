"""What features teach, through the service, with only clicks reported."""

import pytest

from models_app.lab.plans import plan_advice
from models_app.models import AlgorithmModel
from tests.support import pass_time

RATES = {"sport": 0.3, "food": 0.05}


def articles(count, first=0, **state):
    return {
        f"{topic}{n}": {"features": {"topic": topic}, **state}
        for n in range(first, first + count)
        for topic in RATES
    }


def read(shop, rates=lambda request, offer: RATES[offer.rstrip("0123456789")], requests=({},) * 1000):
    shop.visit(list(requests), rates, zeros=False)
    pass_time(30)
    shop.fit()


def replace_all(api):
    api.patch(modelState={"arms": articles(1, 99)})
    api.post("retire-arms", keep=["sport99", "food99"])


@pytest.mark.parametrize("with_worker", [True, False])
@pytest.mark.parametrize("objective", [None, {"click": 1}], ids=["reward", "objective"])
def test_a_new_offer_starts_where_its_like_stand(api, shop, with_worker, objective):
    api.create(
        articles(5),
        modelType="auto",
        minEpsilon=0.5,
        objective=objective,
        metrics={"click": {"kind": "rate"}},
    )
    read(shop)
    api.patch(config={"minEpsilon": 0})
    replace_all(api)
    if with_worker:
        shop.fit()
    assert shop.chances()["sport99"] > 0.95


def test_long_retired_offers_still_teach_until_learning_is_reset(api, shop, monkeypatch):
    monkeypatch.setattr("models_app.catalog.older_arms._NEWEST_RETIRED", 0)
    api.create(articles(5), modelType="auto", minEpsilon=0.5)
    read(shop)
    replace_all(api)
    monkeypatch.setattr("models_app.catalog.older_arms._NEWEST_RETIRED", 1)
    sport, food = shop.fit().estimates[-2:]
    assert sport / food == pytest.approx(6, rel=0.3)
    api.post("reset-learning")
    assert shop.chances()["sport99"] == pytest.approx(0.5)
    shop.fit()
    assert shop.chances()["sport99"] == pytest.approx(0.5)


def test_imported_totals_teach_features_and_the_advisor_uses_them(api, shop):
    old = {
        offer: state | {"pulls": 1000, "totalReward": 1000 * RATES[offer[:-1]]}
        for offer, state in articles(4).items()
    }
    api.create(old | articles(1, 99), modelType="auto")
    assert shop.fit().estimates[-2:] == pytest.approx([0.3, 0.05], rel=0.15)
    advice = plan_advice(AlgorithmModel.objects.get(), decisions=60, delay=20).run()
    assert advice.even_reward / 60 == pytest.approx(0.175, abs=0.01)
    assert (advice.recommended.model_type, advice.recommended.reward / 60) == (
        "auto",
        pytest.approx(0.3, abs=0.02),
    )


def test_readers_get_their_topic_also_when_the_model_has_shipped(api, shop):
    api.create(articles(4), modelType="auto", personalizeBy=["likes"], minEpsilon=0.5)
    readers = [{"attributes": {"likes": topic}} for topic in RATES] * 500
    read(
        shop,
        lambda request, offer: 0.3 if offer.startswith(request["attributes"]["likes"]) else 0.05,
        readers,
    )
    api.patch(config={"minEpsilon": 0}, modelState={"arms": articles(1, 99)})
    for topic in RATES:
        chances = shop.chances(attributes={"likes": topic}, offerIds=["sport99", "food99"])
        assert chances[f"{topic}99"] > 0.95
    api.post("finish")
    for topic in RATES:
        assert api.score(attributes={"likes": topic, "new": 1})["offerId"].startswith(topic)


def test_a_pair_of_attributes_is_a_segment_and_no_single_offer_wins(api, shop):
    api.create(["same", "other"], modelType="auto", personalizeBy=["a", "b"], minEpsilon=0.5)
    visitors = [{"attributes": {"a": a, "b": b}} for a in "xy" for b in "xy"] * 250

    def rate(request, offer):
        return 0.4 if (len(set(request["attributes"].values())) == 1) == (offer == "same") else 0.05

    read(shop, rate, visitors)
    assert shop.chances(attributes={"a": "x", "b": "y"})["other"] > 0.74
    health = api.get("health")
    best = {each["value"]: each["bestOffer"] for each in health["segments"][0]["values"]}
    assert best == {"x and x": "same", "x and y": "other", "y and x": "other", "y and y": "same"}
    assert "depends on a × b" in health["verdictNote"]
    assert not [each for each in health["findings"] if each["code"] == "segments_differ"]


def test_the_opening_totals_of_long_retired_offers_teach_too(api, shop, monkeypatch):
    monkeypatch.setattr("models_app.catalog.older_arms._NEWEST_RETIRED", 1)
    old = {
        offer: each | {"pulls": 1000, "totalReward": 1000 * RATES[offer[:-1]]}
        for offer, each in articles(4).items()
    }
    api.create(old, modelType="auto")
    replace_all(api)
    sport, food = shop.fit().estimates[-2:]
    assert sport / food == pytest.approx(6, rel=0.1)


def test_long_retired_offers_teach_a_measure(api, shop, monkeypatch):
    monkeypatch.setattr("models_app.catalog.older_arms._NEWEST_RETIRED", 1)
    api.create(
        articles(4), modelType="auto", metrics={"quality": {"kind": "measure"}}, objective={"quality": 1}
    )
    shop.send(
        [
            {
                "recommendationId": each["recommendationId"],
                "measures": {"quality": RATES[each["offerId"][:-1]] + n % 3 / 100},
            }
            for n, each in enumerate(api.score_many(200))
        ]
    )
    replace_all(api)
    assert shop.fit().estimates[-2:] == pytest.approx([0.31, 0.06], abs=0.03)
