"""A score whose caller has gone is not stored. An outcome is."""

import fcntl
import os
import signal
import time
from contextlib import contextmanager

import psycopg
import pytest
import urllib3

from tests.servers import Http, eventually

pytestmark = pytest.mark.processes


@contextmanager
def frozen(install, server):
    os.killpg(server.popen.pid, signal.SIGSTOP)
    yield
    os.killpg(server.popen.pid, signal.SIGCONT)


@contextmanager
def locked(install, server):
    if url := install.env.get("KAIREON_DATABASE_URL"):
        with psycopg.connect(url) as other:
            other.execute("SELECT 1 FROM models_app_algorithmmodel FOR NO KEY UPDATE")
            yield
    else:
        with next((install.folder / "data").glob("*-turn")).open() as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            yield


def test_only_the_outcome_is_stored_once_its_callers_have_given_up(install):
    server = install.serve("--no-worker")
    api = Http(server.url, install.key())
    api.create("a", rewardWaitSeconds=None)
    # On PostgreSQL, only a score with a key waits for the model's lock.
    score = {"idempotencyKey": "k"} if install.env.get("KAIREON_DATABASE_URL") else {}

    def give_up_on(path, body):
        url, headers = f"{server.url}/api/v1/{path}", {"X-API-Key": api.key}
        with pytest.raises(urllib3.exceptions.TimeoutError):
            urllib3.request("POST", url, json=body, headers=headers, timeout=0.3, retries=False)

    for clicks, hold_up in enumerate((frozen, locked), 1):
        click = {"recommendationId": api.score()["recommendationId"], "outcome": "click"}
        with hold_up(install, server):
            give_up_on("algorithm-models/m/score", score)
            give_up_on("respond", click)
            time.sleep(0.1)
        eventually(lambda clicks=clicks: api.counts() == {"a": (clicks, clicks)})
        api.score(dryRun=True)  # the queue of scores is empty after this
        assert api.get("health")["arms"][0]["awaiting"] == 0
    assert "Traceback" not in server.output
