import numpy as np
import pytest

from models_app.core.evidence import storage
from models_app.core.evidence.attributes import encode
from models_app.core.evidence.cells import Cells
from models_app.models import Diagnosis, Fit, Period


def visitors(count, first=0):
    return [
        {
            "customerId": f"c{n}",
            "attributes": {
                "device": ("phone", "desk")[n % 2],
                "age": 20 + n * 7 % 53,
                "email": f"{n}@x.example",
            },
        }
        for n in range(first, first + count)
    ]


def by_device(request, offer):
    return {"phone": {"a": 0.45, "b": 0.1}, "desk": {"a": 0.15, "b": 0.35}}[request["attributes"]["device"]][
        offer
    ]


def test_segments_are_found_and_the_ledger_teaches_them_at_once(api, shop):
    api.create(modelType="auto")
    shop.visit(visitors(1000), by_device)
    insights = shop.fit()
    (segments,) = insights.segments
    assert (segments.attribute, segments.personalized, segments.clear) == ("device", False, True)
    assert 0.1 < segments.gain < 0.5
    assert {value.label: (value.share, value.best_offer) for value in segments.values} == {
        "phone": (0.5, "a"),
        "desk": (0.5, "b"),
    }
    assert insights.attribute_names == ["age", "device", "email"]
    assert shop.chances(attributes={"device": "desk"}) == shop.chances(attributes={"device": "phone"})

    api.patch(config={"personalizeBy": ["device", "email"]})
    shop.fit()
    assert shop.chances(attributes={"device": "desk"})["b"] > 0.9
    assert shop.chances(attributes={"device": "phone"})["a"] > 0.9
    api.patch(config={"personalizeBy": []})
    assert shop.chances(attributes={"device": "desk"}) == shop.chances(attributes={"device": "phone"})


def test_numbers_become_ranges(api, shop):
    api.create(modelType="auto", personalizeBy=["age"])
    shop.visit(
        visitors(1000),
        lambda request, offer: 0.1 + 0.4 * ((request["attributes"]["age"] > 45) == (offer == "b")),
    )
    (segments,) = shop.fit().segments
    assert [value.best_offer for value in segments.values][::2] == ["a", "b"]
    assert segments.values[0].label.startswith("under ")
    assert shop.chances(attributes={"age": 3})["a"] > 0.9
    assert shop.chances(attributes={"age": 1e9})["b"] > 0.9


@pytest.mark.parametrize(
    ("spellings", "labels"),
    [
        ((int,), ["under 1", "1 to under 2", "2 or more"]),
        ((str,), ["0", "1", "2"]),
        ((str, str, str, int, float), ["0", "1", "2"]),
        ((str, int, float, "{}.0".format), ["under 1", "1 to under 2", "2 or more"]),
    ],
)
def test_a_number_and_its_text_are_one_value(api, shop, spellings, labels):
    api.create(modelType="auto", personalizeBy=["store"])
    requests = [{"attributes": {"store": spellings[n % len(spellings)](n % 3)}} for n in range(600)]
    shop.visit(
        requests,
        lambda sent, offer: 0.1 + 0.5 * ((float(sent["attributes"]["store"]) == 1) == (offer == "b")),
    )
    (segments,) = shop.fit().segments
    assert [(value.label, value.best_offer) for value in segments.values] == list(
        zip(labels, "aba", strict=True)
    )
    first, *others = (shop.chances(attributes={"store": one}) for one in (1, "1", 1.0, " 1 ", "1.0"))
    assert first["b"] > 0.9
    assert others == [first] * 4
    assert shop.chances(attributes={"store": "01"}) != first


def test_letter_case_does_not_divide_a_category(api, shop):
    api.create(modelType="auto", personalizeBy=["member"])
    spellings = [True, "Straße", "True", "STRASSE ", " TRUE", "strasse"]
    shop.visit([{"attributes": {"member": each}} for each in spellings * 50], lambda *_: 0.3)
    (segments,) = shop.fit().segments
    assert {value.label: value.share for value in segments.values} == {"TRUE": 0.5, "strasse": 0.5}


def test_a_propensity_is_how_often_that_visitor_gets_that_arm(api, shop):
    api.create("abc", modelType="auto", personalizeBy=["device"], minEpsilon=0.2)
    shop.visit(visitors(300), lambda request, offer: 0.25 if offer == "c" else by_device(request, offer))
    shop.fit()
    requests = [
        request | ({"offerIds": ["b", "c"]} if n % 4 < 2 else {}) for n, request in enumerate(visitors(1000))
    ]
    for _ in range(2):
        # Asked first, because the decisions count as failures from the moment they are served.
        expected = [shop.chances(**request) for request in requests[:4]]
        decisions = api.post("score/bulk", requests=requests)["decisions"]
        for kind, chances in enumerate(expected):
            served = decisions[kind::4]
            assert all(each["propensity"] == pytest.approx(chances[each["offerId"]]) for each in served)
            for offer, chance in chances.items():
                share = np.mean([each["offerId"] == offer for each in served])
                assert abs(share - chance) < 3.5 * np.sqrt(chance * (1 - chance) / len(served))


def test_odd_attributes_break_neither_a_fit_nor_a_score(api, shop):
    api.create(modelType="auto", personalizeBy=["x", "never"])
    odd = [1, 2.5, -1e308, 10**40, 1e-320, "1", "", "é" * 500, True, None, [1], {"y": {}}, 0]
    requests = [{"attributes": {"x": value, f"only{n}": n}} for n, value in enumerate(odd * 30)] + [{}]
    for _ in range(2):
        decisions = shop.visit(requests, lambda *_: 0.3)
        shop.fit()
        assert Diagnosis.objects.get().errors == {}
    assert all(0 < decision["propensity"] <= 1 for decision in decisions)


def test_an_id_is_not_learned_where_no_customer_is_named(api, shop):
    api.create(modelType="auto", personalizeBy=["email", "number", "referrer"])
    once = [
        {"email": f"{n}@x.example", "number": 70_001 + n, "referrer": f"site {n}" if n % 4 else "search"}
        for n in range(600)
    ]
    regular = [{"email": "ada@x.example"}] * 30
    shop.visit([{"attributes": each} for each in once + regular], lambda *_: 0.3)
    assert {each.attribute: [value.label for value in each.values] for each in shop.fit().segments} == {
        "email": ["(rare values)"],
        "number": ["under 70,200", "70,200 to under 70,400", "70,400 or more", "(missing)"],
        "referrer": ["search", "(missing)", "(rare values)"],
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_model_without_arms_has_no_segments(api, shop):
    api.create({}, modelType="auto", personalizeBy=["device"])
    assert shop.fit().segments == []


def test_nothing_that_is_learned_is_one_customers_and_erasure_reaches_the_periods(api, shop):
    api.create(modelType="auto", personalizeBy=["device", "email", "income"])
    own = {"device": "desk", "email": "ada@x.example", "income": 73_219.5, "ada's own": 1}
    regulars = [{**each, "customerId": f"regular-{at % 9}"} for at, each in enumerate(visitors(800))]
    shop.visit(regulars + [{"customerId": "ada", "attributes": own}] * 150, by_device)

    def traces():
        periods = [
            Cells.from_bytes(data) for data in Period.objects.values_list("visitors", flat=True) if data
        ]
        codes = [encode(own["email"]), own["income"]]
        return sum(np.isin(cells.table, codes).sum() + ("ada's own" in cells.names) for cells in periods)

    insights = shop.fit()
    factors = storage.from_bytes(Fit.objects.get().evidence)["reward"].effects.factors
    assert [(len(each.categories), len(each.edges)) for each in factors] == [(2, 0), (0, 0), (0, 0)]
    assert "ada" not in repr([insights.segments, insights.attribute_names])
    assert traces()
    api.ok("POST", "customers/erase", {"customerIds": ["ada"]})
    shop.fit()
    assert not traces()
