"""Helpers that tests import."""

import asyncio
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from django.test import Client

from models_app.core import clock

THREE_ARMS = {
    "modelType": "epsilon_greedy",
    "modelState": {
        "arms": {
            "off-travel": {"totalReward": 30, "pulls": 100},
            "off-cashback": {"totalReward": 65, "pulls": 100},
            "off-nofee": {"totalReward": 18, "pulls": 100},
        },
        "epsilon": 0.1,
        "decayRate": 0.001,
        "totalPulls": 300,
    },
}


def missing(reason):
    """Skips a test for a user who lacks a service or a browser, and fails it in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def chromium_path():
    # The headless shell is the same engine without a window's toolbars, which cost a second for each test.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    return path or missing("Chromium is not installed.")


#: The `real_time_again` fixture closes this after each test.
time_travel = ExitStack()


def pass_time(seconds):
    """Moves the ledger's clock on, for the rest of the test."""
    time_travel.enter_context(clock.shifted(seconds))


def wait_out_silence(seconds=11):
    """Lets the default wait pass. No worker runs."""
    pass_time(seconds)


def on_a_loop(coroutine):
    # In a thread, because a browser test may have left an event loop running in this one.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, coroutine).result()


class Calls:
    """The API as a user calls it. Subclasses say how a request travels."""

    def request(self, method, path, data, headers):
        """Gives the status and the body's bytes."""
        raise NotImplementedError

    def send(self, method, path, body=None, headers=None):
        """Gives the status and the parsed body. Bytes are sent as they are."""
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        path = path if path.startswith("/") else f"/api/v1/{path}"
        status, content = self.request(method, path, data, headers or {})
        return status, json.loads(content) if content else None

    def ok(self, method, path, body=None, headers=None):
        status, reply = self.send(method, path, body, headers)
        assert status < 300, reply
        return reply

    def error(self, method, path, body=None, headers=None):
        """The error of a call that must fail."""
        status, reply = self.send(method, path, body, headers)
        assert status >= 400, reply
        assert list(reply) == ["error"]
        assert sorted(reply["error"]) == ["code", "message", "status"]
        assert reply["error"]["status"] == status
        return reply["error"]

    def create(self, arms="ab", key="m", modelType="epsilon_greedy", **config):
        """A model with these arms: names, or a mapping to their state."""
        arms = arms if isinstance(arms, dict) else {offer: {} for offer in arms}
        body = {"key": key, "modelType": modelType, "config": config, "modelState": {"arms": arms}}
        return self.ok("POST", "algorithm-models", body)

    def get(self, path="", model="m"):
        return self.ok("GET", f"algorithm-models/{model}/{path}")

    def post(self, path, model="m", **body):
        return self.ok("POST", f"algorithm-models/{model}/{path}", body)

    def patch(self, path="", model="m", **body):
        return self.ok("PATCH", f"algorithm-models/{model}/{path}", body)

    def score(self, model="m", **body):
        return self.post("score", model, **body)

    def score_many(self, count, model="m", **body):
        return self.post("score/bulk", model, requests=[body] * count)["decisions"]

    def recommend(self, model="m", **body):
        return self.ok("POST", "recommend", {"modelKey": model, **body})

    def respond(self, decision=None, outcome="click", **body):
        named = {"recommendationId": decision["recommendationId"]} if decision else {}
        return self.ok("POST", "respond", {**named, "outcome": outcome, **body})

    def counts(self, model="m"):
        """Each offer's pulls and total reward."""
        arms = self.get(model=model)["modelState"]["arms"]
        return {offer: (arm["pulls"], arm["totalReward"]) for offer, arm in arms.items()}


class Api(Calls):
    """Through Django's test client."""

    def __init__(self, key=None):
        self.key = key
        self.client = Client()

    def request(self, method, path, data, headers):
        headers = {"Authorization": f"Bearer {self.key}", **headers} if self.key else headers
        self.last = self.client.generic(method, path, data, "application/json", headers=headers)
        return self.last.status_code, self.last.content
