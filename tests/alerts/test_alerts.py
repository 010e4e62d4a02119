import json
import os
import socket
import threading
from base64 import b64decode
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler

import pytest
from django.utils import timezone

from models_app.alerts import announcements
from models_app.alerts.delivery import send_alerts, watch_worker
from models_app.alerts.formats import body
from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.health.assessments import assess
from models_app.models import Alert, AnnouncedFindings, Heartbeat
from models_app.repairs.resets import reset_learning
from models_app.tasks import note_sweep
from tests.refreshing import run_worker
from tests.simulated import bandit

SILENT = {"a": {"pulls": 3000}}


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(body)
        self.server.path, self.server.headers = self.path, self.headers
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == "hang":
            self.server.over.wait(5)
            return
        if status == "trickle":
            with suppress(OSError):
                for byte in b"HTTP/1.0 200 Very slowly indeed\r\n\r\n":
                    self.wfile.write(bytes([byte]))
                    self.server.over.wait(0.1)
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(db, settings, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Webhook)
    server.received, server.statuses, server.over = [], [], threading.Event()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    settings.ALERT_WEBHOOK_URL = f"http://127.0.0.1:{server.server_port}/services/secret"
    note_sweep("refresh")
    yield server
    server.over.set()
    server.shutdown()
    server.server_close()


def sweep(seconds_later=0):
    with clock.shifted(seconds_later):
        run_worker()
        send_alerts()


def events(webhook):
    return [(body["event"], body["code"]) for body in webhook.received]


def test_a_finding_is_posted_once_when_it_appears_and_once_when_it_clears(webhook, settings):
    settings.PUBLIC_URL = "https://bandits.example.com/"
    model = bandit(arms=SILENT)
    sweep()
    sweep()
    reset_learning(model=model, actor="test")
    sweep()
    sweep()
    assert events(webhook) == [("raised", "no_rewards"), ("cleared", "no_rewards")]
    first = webhook.received[0]
    assert (webhook.headers["Content-Type"], first["modelKey"]) == ("application/json", "shop")
    assert first["text"].startswith("Critical. shop: No reward has arrived (no_rewards)\n3,000 decisions")
    assert first["text"].endswith("\nhttps://bandits.example.com/models/shop/")


def test_a_change_of_severity_is_posted_unless_it_wavers_or_predates_the_upgrade(webhook):
    (assessment,) = assess([bandit(arms=SILENT)])

    def posted(code, severity, later=0):
        Alert.objects.all().delete()
        with clock.shifted(later):
            announcements.announce_findings(replace(assessment, findings=[Finding(code, severity, "", "")]))
        alerts = [each.payload for each in Alert.objects.all()]
        assert not any("announcedAt" in each for each in alerts)
        return [each["severity"] for each in alerts if each["event"] == "raised"]

    for severity in ("warning", "critical", "warning", "critical"):
        assert [posted("outcomes_gap", severity) for _ in range(2)] == [[severity], []]
    known = AnnouncedFindings.objects.get()
    for each in known.findings.values():
        del each["announcedAt"]
    known.save()
    assert posted("outcomes_gap", "warning") == []
    assert posted("outcomes_gap", "critical") == ["critical"]
    wavering = [posted("outcomes_rejected", each) for each in ("critical", "warning", "critical")]
    assert wavering == [["critical"], [], []]
    assert posted("outcomes_rejected", "warning", later=600) == ["warning"]


def test_an_offers_name_cannot_ping_a_channel(webhook):
    bandit(arms={"a": {"pulls": 50_000, "totalReward": 2500}, "<!channel>": {"pulls": 3}})
    sweep()
    assert webhook.received[0]["offerId"] == "<!channel>"
    assert "&lt;!channel&gt;" in webhook.received[0]["text"]
    assert not any("<" in body["text"] for body in webhook.received)


LOUD = "@all <!here> [a](b)"


@pytest.fixture
def posted_to(webhook, settings):
    """The first body that a webhook with this path gets about an offer with a loud name."""

    def post(path):
        settings.PUBLIC_URL = "https://bandits.example.com"
        settings.ALERT_WEBHOOK_URL = f"http://127.0.0.1:{webhook.server_port}{path}"
        bandit(arms={"a": {"pulls": 50_000, "totalReward": 2500}, LOUD: {"pulls": 3}})
        sweep()
        assert (webhook.path, webhook.received[0]["offerId"]) == (path, LOUD)
        return webhook.received[0]

    return post


def test_mattermost_gets_no_mention_and_no_markdown(posted_to):
    text = posted_to("/hooks/" + "x" * 26)["text"]
    assert "@\u200ball &lt;!here\\> \\[a\\](b)" in text
    assert "@all" not in text
    assert text.endswith("\nhttps://bandits.example.com/models/shop/")


def test_discord_gets_content_that_may_mention_nobody(posted_to):
    sent = posted_to("/api/webhooks/123/a-token?thread_id=4")
    assert sent["allowed_mentions"] == {"parse": []}
    assert r"@all \<!here\> \[a\](b)" in sent["content"]
    long = body("/api/webhooks/123/a-token", sent | {"message": "*" * 3000})["content"]
    assert len(long) == 2000
    assert long.endswith("/models/shop/")


def test_teams_gets_a_card_of_plain_text(posted_to):
    sent = posted_to("/powerautomate/automations/direct/workflows/0a1b/triggers/manual/paths/invoke?sig=s")
    (attachment,) = sent["attachments"]
    assert (sent["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    (heading,) = attachment["content"]["body"][0]["inlines"]
    assert heading["type"] == "TextRun"
    assert LOUD in heading["text"]
    assert attachment["content"]["actions"][0]["url"] == "https://bandits.example.com/models/shop/"


def test_google_chat_gets_only_text_that_mentions_nobody(webhook, settings):
    settings.ALERT_WEBHOOK_URL = f"http://127.0.0.1:{webhook.server_port}/v1/spaces/AA-a_1/messages?token=t"
    bandit(arms={"a": {"pulls": 50_000, "totalReward": 2500}, "<users/all>": {"pulls": 3}})
    sweep()
    assert {tuple(sent) for sent in webhook.received} == {("text",)}
    assert "users/all" in webhook.received[0]["text"]
    assert not any("<" in sent["text"] for sent in webhook.received)


def credentials(header):
    return b64decode(header.removeprefix("Basic ")).decode()


def test_credentials_in_the_address_are_sent_as_basic_authentication(webhook, settings):
    settings.ALERT_WEBHOOK_URL = settings.ALERT_WEBHOOK_URL.replace("//", "//ann:p%2F%C3%A9@")
    bandit(arms=SILENT)
    sweep()
    assert credentials(webhook.headers["Authorization"]) == "ann:p/é"


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_a_proxy_is_used_with_its_own_credentials(webhook, settings, monkeypatch, variable):
    monkeypatch.setenv(variable, f"http://bob:pw@127.0.0.1:{webhook.server_port}")
    bandit(arms=SILENT)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/hook"
        settings.ALERT_WEBHOOK_URL = f"http://ann:pw@{address}"
        sweep()
    assert webhook.path == f"http://{address}"
    assert credentials(webhook.headers["Proxy-Authorization"]) == "bob:pw"
    assert credentials(webhook.headers["Authorization"]) == "ann:pw"


class Socks5(StreamRequestHandler):
    """Asks for a password, and then hands the connection to the webhook, wherever it was meant to go."""

    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1), counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        self.server.login = counted().decode(), counted().decode()
        self.wfile.write(b"\1\0")
        self.rfile.read(10)  # connect to an IPv4 address and a port
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        Webhook(self.request, self.client_address, self.server)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used_with_its_own_credentials(webhook, monkeypatch, scheme):
    webhook.RequestHandlerClass = Socks5
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://bob:p%2Fw@127.0.0.1:{webhook.server_port}")
    bandit(arms=SILENT)
    sweep()
    assert (events(webhook), webhook.login) == ([("raised", "no_rewards")], ("bob", "p/w"))


@pytest.mark.parametrize("scheme", ["ftp", "socks9"])
def test_a_proxy_that_cannot_be_used_is_named_as_the_problem(webhook, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{webhook.server_port}")
    bandit(arms=SILENT)
    sweep()
    assert "through the proxy" in Alert.objects.get().problem
    assert webhook.received == []


def test_no_proxy_spares_a_host_the_proxy(webhook, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{webhook.server_port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    bandit(arms=SILENT)
    sweep()
    assert webhook.path == "/services/secret"


@pytest.mark.parametrize("failure", [500, 429, "hang", "trickle"])
def test_a_failed_post_is_tried_again_later_and_keeps_its_place(webhook, failure, monkeypatch, caplog):
    monkeypatch.setattr("models_app.alerts.webhook.TIMEOUT_SECONDS", 0.3)
    webhook.statuses = [failure]
    model = bandit(arms=SILENT)
    sweep()
    reset_learning(model=model, actor="test")
    sweep(seconds_later=-5)
    assert len(webhook.received) == 1
    sweep(seconds_later=5)
    sweep(seconds_later=5)
    assert [event for event, _ in events(webhook)] == ["raised", "raised", "cleared"]
    assert webhook.received[0]["id"] == webhook.received[1]["id"]
    assert "webhook" in caplog.text
    assert "secret" not in caplog.text


def test_a_process_that_another_has_overtaken_queues_nothing(webhook, monkeypatch):
    (assessment,) = assess([bandit(arms=SILENT)])
    announce = announcements._announce

    def overtaken(known, found):
        monkeypatch.setattr(announcements, "_announce", announce)
        announcements.announce_findings(assessment)
        announce(known, found)

    monkeypatch.setattr(announcements, "_announce", overtaken)
    announcements.announce_findings(assessment)
    assert Alert.objects.count() == 1


def test_a_new_webhook_hears_of_an_idle_models_open_findings(webhook, settings):
    address, settings.ALERT_WEBHOOK_URL = settings.ALERT_WEBHOOK_URL, None
    bandit(arms=SILENT)
    sweep()
    settings.ALERT_WEBHOOK_URL = address
    sweep()
    sweep()
    assert events(webhook) == [("raised", "no_rewards")]


def test_a_stopped_worker_is_reported_once_for_all_models(webhook):
    bandit("one")
    bandit("two")
    Heartbeat.objects.update(at=timezone.now() - timedelta(minutes=5))
    sweep()
    assert events(webhook) == []
    watch_worker()
    watch_worker()
    note_sweep("refresh")
    sweep()
    assert events(webhook) == [("raised", "worker_stopped"), ("cleared", "worker_stopped")]


def test_nothing_is_queued_without_a_webhook(db):
    bandit(arms=SILENT)
    sweep()
    assert not Alert.objects.exists()
