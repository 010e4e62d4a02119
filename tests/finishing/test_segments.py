"""What a model serves after shipping by segment, and what that is expected to lose."""

import pytest

from models_app.finishing import shipping
from tests.finishing.test_finish import ranked, served

#: Most visitors use a phone, where a is a little better. So a is best overall, but not on the average device.
RATES = {"phone": {"a": 0.6, "b": 0.4}, "desk": {"a": 0.02, "b": 0.5}, "tv": {"a": 0.02, "b": 0.5}}


def ship(api, shop, devices, rates=RATES):
    api.create("ab", modelType="auto", minEpsilon=1, personalizeBy=["device", "country"])
    visitors = [{"attributes": {"device": each, "country": country}} for each in devices for country in "xy"]
    for _ in range(2):
        shop.visit(
            visitors * (1000 // len(visitors)), lambda v, offer: rates[v["attributes"]["device"]][offer]
        )
    shop.fit()
    model = api.post("finish")
    assert (model["shippedBySegment"], model["shippedOffer"]) == (True, "a")


def test_a_missing_or_new_value_gets_the_best_single_offer(api, shop):
    ship(api, shop, ["phone"] * 10 + ["desk", "tv"])

    for attributes in ({}, {"device": "watch"}, {"device": 7}, {"device": "watch", "country": "x"}):
        assert served(api, attributes=attributes) == {"a"}, attributes
    assert served(api) == {"a"}
    assert ranked(api, attributes={"device": "watch"}) == ["a", "b"]
    assert served(api, attributes={"device": "desk", "country": "new"}) == {"b"}
    assert served(api, offerIds=["b"]) == {"b"}


def test_many_visitors_without_a_value_are_a_segment_like_any_other(api, shop):
    ship(api, shop, ["phone"] * 5 + [None], RATES | {None: RATES["desk"]})

    assert served(api) == {"b"}
    assert served(api, attributes={"device": "watch"}) == {"a"}


@pytest.mark.parametrize("arms", [12, 200])
def test_the_expected_loss_is_over_many_visitors_whatever_their_lists(api, shop, monkeypatch, arms):
    api.create([f"o{number}" for number in range(arms)], modelType="auto", personalizeBy=["age"])
    for age in range(60):
        api.respond(api.recommend(limit=10, attributes={"age": age})["decisions"][0])
    shop.fit()
    seen, real = [], shipping.segment_offers
    monkeypatch.setattr(shipping, "segment_offers", lambda *given: seen.extend(given[3]) or real(*given))

    assert 0 < api.post("finish")["result"]["expectedLoss"] < 1

    assert sorted(visitor["age"] for visitor in seen) == list(range(60))
