"""An offer is eligible only where every attribute of its audience matches."""

import pytest

from tests.limits.test_views import create, offers

AUDIENCE = {"user.country": ["de", "AT"], "basket": {"min": 50}, "tier": 1}
MATCH = {"user": {"country": "at"}, "basket": 50, "tier": "1"}


@pytest.mark.parametrize(
    ("change", "offer"),
    [
        ({}, "a"),
        ({"basket": "80.5", "tier": 1.0}, "a"),
        ({"user": {"country": ["fr", "DE "]}}, "a"),
        ({"basket": 49.99}, "b"),
        ({"basket": "much"}, "b"),
        ({"basket": None}, "b"),
        ({"tier": True}, "b"),
        ({"user": "de"}, "b"),
    ],
)
def test_who_matches(api, change, offer):
    create(api)
    api.patch("arms/a", audience=AUDIENCE)
    assert offers(api, attributes=MATCH | change) == offer
    reply = api.score(attributes=MATCH | change, dryRun=True)
    assert reply["excluded"] == ({} if offer == "a" else {"a": "audience"})


def test_a_flag_goes_by_its_context_and_keeps_only_what_the_audience_names(api):
    create(api)
    api.patch("arms/a", audience={"country": ["de"]})
    for country, offer in (("de", "a"), ("fr", "b")):
        context = {"targetingKey": country, "country": country, "email": "x@y.example"}
        assert api.ok("POST", "/ofrep/v1/evaluate/flags/m", {"context": context})["variant"] == offer
    assert [each["attributes"] for each in api.get("decisions")["data"]] == [
        {"country": "fr"},
        {"country": "de"},
    ]


@pytest.mark.parametrize("condition", [[], {"min": 5, "max": 4}])
def test_an_audience_that_nobody_can_match_is_refused(api, condition):
    create(api)
    error = api.error("PATCH", "algorithm-models/m/arms/a", {"audience": {"basket": condition}})
    assert "nobody can match 'basket'" in error["message"]
