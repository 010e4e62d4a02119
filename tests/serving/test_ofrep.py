"""OpenFeature's protocol, by version 0.3.0 of its OpenAPI file. tests/openfeature has its own providers."""

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from models_app.accounts.keys import create_key
from tests.support import Api, pass_time

FLAG = "/ofrep/v1/evaluate/flags/m"


@pytest.mark.parametrize("payload", [None, False, 0, "", 1.5, {"title": "Hello"}])
def test_an_evaluation_is_a_decision(api, payload):
    api.create({"a": {"payload": payload}}, modelType="auto", personalizeBy=["plan", "targeting_key"])
    reply = api.ok(
        "POST", FLAG, {"context": {"targetingKey": "c-1", "plan": "gold", "targeting_key": 2}, "later": 1}
    )
    metadata = reply.pop("metadata")
    assert reply == {
        "key": "m",
        "value": "a" if payload is None else payload,
        "variant": "a",
        "reason": "SPLIT",
    }
    assert all(isinstance(value, str | float | bool) for value in metadata.values())
    assert api.respond(metadata)["status"] == "recorded"
    (decision,) = api.get("decisions")["data"]
    assert (decision["customerId"], decision["attributes"]) == ("c-1", {"plan": "gold", "targeting_key": 2})


@pytest.mark.parametrize("body", [None, {}, {"context": {}}, {"context": {"targetingKey": ""}}])
def test_without_a_targeting_key_the_visitor_is_anonymous(api, body):
    api.create()
    api.ok("POST", FLAG, body)
    assert api.get("decisions")["data"][0]["customerId"] is None


@pytest.mark.parametrize(
    ("key", "body", "status", "code", "details"),
    [
        ("nope", {}, 404, "FLAG_NOT_FOUND", "nope"),
        ("m", b"{", 400, "PARSE_ERROR", "not valid JSON"),
        ("m", {"context": []}, 400, "INVALID_CONTEXT", "context:"),
        ("m", {"context": {"targetingKey": 5}}, 400, "INVALID_CONTEXT", "context.targetingKey:"),
        ("m", {"context": {"long": "x" * 9000}}, 400, "INVALID_CONTEXT", "context: send at most 8 KB"),
        ("empty", {}, 400, "GENERAL", "no active arm"),
    ],
)
def test_errors_have_the_protocols_shape(api, key, body, status, code, details):
    api.create(modelType="auto", personalizeBy=["long"])
    api.create([], key="empty")
    got, reply = api.send("POST", f"/ofrep/v1/evaluate/flags/{key}", body)
    assert details in reply.pop("errorDetails")
    assert (got, reply) == (status, {"key": key, "errorCode": code})
    assert api.get("decisions")["data"] == []


def test_it_needs_a_key_that_may_score(api, client_with):
    api.create()
    viewer = client_with(create_key(name="v", role="viewer", actor="tests")[1])
    assert [each.send("POST", FLAG)[0] for each in (Api(), client_with("krn_no"), viewer)] == [401, 401, 403]


def test_an_outage_is_a_500_with_its_cause(api, monkeypatch):
    def fail(calls):
        raise OperationalError("gone")

    monkeypatch.setattr("models_app.api.serving.score_many", fail)
    status, reply = api.send("POST", FLAG)
    assert (status, reply["errorCode"]) == (500, "GENERAL")
    assert "database is down" in reply["errorDetails"]


def test_evaluating_every_flag_at_once_is_refused_with_the_reason(api):
    status, reply = api.send("POST", "/ofrep/v1/evaluate/flags", {"context": {"targetingKey": "c"}})
    assert (status, reply["errorCode"]) == (400, "GENERAL")
    assert "server provider" in reply["errorDetails"]


def test_one_user_keeps_one_decision_for_half_an_hour(api):
    def read(user="c-1"):
        return api.ok("POST", FLAG, {"context": {"targetingKey": user}})["metadata"]["recommendationId"]

    api.create(epsilon=1)
    first = read()
    pass_time(1790)
    assert {read() for _ in range(11)} == {first}
    assert read("c-2") != first
    pass_time(20)
    assert read() not in (first, api.score(customerId="c-1")["recommendationId"])


@pytest.mark.parametrize(
    ("used", "stored"),
    [
        ([], None),
        (["plan"], {"plan": "gold"}),
        (["user.team.size", "email.x"], {"user": {"team": {"size": 3}}}),
    ],
)
def test_only_the_attributes_that_the_model_uses_are_stored(api, used, stored):
    api.create(modelType="auto", personalizeBy=used)
    unused = {"groups": ["g" * 40] * 250, "odd": "\0", **{f"trait{at}": at for at in range(250)}}
    user = {"name": "Kim", "team": {"size": 3, **unused}}
    api.ok("POST", FLAG, {"context": {"email": "kim@example.com", "plan": "gold", "user": user, **unused}})
    assert api.get("decisions")["data"][0]["attributes"] == stored


@pytest.mark.parametrize(("other", "kind"), [(9.99, float), (10, int)])
def test_a_whole_number_is_a_float_beside_a_fraction(api, other, kind):
    api.create({"a": {"payload": 12}, "b": {"payload": other}}, epsilon=1)
    values = [api.ok("POST", FLAG)["value"] for _ in range(10)]
    assert (set(values), set(map(type, values))) == ({12, other}, {kind})


def test_retiring_the_fraction_leaves_the_flag_a_float(api):
    api.create({"a": {"payload": 12}, "b": {"payload": 9.99}})
    api.patch("arms/b", status="retired")
    assert repr(api.ok("POST", FLAG)["value"]) == "12.0"
    with CaptureQueriesContext(connection) as queries:
        for _ in range(5):
            api.ok("POST", FLAG)
    assert sum("models_app_payload" in str(each["sql"]) for each in queries) <= 1  # the minute may end


@pytest.mark.parametrize("sticky_seconds", [0, 60])
def test_a_score_does_not_change_a_flags_variant(api, sticky_seconds):
    api.create(epsilon=1, stickySeconds=sticky_seconds)
    first = api.ok("POST", FLAG, {"context": {"targetingKey": "c-1"}})
    pass_time(120)
    api.score(customerId="c-1")
    assert api.ok("POST", FLAG, {"context": {"targetingKey": "c-1"}}) == first


@pytest.mark.parametrize(("sticky_seconds", "decisions"), [(0, 2), (3600, 1)])
def test_only_on_a_sticky_model_a_flag_takes_a_scores_decision(api, sticky_seconds, decisions):
    api.create(stickySeconds=sticky_seconds)
    api.score(customerId="c-1")
    api.ok("POST", FLAG, {"context": {"targetingKey": "c-1"}})
    assert len(api.get("decisions")["data"]) == decisions
