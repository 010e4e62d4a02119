"""Requests generated from our own OpenAPI schema, valid and not, against a real server.

For a longer run: KAIREON_TEST_EXAMPLES=100 pytest tests/api/test_schemathesis.py
"""

import os
import subprocess
import sys

import pytest

from tests.ready import ready_install
from tests.servers import Http

EXAMPLES = os.environ.get("KAIREON_TEST_EXAMPLES", "5")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Generated names would only ever meet a 404, so most requests name a model, an arm and a decision that exist.
CONFIG = """
[dictionaries]
models = {{ values = {models} }}
offers = {{ values = ["a", "b"] }}
decisions = {{ values = {decisions} }}
outcomes = {{ values = ["click", "impression", "dismiss", "refund", "not_presented"] }}

[parameters]
"path.id" = {{ dictionary = "models", probability = 0.9 }}
"path.offerId" = {{ dictionary = "offers", probability = 0.8 }}
"body.offerId" = {{ dictionary = "offers", probability = 0.8 }}
"body.modelKey" = {{ dictionary = "models", probability = 0.8 }}
"body.recommendationId" = {{ dictionary = "decisions", probability = 0.8 }}
"body.outcome" = {{ dictionary = "outcomes", probability = 0.8 }}
"""


@pytest.mark.processes
def test_no_request_gives_a_500_or_a_reply_that_breaks_the_schema(tmp_path):
    with ready_install(tmp_path, SNAPSHOT_SECONDS=2) as install:
        key, server = install.key(), install.serve()
        api = Http(server.url, key)
        api.create(key="greedy", beaconOutcomes=["click"], rewardWaitSeconds=1)
        api.create(key="thompson", modelType="thompson_bandit")
        api.create(key="revenue", modelType="auto", rewardType="continuous")
        decisions = [
            made for model in ("greedy", "thompson", "revenue") for made in api.score_many(10, model)
        ]
        for decision in decisions[::3]:
            api.respond(decision, reward=1)
        ids = [decision["recommendationId"] for decision in decisions]
        models = [model["id"] for model in api.ok("GET", "algorithm-models")["data"]]
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(models=models, decisions=ids))

        phases = "coverage,fuzzing" if "KAIREON_TEST_EXAMPLES" in os.environ else "fuzzing"
        options = {
            "header": f"X-API-Key: {key}",
            "checks": CHECKS,
            "phases": phases,
            "max-examples": EXAMPLES,
            "seed": 1,
            "generation-database": "none",
            "suppress-health-check": "all",
            "request-timeout": 60,
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/api/v1/schema"]
        command += [f"--{name}={value}" for name, value in options.items()]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

        print(run.stdout, run.stderr, server.output)
        assert run.returncode == 0
        assert '"level": "error"' not in server.output
        assert install.run("verify").returncode == 0
