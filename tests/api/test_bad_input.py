"""Bad input gets a 4xx that names its cause, and changes nothing."""

import copy
import json
import math

import pytest
from django.db import OperationalError, transaction

from models_app.models import Decision
from tests.refreshing import run_worker

MODELS, M = "algorithm-models", "algorithm-models/m"
SCORE = f"{M}/score"
CLICK = {"customerId": "x", "offerId": "a", "modelKey": "m", "idempotencyKey": "k", "outcome": "click"}


def nested(depth):
    return {"in": nested(depth - 1)} if depth > 1 else {}


def arms(**states):
    return {"modelState": {"arms": states}}


REFUSED = [
    *[("respond", {**CLICK, "reward": bad}, "reward") for bad in (math.nan, math.inf, -1, 1.5, "1", True)],
    ("respond", {**CLICK, "conversionValue": 1.1e12}, "conversionValue"),
    ("respond", {**CLICK, "rank": 51}, "rank"),
    ("respond", {**CLICK, "timestamp": "2030-01-01T00:00:00"}, "timestamp"),
    ("respond", {**CLICK, "interactionType": "dismiss"}, "interactionType"),
    ("respond", {**CLICK, "customerID": "x"}, "Did you mean customerId"),
    ("respond", {**CLICK, "context": {"k\0": 1}}, "NUL"),
    ("respond/bulk", {"outcomes": [CLICK] * 1001}, "outcomes"),
    (SCORE, b'{"customerId": ', "JSON"),
    (SCORE, b'{"customerId": "\xff"}', "JSON"),
    (SCORE, b'{"customerId": "\\ud800"}', "JSON"),
    (SCORE, b"[" * 100_000, "nest"),
    (SCORE, [], "object"),
    (SCORE, {"attributes": nested(21)}, "20"),
    (SCORE, {"attributes": {"text": "é" * 4100}}, "8 KB"),
    (SCORE, {"attributes": {"n": math.nan}}, "attributes"),
    *[(SCORE, {"customerId": bad}, "customerId") for bad in ("x" * 256, "", "a\0b", 1.5, True)],
    (SCORE, {"dryRun": "false"}, "dryRun"),
    (f"{SCORE}?dryRun=true", {}, "query"),
    (f"{SCORE}/bulk", {"requests": [{}] * 1001}, "requests"),
    (MODELS, arms(a={"pulls": 8, "totalReward": 10}), "'a'"),
    (MODELS, arms(a={"totalReward": 1}), "'a'"),
    *[(MODELS, arms(a={"pulls": bad}), "pulls") for bad in (-1, 0.5, 10**15 + 1)],
    (MODELS, arms(**{str(n): {"pulls": 10**15} for n in range(1001)}), "1e18"),
    (MODELS, arms(a={"alpha": 5e-324}), "alpha"),
    (MODELS, arms(a={"prior": {"alpha": 1, "beta": 5e-324}}), "prior.beta"),
    (MODELS, arms(a={"puls": 1}), "Did you mean pulls"),
    (MODELS, arms(**{str(n): {} for n in range(10_001)}), "arms"),
    (MODELS, {"modelType": "ucb"}, "epsilon_greedy"),
    (MODELS, {"key": "a/b"}, "key"),
    (MODELS, {"config": {"epsilon": 1.1}}, "config.epsilon"),
    (MODELS, {"config": {"epsilonn": 0.1}}, "Did you mean epsilon"),
    (MODELS, {"config": {"fallbackOffer": "z"}}, "fallbackOffer"),
    (MODELS, {"config": {"beaconOutcomes": ["z"]}}, "beaconOutcomes"),
    (MODELS, {"config": {"outcomeRewards": {"buy": 5}}}, "outcomeRewards"),
    (MODELS, {"config": {"outcomeRewards": {"İ" * 255: 1}}}, "outcomeRewards"),
]


def test_each_refusal_names_its_cause_and_changes_nothing(api, subtests):
    api.create()
    before = api.ok("GET", MODELS)
    for path, body, cause in REFUSED:
        with subtests.test(f"{path} {str(body)[:80]}"), transaction.atomic():
            error = api.error("POST", path, body)
            assert (error["status"], cause in error["message"]) == (400, True), error
            assert (api.ok("GET", MODELS), Decision.objects.count()) == (before, 0)


def test_input_at_the_limits_is_taken(api):
    longest = "😀" * 255
    api.create([longest], key="k" * 255, rewardType="continuous")
    decision = api.score("k" * 255, customerId=longest, idempotencyKey=longest, attributes=nested(20))
    api.respond(decision, reward=-1e12, idempotencyKey=longest, context={"text": "x" * 8100})
    assert api.counts("k" * 255) == {longest: (1, -1e12)}


@pytest.mark.parametrize("path", [MODELS, SCORE, "respond", "respond/bulk", "beacon"])
def test_a_body_over_2_mb_is_a_413(api, path):
    api.create()
    assert api.error("POST", path, b"{}" + b" " * 2**21)["status"] == 413


@pytest.mark.parametrize(
    "path", [MODELS, *(f"{M}/{name}" for name in ("decisions", "snapshots", "retractions"))]
)
def test_a_bad_query_is_a_400(api, path):
    api.create()
    for query in ("limit=0", "limit=101", "limit=x", "limit=1&limit=2", "cursor=abc", "cursor=%00", "page=2"):
        assert api.error("GET", f"{path}?{query}")["status"] == 400, query
    assert api.send("GET", f"{path}?cursor={'9' * 32}")[0] == 200


def test_wrong_paths_and_methods_get_the_error_shape_and_slashes_never_redirect(api):
    api.create()
    for path in ("nothing", f"{M}/nothing", f"{MODELS}/%00", f"{MODELS}/{'x' * 300}"):
        assert api.error("GET", path)["status"] == 404
    assert api.error("GET", SCORE)["status"] == api.error("DELETE", MODELS)["status"] == 405
    assert api.ok("GET", M) == api.ok("GET", f"{M}/")
    assert api.send("POST", f"{SCORE}/")[0] == 200


@pytest.mark.parametrize(("fault", "status"), [(OperationalError, 503), (RuntimeError, 500)])
def test_a_fault_half_way_is_an_error_that_keeps_nothing(api, monkeypatch, fault, status):
    def fail(*_):
        raise fault("a private detail")

    api.create("a")
    monkeypatch.setattr("models_app.repairs.recording.audit", fail)
    api.respond(api.score())
    error = api.error("POST", f"{M}/reset-learning")
    assert (error["status"], "Retry-After" in api.last) == (status, status == 503)
    assert "private" not in error["message"]
    assert api.counts() == {"a": (1, 1)}


def test_markup_and_sql_stay_text(api):
    text = "<script>alert('\\')</script>\"; -- %s $text {0}"
    api.create([text], outcomeRewards={text: 1})
    api.score(customerId=text, idempotencyKey=text)
    api.respond(outcome=text, customerId=text, offerId=text, idempotencyKey=text)
    assert api.counts() == {text: (1, 1)}
    assert api.last["Content-Type"] == "application/json"


@pytest.mark.parametrize("kind", ["epsilon_greedy", "thompson_bandit", "auto"])
@pytest.mark.parametrize("rewards", ["binary", "continuous"])
def test_the_smallest_and_largest_numbers_break_nothing(api, kind, rewards):
    state = {
        "a": {"prior": {"alpha": 1e-9, "beta": 1e-9}},
        "b": {"prior": {"alpha": 1e15, "beta": 1e-9}},
        "c": {"pulls": 10**15, "totalReward": 1e15 if rewards == "binary" else -1e27},
    }
    api.create(state, modelType=kind, rewardType=rewards, epsilon=5e-324, minEpsilon=5e-324)
    for reward in (5e-324, 1e-200, 1):
        chances = [row["probability"] for row in api.score()["explanations"]]
        assert sum(chances) == pytest.approx(1)
        api.respond(api.score(offerIds=["a"]), reward=reward)
    api.post("retractions", offerIds=["b"])
    run_worker()
    api.get("health"), api.get("timeseries"), api.get("decisions")


PRIOR = {"alpha": 1, "beta": 2}
VALID = {
    ("POST", MODELS): {"key": "new", "modelType": "auto", "modelState": {"totalPulls": 5, "epsilon": 0.5}},
    ("PATCH", M): {
        "name": "N",
        "config": {"decayRate": 1, "initialValue": 1, "stickySeconds": 1, "outcomeRewards": {"buy": 1}},
        **arms(c={"pulls": 2, "totalReward": 1, "totalSquaredReward": 1, "prior": PRIOR}, d=PRIOR),
    },
    ("POST", SCORE): {"customerId": "x", "offerIds": ["a"], "attributes": {"k": 1}, "limit": 1},
    ("POST", "respond"): {**CLICK, "reward": 1, "timestamp": "2030-01-01T00:00:00Z", "context": {"k": 1}},
    ("POST", f"{M}/restore"): {"snapshotId": "1"},
    ("POST", f"{M}/retractions"): {"from": "2020-01-01T00:00:00Z", "customerIds": ["x"]},
}
ODD = [None, True, -1, 10**400, 5e-324, "", "\0", "9999-12-31T23:59:59-23:59", [[]], {"": None}]


def mutations(value):
    """Copies of a JSON value, each with one part replaced by something odd."""
    yield from ODD
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for changed in mutations(value[key]):
            mutant = copy.copy(value)
            mutant[key] = changed
            yield mutant


@pytest.mark.parametrize(("method", "path"), VALID)
def test_no_odd_value_in_any_field_gives_a_500(api, method, path):
    api.create(rewardType="continuous")
    for body in mutations(VALID[method, path]):
        with transaction.atomic():
            status, _ = api.send(method, path, body)
            assert status < 500, json.dumps(body)
            if status < 300:
                api.score(), api.get("decisions")
            transaction.set_rollback(True)
