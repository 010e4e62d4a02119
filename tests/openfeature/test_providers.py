"""OpenFeature's published server providers, against a real `kaireon serve`."""

import json
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.ready import ready_install
from tests.servers import Http
from tests.support import missing

pytestmark = [pytest.mark.processes, pytest.mark.always_sqlite]
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ready_install(tmp_path_factory.mktemp("openfeature"), "") as install:
        key = install.key()
        api = Http(install.serve("--no-worker").url, key)
        for flag, payload in {"banner": {"title": "Hello"}, "plain": None, "switch": False}.items():
            api.create({"a": {"payload": payload}}, key=flag, modelType="auto", personalizeBy=["plan"])
        api.create({"a": {"payload": 12}, "b": {"payload": 9.99}}, key="price", epsilon=0, minEpsilon=0)
        api.patch(model="price", status="paused", config={"fallbackOffer": "a"})
        api.create([], key="empty")
        cap = {"of": "views", "max": 1, "perCustomer": True}
        api.create({"a": {"limits": [cap], "audience": {"plan": "gold"}}}, key="capped")
        yield api


def in_python(url, cases):
    if not find_spec("openfeature"):
        missing("OpenFeature's provider is not installed: pip install openfeature-provider-ofrep")
    from openfeature import api
    from openfeature.contrib.provider.ofrep import OFREPProvider
    from openfeature.evaluation_context import EvaluationContext

    for case in cases:
        api.set_provider(OFREPProvider(url, headers_factory=lambda key=case["key"]: {"X-API-Key": key}))
        attributes = dict(case["context"])
        context = EvaluationContext(attributes.pop("targetingKey", None), attributes)
        evaluate = getattr(api.get_client(), f"get_{case['kind'].lower()}_details")
        details = evaluate(case["flag"], case["fallback"], context)
        code = details.error_code and details.error_code.value
        yield {
            "value": details.value,
            "variant": details.variant,
            "errorCode": code,
            "metadata": details.flag_metadata,
        }
    api.shutdown()


def in_javascript(url, cases):
    if not (shutil.which("node") and (HERE / "node_modules").exists()):
        missing("This needs Node.js, and then: npm ci --prefix tests/openfeature")
    run = subprocess.run(
        ["node", HERE / "evaluate.mjs", url, json.dumps(cases)], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("evaluate", [in_python, in_javascript])
def test_a_provider_gets_values_variants_and_errors(service, evaluate):
    def case(flag, kind="String", fallback="own", key=service.key, **context):
        return {"key": key, "flag": flag, "kind": kind, "fallback": fallback, "context": context}

    cases = [
        (case("banner", "Object", {}, targetingKey=evaluate.__name__, plan="gold"), {"title": "Hello"}, None),
        (case("plain"), "a", None),
        (case("switch", "Boolean", True), False, None),
        (case("price", "Float" if evaluate is in_python else "Number", 0.5), 12, None),
        (case("banner"), "own", "TYPE_MISMATCH"),
        (case("nope"), "own", "FLAG_NOT_FOUND"),
        (case("plain", unused="x" * 9000), "a", None),
        (case("plain", plan="x" * 9000), "own", "INVALID_CONTEXT"),
        (case("empty"), "own", "GENERAL"),
        (case("capped", targetingKey=evaluate.__name__, plan="free"), "own", "GENERAL"),
        (case("capped", targetingKey=evaluate.__name__, plan="gold"), "a", None),
        (case("capped", targetingKey=evaluate.__name__, plan="gold"), "own", "GENERAL"),
        (case("plain", key="krn_unknown"), "own", "GENERAL"),
    ]
    results = list(evaluate(service.url, [each for each, *_ in cases]))
    assert [(each["value"], each["errorCode"]) for each in results] == [tuple(rest) for _, *rest in cases]
    assert results[0]["variant"] == "a"
    assert service.respond(results[0]["metadata"], customerId=evaluate.__name__)["status"] == "recorded"
    (decision,) = service.ok("GET", f"algorithm-models/banner/decisions?customerId={evaluate.__name__}")[
        "data"
    ]
    assert decision["attributes"] == {"plan": "gold"}
