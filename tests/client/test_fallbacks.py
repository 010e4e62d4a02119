import time

import pytest

from kaireon.client import ApiError, Client, Unavailable, fallbacks


def test_after_three_failures_only_a_probe_reaches_the_service(service, monkeypatch):
    client = Client(service.url, "k", retries=0, score_timeout=30, probe_seconds=600)
    client.score("m").payload["title"] = "changed by the caller"
    service.error = (500, "internal_error")
    served = [client.score("m", fallback="a") for _ in range(5)]
    assert [each.fallback_reason for each in served] == ["internal_error"] * 3 + ["circuit_open"] * 2
    assert (served[4].label, served[4].payload, served[4].recommendation_id) == ("A", {"title": "a"}, None)
    slots = client.recommend("m", fallback=["b", "a"]).decisions
    assert [(each.rank, each.payload) for each in slots] == [(1, None), (2, {"title": "a"})]
    assert (client.score_bulk("other", [{}], fallback="a")[0].payload, service.requests) == (None, 5)
    with pytest.raises(Unavailable, match="internal_error"):
        client.score("m")

    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 601)
    assert [client.score("m", fallback="a").fallback_reason for _ in "12"] == [
        "internal_error",
        "circuit_open",
    ]
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 1202)
    service.error = None
    assert [client.score("m", fallback="a").fallback for _ in "12"] == [False, False]


def test_having_no_offer_gives_the_fallback_and_a_mistake_raises(service):
    client = Client(service.url, "k", score_timeout=30)
    for code in ("no_eligible_offer", "model_archived", "model_draft") * 2:
        service.error = (409, code)
        assert client.score("m", fallback="a").fallback_reason == code
    with pytest.raises(ApiError, match="model_draft"):
        client.score("m")
    for service.error in ((401, "invalid_key"), (404, "unknown_model"), (409, "conflict")):
        with pytest.raises(ApiError, match=service.error[1]):
            client.score("m", fallback="a")


def test_a_bulk_call_opens_no_breaker_and_raises_for_one_visitor(service):
    client = Client(service.url, "k", retries=0, score_timeout=30)
    for service.error in [(409, "model_draft")] + [(500, "internal_error")] * 3:
        assert client.score_bulk("m", [{}], fallback="a")[0].fallback_reason == service.error[1]
    service.error = (409, "no_eligible_offer")
    assert client.score("m", fallback="a").fallback_reason == "no_eligible_offer"
    with pytest.raises(ApiError, match="no_eligible_offer"):
        client.score_bulk("m", [{}, {}], fallback="a")


def test_mistakes_and_timeouts_are_named(service):
    for key in (None, "", " ", "krn_…"):
        with pytest.raises(ValueError, match="key must"):
            Client(service.url, key)
    with pytest.raises(TypeError, match="list of offers"):
        Client(service.url, "k").recommend("m", fallback="plain")
    service.error = (404, "not_found")
    with pytest.raises(ApiError, match="/api/v1 twice"):
        Client(f"{service.url}/api/v1/", "k", score_timeout=30).score("m")
    service.awake.clear()
    with pytest.raises(Unavailable, match=r": 127.0.0.1:\d+ did not answer in time.$"):
        Client(service.url, "k", score_timeout=0.2).score("m")


def test_many_offers_push_out_the_oldest_but_not_the_fallback(service, monkeypatch):
    monkeypatch.setattr(fallbacks, "_REMEMBERED_BYTES", 1500)
    client = Client(service.url, "k", score_timeout=30)
    for offer in "abcdef":
        client.score("m", offer_ids=[offer], fallback="a")
    service.error = (409, "no_eligible_offer")
    assert [
        each.offer_id for each in client.recommend("m", fallback=[*"abcdef"]).decisions if each.payload
    ] == [*"aef"]
