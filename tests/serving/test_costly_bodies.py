"""What one request may hold, and what refusing it costs."""

import gc
import tracemalloc

import pytest

from models_app.accounts.keys import create_key
from models_app.accounts.rate_limit import RateLimit
from models_app.errors import Invalid
from models_app.schemas import base, traffic

FROM_SITE = {"Origin": "https://shop.example.com"}
SCORE = "algorithm-models/m/score"
OFFERS = [f"offer-{n}" for n in range(201)]
UNKNOWN = {f"f{n}": 0 for n in range(1000)}
LONG_OUTCOME = {"modelKey": "m", "recommendationId": "r", "outcome": "click", "context": {"a": "x" * 8000}}


@pytest.fixture
def page(api, client_with, monkeypatch):
    monkeypatch.setattr("models_app.api.browsers._calls", RateLimit())
    api.create(OFFERS)
    origins = [FROM_SITE["Origin"]]
    return client_with(create_key(name="p", role="browser", models=["m"], origins=origins, actor="tests")[1])


def test_a_browser_key_has_tighter_limits_than_a_server(api, page):
    fits, over = {"a": "x" * 2040}, {"a": "x" * 2041}
    for path, field, most, more, said in [
        (SCORE, "attributes", fits, over, "send at most 2 KB"),
        (SCORE, "attributes", {"a": [1e308] * 6}, {"a": [1e308] * 7}, "send at most 2 KB"),
        (SCORE, "offerIds", OFFERS[:200], OFFERS, "send at most 200 offers"),
        ("recommend", "attributes", fits, over, "send at most 2 KB"),
        ("recommend", "context", fits, over, "send at most 2 KB"),
        ("recommend", "offerIds", OFFERS[:200], OFFERS, "send at most 200 offers"),
        ("recommend", "excludeOffers", OFFERS[:200], ["other"] * 201, "send at most 200 offers"),
        ("recommend", "limit", 20, 21, "ask for at most 20 slots"),
    ]:
        page.ok("POST", path, {field: most}, FROM_SITE)
        error = page.error("POST", path, {field: more}, FROM_SITE)
        assert error["message"].startswith(f"{field}: {said} with a browser key")
        api.ok("POST", path, {field: more})


def test_a_page_can_read_why_its_body_was_refused(page):
    error = page.error("POST", SCORE, b" " * 20_000, FROM_SITE)
    assert (error["status"], "16 KB, the limit for a browser key" in error["message"]) == (413, True)
    assert page.last["Access-Control-Allow-Origin"] == FROM_SITE["Origin"]


def test_a_large_beacon_is_refused(browser):
    assert browser.error("POST", "beacon", UNKNOWN)["status"] == 413


def test_an_outcome_with_every_field_at_its_limit_fits(api):
    api.create()
    free = {name: {"a": "é" * 4090} for name in ("context", "outcomeDetails", "attributes")}
    ids = dict.fromkeys(
        ("customerId", "idempotencyKey", "channelId", "placementId", "creativeId"), "😀" * 255
    )
    assert api.respond(api.score(), **free, **ids)["status"] == "recorded"


@pytest.mark.parametrize(
    ("schema", "data", "first"),
    [
        (traffic.Beacon, UNKNOWN | {"recommendationId": "r", "outcome": "click"}, "f0: unknown field."),
        (traffic.ScoreRequest, UNKNOWN | {"dryRun": 1}, "dryRun: send a valid boolean. f0: unknown field."),
        (traffic.BulkScoreRequest, {"requests": [{}, UNKNOWN]}, "requests[1].f0: unknown field."),
    ],
)
def test_only_the_unknown_fields_that_a_refusal_names_are_looked_at(monkeypatch, schema, data, first):
    built, translate = [], base._invalid
    monkeypatch.setattr(
        base, "_invalid", lambda schema, error: built.append(error.error_count()) or translate(schema, error)
    )
    with pytest.raises(Invalid) as refusal:
        schema.parse(data)
    assert refusal.value.message.startswith(first)
    assert built[0] <= 4


@pytest.mark.parametrize("client_with", ["fast_path"], indirect=True)
@pytest.mark.parametrize(
    ("path", "body"),
    [
        (SCORE, {"unknown": "x" * 1_000_000}),
        (SCORE, {"offerIds": [f"{n:0200}" for n in range(5000)]}),
        (SCORE, b"[" + b" " * 1_000_000),
        ("respond/bulk", {"outcomes": [{"modelKey": "m", "unknown": "x" * 1_000_000}]}),
        ("respond/bulk", {"outcomes": [LONG_OUTCOME] * 120}),
        ("respond/bulk", {"outcomes": [LONG_OUTCOME] * 120 + [{"modelKey": "m"}]}),
    ],
    ids=["invalid", "refused in its commit", "not JSON", "invalid item", "rejected items", "both"],
)
def test_a_refused_body_is_freed_without_waiting_for_the_garbage_collector(api, path, body):
    api.create()
    api.send("POST", path, body)
    gc.disable()
    tracemalloc.start()
    try:
        statuses = {api.send("POST", path, body)[0] for _ in range(5)}
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert statuses <= {400, 404, 422}
    assert kept < 4_000_000  # the last one's may still be at hand
