import json
import re
import shlex

import numpy as np
import pytest
import urllib3
from django.core.management import CommandError, call_command

from models_app.demo.scenarios import GUARDED
from models_app.demo.traffic import _serve
from models_app.models import AlgorithmModel
from models_app.worker.refresh import refresh
from tests.servers import PASSWORD, Http, Install, eventually, free_port


@pytest.mark.processes
@pytest.mark.always_sqlite
def test_the_demo_serves_a_sick_and_a_learning_model_and_leaves_nothing_behind(tmp_path):
    with Install(tmp_path) as install:
        demo = install.serve(command="demo")
        curl = shlex.split(eventually(lambda: re.search("curl .*", demo.output))[0])
        headers = dict(curl[place].split(": ") for place in (3, 5))
        decision = urllib3.request("POST", curl[1], headers=headers, json=json.loads(curl[7])).json()
        assert decision["epsilon"] == pytest.approx(0.1 / 1.3)
        assert "KAIREON_ADMIN_PASSWORD" in demo.output
        assert PASSWORD not in demo.output

        api = Http(demo.url, re.search(r"Editor key: (\S+)", demo.output)[1])
        codes = {finding["code"] for finding in api.get("health", "checkout-upsell")["findings"]}
        assert codes >= {"outcomes_gap", "epsilon_high"}
        assert api.get("health", "homepage-headline")["leader"] == "two-minutes"
        assert api.get("health", "seasonal-banner")["best"]["offerId"] != "summer-sale"
        assert api.get("health", "signup-prompt")["segments"][0]["clear"]
        front_page = api.get("health", "front-page")
        assert {each["name"] for each in front_page["features"]} == {"topic", "format"}
        assert [arm["status"] for arm in front_page["arms"]] == ["active"] * 30 + ["retired"] * 10
        layout = api.get("health", "landing-page")["features"]
        best = {each["name"]: each["values"][0]["value"] for each in layout}
        assert (best["headline"], best["image"]) == ("save-time", "product")
        metrics = {each["name"]: each["arms"] for each in api.get("health", "checkout-test")["metrics"]}
        assert metrics["purchase"]["one-page"]["difference"]["value"] > 0
        eventually(lambda: api.get("health", "push-message")["totalPulls"])
        assert demo.stop() == 0
    assert [path.name for path in tmp_path.iterdir()] == [demo.log.name]


def test_the_demos_guardrail_withholds_the_coupon_that_sells_the_most(api):
    api.ok("POST", "algorithm-models", GUARDED.body())
    _serve(GUARDED, 2400, np.random.default_rng(0))
    refresh(AlgorithmModel.objects.get())
    arms = sorted(api.get("health", GUARDED.key)["arms"], key=lambda arm: arm["totalReward"])
    assert [arm["status"] for arm in arms] == ["active", "active", "withheld"]


def test_the_demo_refuses_a_database_that_is_in_use(api, transactional_db):
    api.create()
    with pytest.raises(CommandError, match="in use"):
        call_command("demo", port=free_port())
