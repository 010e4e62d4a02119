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
    assert (client.score_bulk("other", [{}], fallback="a")[0].payload, service.requests) == (None, 4)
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


def test_many_offers_push_out_the_oldest_but_not_the_fallback(service, monkeypatch):
    monkeypatch.setattr(fallbacks, "_REMEMBERED_BYTES", 1500)
    client = Client(service.url, "k", score_timeout=30)
    for offer in "abcdef":
        client.score("m", offer_ids=[offer], fallback="a")
    service.error = (409, "no_eligible_offer")
    assert [each.offer_id for each in client.recommend("m", fallback="abcdef").decisions if each.payload] == [
        *"aef"
    ]
