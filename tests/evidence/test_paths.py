import pytest

from models_app.core.evidence.cells import Cells
from models_app.models import Period
from tests.evidence.test_personalising import by_device, visitors


def nested(requests):
    return [each | {"attributes": {"user": each["attributes"]}} for each in requests]


def by_users_device(request, offer):
    return by_device({"attributes": request["attributes"]["user"]}, offer)


def test_a_path_is_suggested_learned_shipped_and_erased(api, shop):
    api.create(modelType="auto")
    shop.visit(nested(visitors(1000)), by_users_device)
    insights = shop.fit()
    assert insights.attribute_names == ["user.age", "user.device", "user.email"]
    (segments,) = insights.differences
    assert segments.attribute == "user.device"
    assert {value.label: value.best_offer for value in segments.values} == {"phone": "a", "desk": "b"}

    api.patch(config={"personalizeBy": ["user.device"]})
    shop.fit()
    desk = shop.chances(attributes={"user": {"device": "desk"}})
    assert desk["b"] > 0.9 > shop.chances(attributes={"user": {"device": "phone"}})["b"]
    assert shop.chances(attributes={"user.device": "desk", "user": {"device": "phone"}}) == desk
    assert shop.chances(attributes={"user": "desk"}) == shop.chances()

    api.post("finish")
    served = [api.score(attributes={"user": {"device": each}})["offerId"] for each in ("phone", "desk")]
    assert served == ["a", "b"]

    api.ok("POST", "customers/erase", {"customerIds": [f"c{n}" for n in range(1000)]})
    assert shop.fit().attribute_names == []
    assert not any(
        Cells.from_bytes(data).names for data in Period.objects.values_list("visitors", flat=True) if data
    )


@pytest.mark.parametrize(
    "config",
    [
        {"personalizeBy": ["user.device"]},
        {"personalizeBy": ["user.device"], "objective": {"click": 1}},
        {"control": {"policy": {"modelType": "auto", "personalizeBy": ["user.device"]}, "share": 0.999}},
    ],
)
def test_a_path_that_periods_had_no_room_for_is_learned_from_the_ledger(api, shop, config):
    api.create(modelType="auto")
    requests = nested(visitors(600))
    for request in requests:
        request["attributes"] |= {f"flag{n}": True for n in range(64)}
    decisions = api.post("score/bulk", requests=requests)["decisions"]
    shop.send(
        [
            {"recommendationId": decision["recommendationId"], "outcome": "click"}
            for request, decision in zip(requests, decisions, strict=True)
            if by_users_device(request, decision["offerId"]) > 0.3
        ]
    )
    with shop.later(60):
        assert "user.device" not in shop.fit().attribute_names
        api.patch(config=config)
        shop.fit()
        assert shop.chances(attributes={"user": {"device": "desk"}})["b"] > 0.9
        assert shop.chances(attributes={"user": {"device": "phone"}})["a"] > 0.9
