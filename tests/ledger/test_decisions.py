from urllib.parse import quote


def found(api, query):
    return [row["recommendationId"] for row in api.get(f"decisions?{query}")["data"]]


def test_a_decision_keeps_its_propensity_eligible_offers_and_outcomes(api):
    api.create("abc")
    decision = api.score(customerId=7, offerIds=["c", "a"], attributes={"tier": ["gold", 1]})
    details = {
        "rank": 1, "channelId": "web", "placementId": "hero", "creativeId": "v2", "direction": "inbound",
        "context": {"page": "/"}, "outcomeDetails": {"sku": 4}, "attributes": {"vip": None},
    }  # fmt: skip
    api.respond(decision, "impression")
    api.respond(decision, "convert", conversionValue=9.5, timestamp="2120-01-01T05:30:00+05:30", **details)
    api.patch("arms/a", status="retired")

    (row,) = api.get("decisions")["data"]
    assert (row["offerId"], row["propensity"]) == (decision["offerId"], decision["propensity"])
    assert (row["customerId"], row["attributes"]) == ("7", {"tier": ["gold", 1]})
    assert (row["eligibleOfferIds"], row["counted"], row["reward"]) == (["a", "c"], True, 1)
    impression, convert = row["outcomes"]
    assert (impression["outcome"], convert["conversionValue"]) == ("impression", 9.5)
    assert (convert["timestamp"], convert["details"]) == ("2120-01-01T00:00:00.000000Z", details)


def test_the_ledger_is_filtered_by_customer_offer_and_time(api):
    api.create()
    api.create(key="other")
    api.score("other", customerId="x")
    ids = [
        api.score(customerId=who, offerIds=[offer])["recommendationId"] for who, offer in ("xa", "xb", "ya")
    ]
    middle = api.get("decisions")["data"][1]["decidedAt"]
    assert found(api, "customerId=x") == [ids[1], ids[0]]
    assert found(api, "offerId=a") == [ids[2], ids[0]]
    assert found(api, "offerId=a&customerId=y") == [ids[2]]
    assert found(api, f"from={middle}&to={middle}") == [ids[1]]
    with_offset = middle.replace("Z", "+00:00")
    assert found(api, f"from={quote(with_offset)}") == found(api, f"from={with_offset}") == [ids[2], ids[1]]


def test_pages_give_each_decision_once(api):
    api.create()
    ids = [decision["recommendationId"] for decision in api.score_many(200)]
    first = api.get("decisions?limit=100")
    api.score()
    second = api.get(f"decisions?limit=100&cursor={first['pagination']['cursor']}")
    assert [row["recommendationId"] for row in first["data"] + second["data"]] == ids[::-1]
    assert not second["pagination"]["hasMore"]
