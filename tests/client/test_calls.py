import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connections

from kaireon.client import ApiError, Client, Decision, Unavailable
from models_app.core import clock
from models_app.models import Arm
from models_app.models import Decision as Stored
from tests.certificates import Certificate

OVERLOADED = (503, b'{"error": {"code": "overloaded", "message": "Busy.", "status": 503}}')


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to the API, and spoils as many as the test has listed faults."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.server.requests += 1
        if fault == "hang":
            self.rfile.read(1)
            return
        if isinstance(fault, tuple):
            status, content = fault
        else:
            headers = {"Authorization": self.headers["Authorization"]}
            status, content = self.server.api.request(self.command, self.path, body, headers)
        if fault != "lose the reply":
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = relay

    def finish(self):
        super().finish()
        connections.close_all()

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(api, transactional_db):
    api.create("ab", rewardWaitSeconds=None)
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.api, server.faults, server.requests = api, [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(relay, api):
    with Client(f"http://127.0.0.1:{relay.server_port}/", api.key, score_timeout=30) as made:
        yield made


def test_a_dry_run_says_what_an_audience_and_a_limit_exclude(client):
    client.change_arm("m", "a", audience={"user_plan": ["pro"]})
    client.add_arm("m", "c", limits=[{"of": "views", "max": 1, "perCustomer": True}])
    assert client.score("m", customer_id="kim", offer_ids=["c"]).excluded == {}
    assert client.score("m", customer_id="kim", dry_run=True).excluded == {"a": "audience", "c": "capped"}
    client.change_arm("m", "c", limits=None)
    assert client.score("m", customer_id="kim", attributes={"user_plan": "pro"}, dry_run=True).excluded == {}


def test_finishing_and_reopening(client):
    assert client.finish("m", "b")["shippedOffer"] == client.score("m").offer_id == "b"
    assert client.reopen("m")["status"] == "active"


@pytest.mark.processes
def test_importing_it_loads_nothing_of_the_server():
    code = (
        "import sys, kaireon.client; print(*{'django', 'numpy', 'celery', 'models_app'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_round_trip(client):
    client.create_model({"key": "price", "config": {"rewardType": "continuous"}})
    decision = client.score("price", customer_id=7, offer_ids=["low"], attributes={"snake_case": 1})
    receipt = client.respond(decision, "convert", conversion_value=9.5, timestamp=clock.utcnow())
    assert (decision.offer_id, decision.propensity, decision.fallback) == ("low", 1, False)
    assert (receipt.status, receipt.model_key, receipt.reward) == ("recorded", "price", 9.5)
    again = client.respond_by_customer(
        "convert", customer_id=7, offer_id="low", idempotency_key="2", reward=1
    )
    assert (again.matched_by, again.recommendation_id) == ("customer", decision.recommendation_id)
    assert client.get_model("price")["modelState"]["arms"]["low"]["totalReward"] == 10.5
    assert [(each["key"], "modelState" in each) for each in client.models(search="price")] == [
        ("price", False)
    ]
    assert client.health("price")["totalPulls"] == 1
    assert Stored.objects.get().attributes == {"snake_case": 1}


def test_a_ranked_list_and_its_fallback(client, relay):
    ranked = client.recommend(exclude_offers=["x"], session_id="s")
    assert ([slot.rank for slot in ranked.decisions], ranked.holdout) == ([1, 2], False)
    assert client.respond(ranked, "click", rank=2).offer_id == ranked.decisions[1].offer_id
    assert client.respond(ranked.decisions[1], "click").status == "duplicate"
    relay.faults += ["lose the reply"]
    down = client.recommend("m", fallback=["b", "a"])
    assert ([slot.offer_id for slot in down.decisions], down.fallback) == (["b", "a"], True)
    assert client.respond(down, "click", rank=1) is None


def test_retracting_and_undoing_a_repair(client):
    decision = client.score("m")
    client.respond(decision, "click")
    client.request("POST", "algorithm-models/m/reset-learning")
    assert client.undo_repair("m", client.repairs("m")[0]["id"])["repair"]["status"] == "undone"
    filters = {"end": clock.utcnow(), "recommendation_ids": [decision.recommendation_id]}
    assert client.retract("m", **filters)["pulls"] == 1


def test_an_offer_with_a_payload_and_dates(client):
    client.add_arm(
        "m", "new/1", label="New", payload={"title_text": "Hi"}, starts_at=datetime(2999, 1, 1, tzinfo=UTC)
    )
    assert client.change_arm("m", "new/1", starts_at=None)["startsAt"] is None
    decision = client.score("m", offer_ids=["new/1"])
    assert (decision.label, decision.payload) == ("New", {"title_text": "Hi"})


def test_weights_measures_and_releasing_an_arm(client):
    config = {"metrics": {"reply_cost": {"kind": "measure"}}}
    client.create_model({"key": "ab", "modelType": "fixed_split", "config": config})
    client.add_arm("ab", "a", weight=0), client.add_arm("ab", "b/1")
    assert client.change_arm("ab", "b/1", weight=3)["weight"] == 3
    decision = client.score("ab")
    assert (decision.offer_id, decision.propensity) == ("b/1", 1)
    sent = [client.respond(decision, measures={"reply_cost": cost}) for cost in (Decimal("0.1"), 0.1)]
    assert [receipt.status for receipt in sent] == ["recorded", "duplicate"]
    Arm.objects.filter(offer_id="b/1").update(withheld_by="reply_cost")
    client.release_arm("ab", "b/1")
    assert Arm.objects.get(offer_id="b/1").availability == "active"


def test_retiring_many_arms(client):
    assert client.retire_arms("m", keep=["a"], max_pulls=0)["offerIds"] == ["b"]


def test_bulk_results_keep_their_places(client):
    first, second = client.score_bulk("m", [{"offer_ids": ["a"]}, {"offer_ids": ["b"]}])
    decisions = [Decision("a", fallback=True), first, "0" * 32, second.recommendation_id]
    skipped, a, unknown, b = client.respond_bulk({"decision": d, "outcome": "click"} for d in decisions)
    assert (skipped, a.offer_id, unknown.code, b.offer_id) == (None, "a", "unknown_recommendation", "b")
    assert client.respond_bulk([{"decision": first, "outcome": "nonsense"}])[0].code == "unknown_outcome"
    assert client.score_bulk("m", []) == client.respond_bulk([]) == []


def test_a_refusal_is_raised_at_once_and_not_hidden_by_the_fallback(client, relay):
    with pytest.raises(ApiError) as refusal:
        client.score("typo", fallback="a")
    assert (refusal.value.status, relay.requests) == (404, 1)


def test_an_outcome_whose_reply_was_lost_counts_once(client, relay, api):
    decision = client.score("m", offer_ids=["a"])
    relay.faults += ["lose the reply", (502, b"<h1>Bad gateway</h1>")]
    assert client.respond(decision, reward=1).status == "duplicate"
    assert api.counts()["a"] == (1, 1)


@pytest.mark.parametrize(
    ("fault", "key", "falls_back"),
    [("lose the reply", None, True), ("lose the reply", "visit-1", False), (OVERLOADED, None, False)],
)
def test_a_score_is_sent_again_only_if_that_cannot_decide_twice(client, relay, fault, key, falls_back):
    relay.faults.append(fault)
    assert client.score("m", idempotency_key=key, fallback="a").fallback == falls_back
    assert Stored.objects.count() == 1


def test_a_slow_service_gives_the_fallback_whose_outcome_is_credited_to_nobody(client, relay, api):
    client.score("m", customer_id="c", offer_ids=["a"])
    relay.faults.append("hang")
    client.score_timeout = 0.1
    decision = client.score("m", customer_id="c", fallback="a")
    assert decision == Decision("a", fallback=True)
    for named in (decision, decision.recommendation_id):
        assert client.respond(named, "click", customer_id="c", offer_id="a", idempotency_key="k") is None
    assert api.counts()["a"] == (0, 0)


def test_a_service_that_is_down_gives_the_fallback_or_raises():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{closed.getsockname()[1]}", "krn_unused", retries=1)
        assert client.score_bulk("m", [{}, {}], fallback="a") == [Decision("a", fallback=True)] * 2
        with pytest.raises(Unavailable, match="unreachable"):
            client.score("m")
        with pytest.raises(Unavailable):
            client.respond("0" * 32, "click")


class Stub(BaseHTTPRequestHandler):
    """Offers the port that the request came from. It can send either part of its reply a byte at a time."""

    protocol_version = "HTTP/1.1"
    log_message = Relay.log_message

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({"offerId": str(self.client_address[1]), "padding": "." * 100})
        head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\nPadding: {'.' * 100}\r\n\r\n"
        with suppress(OSError):
            for name, part in (("head", head), ("body", body)):
                for piece in part if name == self.server.slow_part else [part]:
                    self.wfile.write(piece.encode())
                    time.sleep(0.02)


@contextmanager
def stub(slow_part=None, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as server:
        server.slow_part = slow_part
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.processes
def test_a_forked_process_never_uses_its_parents_connection():
    code = """if True:
        import os, sys
        from kaireon.client import Client
        client = Client(sys.argv[1], "krn_unused", score_timeout=30)
        print(client.score("m").offer_id, flush=True)
        if os.fork():
            os.wait()
        print(client.score("m").offer_id)
    """
    with stub() as url:
        before, child, after = subprocess.check_output([sys.executable, "-c", code, url]).split()
    assert before == after != child


@pytest.mark.parametrize("slow_part", ["head", "body"])
def test_the_timeout_covers_a_reply_that_trickles_in(slow_part):
    with stub(slow_part) as url, pytest.raises(Unavailable, match="no_reply"):
        Client(url, "krn_unused", score_timeout=0.3).score("m")


def test_the_timeout_covers_the_name_lookup(monkeypatch):
    over, look_up = threading.Event(), socket.getaddrinfo
    with stub() as url:
        monkeypatch.setattr(socket, "getaddrinfo", lambda *name: (over.wait(5), look_up(*name))[1])
        with pytest.raises(Unavailable, match="unreachable"):
            Client(url, "krn_unused", score_timeout=0.1).score("m")
        over.set()


def test_https_works_and_checks_the_certificate(tmp_path, monkeypatch):
    certificate = Certificate(tmp_path, "IP:127.0.0.1")
    with stub(tls=certificate.server_context()) as url:
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            Client(url, "krn_unused", score_timeout=30).score("m")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))
        client = Client(url, "krn_unused", score_timeout=30)
        assert client.score("m", attributes={"long": "x" * 50_000}) == client.score("m")
