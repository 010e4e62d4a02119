"""Runs recorded headline tests through a live Kaireon as a CMS would, with no human step.

    python -m examples.hands_off_headlines FILE --tests 30

It starts a throwaway Kaireon, and a stand-in for the CMS's webhook on this machine. Each test is created with
its headlines as payloads and a rule to finish by. Simulated readers click at the recorded rates until the
webhook says which headline to keep. FILE is as for replay_headlines.py, which says where to get one.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random
from typing import Any

from examples.replay_headlines import Test, read_tests
from kaireon.client import ApiError, Client, Outcome, Unavailable
from models_app.errors import KaireonError
from models_app.tables.cells import quoted
from models_app.tables.table import Choices

#: The readers that each running test gets in a round.
READERS = 500
PATIENCE_SECONDS = 300

#: The webhook's `finished` events, by model.
endings: dict[str, dict[str, Any]] = {}


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if event["event"] == "finished":
            endings[event["modelKey"]] = event
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def kaireon(webhook_url: str) -> Iterator[Client]:
    """A server on data of its own, whatever this shell's KAIREON_ variables say."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("KAIREON_")}
        env |= {"KAIREON_DATA_DIR": folder, "KAIREON_ALERT_WEBHOOK_URL": webhook_url, "no_proxy": "127.0.0.1"}
        program = [sys.executable, "-m", "kaireon"]
        key = subprocess.check_output([*program, "create_key", "cms", "--role", "editor"], env=env, text=True)
        server = subprocess.Popen(
            [*program, "serve", "--port", str(port)], env=env, stdout=subprocess.DEVNULL
        )
        try:
            with Client(f"http://127.0.0.1:{port}", key.strip(), timeout=PATIENCE_SECONDS) as client:
                while server.poll() is None:
                    with suppress(Unavailable):
                        client.request("GET", "algorithm-models?view=summary")
                        break
                yield client
        finally:
            server.terminate()
            server.wait()


def publish(client: Client, model: str, test: Test, rule: dict[str, float]) -> None:
    arms = {name: {"payload": {"headline": variant.headline}} for name, variant in test.items()}
    # Readers come far faster than real ones, so silence is waited for less long.
    config = {"finishWhen": rule, "rewardWaitSeconds": 1}
    client.create_model({"key": model, "config": config, "modelState": {"arms": arms}})


def read(client: Client, model: str, test: Test, rng: Random) -> None:
    """One round of readers. Only their clicks are reported."""
    clicks: list[Outcome] = []
    for decision in client.score_bulk(model, [{}] * READERS):
        variant = test[decision.offer_id]
        if decision.payload != {"headline": variant.headline}:
            sys.exit(f"{model} served {quoted(decision.offer_id)} with another headline.")
        if rng.random() < variant.rate:
            clicks.append({"decision": decision, "outcome": "click"})
    for receipt in client.respond_bulk(clicks):
        if isinstance(receipt, ApiError):
            raise receipt


def run(client: Client, tests: dict[str, Test], rule: dict[str, float], rng: Random) -> None:
    for model, test in tests.items():
        publish(client, model, test, rule)
    for sent in range(0, int(rule["decisions"]), READERS):
        for model, test in tests.items():
            # Real readers come more slowly, so each round waits until the last one's misses are pulls.
            wait_until(partial(has_counted, client, model, sent), f"{model} was not counted")
            if model not in endings:
                read(client, model, test, rng)
    wait_until(lambda: tests.keys() <= endings.keys(), "the webhook did not hear of every finish")


def has_counted(client: Client, model: str, readers: int) -> bool:
    if model in endings:
        return True
    found = client.get_model(model)
    return bool(found["status"] == "finished" or found["modelState"]["totalPulls"] >= readers)


def wait_until(is_true: Callable[[], bool], otherwise: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_true():
        if time.monotonic() > deadline:
            sys.exit(f"In {PATIENCE_SECONDS} seconds, {otherwise}.")
        time.sleep(0.5)


def report(client: Client, tests: dict[str, Test]) -> None:
    losses = []
    for model, test in tests.items():
        ending, best = endings[model], max(variant.rate for variant in test.values())
        result, kept = ending["result"], ending["payload"]
        if any(decision.payload != kept for decision in client.score_bulk(model, [{}] * 20)):
            sys.exit(f"{model} does not serve the headline that it announced.")
        losses.append(1 - test[ending["offerId"]].rate / best if best else 0)
        print(
            f"{model:<9} {result['reason']:<12} after {result['decisions']:>6,} readers, "
            f"true loss {losses[-1]:5.1%}: {kept['headline']!r}"
        )
    early = sum(endings[model]["result"]["reason"] == "expectedLoss" for model in tests)
    print(
        f"All {len(tests)} were created, served, finished and announced. "
        f"{early} ended on their expected loss. "
        f"The headlines kept are {sum(losses) / len(losses):.1%} below the best, on average."
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("file", metavar="FILE")
    option("--tests", type=int, default=30, help="how many, from the top of the file (default: %(default)s)")
    option("--loss", type=float, default=0.05, help="the expected loss to finish at (default: %(default)s)")
    option("--decisions", type=int, default=20_000, help="the longest test (default: %(default)s)")
    option("--seed", type=int, default=0, help="for the readers; the server's choices stay random")
    options = parser.parse_args(arguments)
    if options.tests < 1:
        parser.error("--tests must be at least 1")
    rule = {"expectedLoss": options.loss, "decisions": options.decisions}
    try:
        recorded = list(read_tests(options.file, Choices()).values())[: options.tests]
        tests = {f"story-{number}": test for number, test in enumerate(recorded, 1)}
        with HTTPServer(("127.0.0.1", 0), Webhook) as cms:
            threading.Thread(target=cms.serve_forever, daemon=True).start()
            with kaireon(f"http://127.0.0.1:{cms.server_port}") as client:
                run(client, tests, rule, Random(options.seed))
                report(client, tests)
            cms.shutdown()
    except (KaireonError, ApiError) as error:
        sys.exit(error.message)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
