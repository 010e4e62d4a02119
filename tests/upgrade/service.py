"""Runs Kaireon inside this process, with a clock that can be set and a worker that runs only on request.

The format 2 test reaches Kaireon's internals only here: the clock, the list of sweeps and their heartbeat.
make_fixture.py runs this file with the release's code too.
"""

import io
import json
import os
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch

from django.core.management import CommandError, call_command
from django.test import override_settings

from models_app.core import clock

#: One sweep's results feed another's, so the worker needs this many rounds to catch up.
ROUNDS = 3
#: Longer than any pause that a sweep makes for scores in flight, or before it resumes an abandoned repair.
SECONDS_BETWEEN_ROUNDS = 11
#: No sweep's time limit is shorter. A sweep that took this long, on a busy machine, may have left work.
SHORTEST_TIME_LIMIT = 3


class LedgerTime(datetime):
    """For Django's `timezone.now`, which cannot be replaced itself because fields hold it as a default."""

    @classmethod
    def now(cls, tz=None):
        return clock.utcnow()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.is_up:
            self.server.accepted.append(alert)
        self.send_response(200 if self.server.is_up else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


class Service:
    def __init__(self, stack):
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.webhook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Webhook))
        self.webhook.accepted, self.webhook.is_up = [], True
        threading.Thread(target=self.webhook.serve_forever, daemon=True).start()
        stack.callback(self.webhook.shutdown)
        url = f"http://127.0.0.1:{self.webhook.server_port}/"
        stack.enter_context(override_settings(ALERT_WEBHOOK_URL=url, SNAPSHOT_SECONDS=10))
        stack.enter_context(patch.dict(os.environ, no_proxy="127.0.0.1"))
        # Jobs, heartbeats and repairs are dated by Django's clock, which must agree with the ledger's.
        stack.enter_context(patch("django.utils.timezone.datetime", LedgerTime))

    def now(self):
        return clock.utcnow()

    def skip(self, seconds):
        self._stack.enter_context(clock.shifted(seconds))

    def set_clock(self, iso_time):
        """The clock runs on from there."""
        self.skip((datetime.fromisoformat(iso_time) - self.now()).total_seconds())

    def run_worker(self):
        """Runs every sweep until the worker has caught up. The clock moves on by half a minute or so."""
        from kaireon.celery import SWEEPS, note_sweep  # every release has both there

        complete_rounds = 0
        for _ in range(3 * ROUNDS):
            self.skip(SECONDS_BETWEEN_ROUNDS)
            slowest = 0
            for sweep in SWEEPS:
                started = time.monotonic()
                note_sweep(sweep.name)
                sweep.work()
                slowest = max(slowest, time.monotonic() - started)
            complete_rounds += slowest < SHORTEST_TIME_LIMIT
            if complete_rounds == ROUNDS:
                return

    def command(self, *arguments):
        """What a `kaireon` command prints, or its error."""
        printed = io.StringIO()
        try:
            call_command(*map(str, arguments), stdout=printed, stderr=io.StringIO())
        except CommandError as error:
            return f"{printed.getvalue()}Failed: {error}"
        return printed.getvalue()

    def json_command(self, *arguments):
        printed = self.command(*arguments, "--json")
        assert printed.startswith("{"), printed
        return json.loads(printed)

    def assign(self, model, table):
        """Gives the table back, with each customer's offer and decision."""
        output = self.folder / "assigned.csv"
        self.json_command("assign", self._saved(table), "--model", model, "--output", output)
        return output.read_text("utf-8-sig")

    def upload_clicks(self, model, table):
        return self.json_command("respond", self._saved(table), "--model", model, "--outcome", "click")

    def export(self, model, what):
        output = self.folder / "export.json"
        self.json_command("export", model, "--what", what, "--output", output)
        return json.loads(output.read_text("utf-8"))

    def _saved(self, table):
        path = self.folder / "table.csv"
        path.write_text(table, "utf-8")
        return path


@contextmanager
def running_service():
    """Django must have been set up."""
    with ExitStack() as stack:
        yield Service(stack)
