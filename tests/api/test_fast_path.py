"""What only the real server does: the fast path behind a socket, and metrics across processes."""

import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPResponse

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.ready import ready_install
from tests.servers import POSTGRES_URL, Http, eventually, logged_in

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    with ready_install(tmp_path_factory.mktemp("fast_path")) as install:
        install.url = install.serve("--workers", 2).url
        install.admin = Http(install.url, install.key())
        install.viewer = Http(install.url, install.key("viewer"))
        yield install


@pytest.fixture
def live(install):
    return install.admin


@pytest.fixture
def model(live, request):
    return live.create(key=request.node.originalname)["key"]


def metrics(client):
    status, text = client.request("GET", "/metrics", b"", {})
    assert status == 200
    families = text_string_to_metric_families(text.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_bad_call_in_a_shared_commit_fails_alone(live, model):
    bodies = [{"offerIds": ["nope"] if n % 3 == 0 else ["a"]} for n in range(90)]
    with ThreadPoolExecutor(30) as pool:
        replies = list(
            pool.map(lambda body: live.send("POST", f"algorithm-models/{model}/score", body), bodies)
        )
        assert [status for status, _ in replies] == [404, 200, 200] * 30
        decisions = [reply for status, reply in replies if status == 200]
        receipts = list(pool.map(live.respond, decisions))
    assert [r["recommendationId"] for r in receipts] == [d["recommendationId"] for d in decisions]
    assert live.counts(model) == {"a": (60, 60), "b": (0, 0)}


def test_the_fast_path_checks_keys_and_roles(install, model):
    path = f"algorithm-models/{model}/score/"
    assert Http(install.url).error("POST", path)["status"] == 401
    assert Http(install.url, "krn_wrong").error("POST", path)["status"] == 401
    assert install.viewer.error("POST", path)["status"] == 403
    assert install.viewer.score(model, dryRun=True)["recommendationId"] is None
    assert Http(install.url).ok("POST", path, headers={"X-API-Key": install.admin.key})["recommendationId"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "respond", None, 405),
        ("POST", "respond", b"{", 400),
        ("POST", "respond", b"[" * 5000, 400),
        ("POST", "respond", b"\xff\xfe", 400),
        ("POST", "algorithm-models/no%00such/score", None, 404),
        ("POST", "algorithm-models/m/score?dryRun=true", None, 400),
        ("POST", "nothing", None, 404),
        pytest.param("POST", "respond", b" " * (2 * 1024 * 1024 + 1), 413, id="a large outcome"),
        pytest.param("POST", "algorithm-models", b" " * (8 * 1024 * 1024), 413, id="a large model"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_have_the_one_shape(live, method, path, body, status):
    assert live.error(method, path, body)["status"] == status


def test_a_chunked_body_is_read_whole(live):
    pieces = iter([b'{"key": "chun', b'ked"}'])
    status, reply = live.request("POST", "/api/v1/algorithm-models", pieces, {})
    assert (status, json.loads(reply)["key"]) == (201, "chunked")


def test_a_form_reaches_django_whole(install):
    assert logged_in(install.url).open(f"{install.url}/admin/").url == f"{install.url}/admin/"


def raw_request(install, head):
    connection = socket.create_connection(("127.0.0.1", int(install.url.rpartition(":")[2])), timeout=20)
    connection.sendall(f"{head}\r\nHost: 127.0.0.1\r\n\r\n".encode())
    return connection


def test_stalled_logins_block_no_page(install):
    head = (
        "POST /accounts/login/ HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\n"
        f"Content-Length: 100\r\nCookie: csrftoken={'a' * 32}"
    )
    with ExitStack() as stalled:
        for _ in range(40):
            stalled.enter_context(raw_request(install, head))
        assert logged_in(install.url).open(f"{install.url}/").status == 200


@pytest.mark.parametrize("path", ["/api/v1/algorithm-models", "/accounts/login/"])
def test_a_raw_query_string_outside_ascii_is_a_400(install, path):
    with (
        raw_request(install, f"GET {path}?search=café HTTP/1.1") as connection,
        HTTPResponse(connection) as reply,
    ):
        reply.begin()
        assert (reply.status, json.load(reply)["error"]["code"]) == (400, "invalid_request")


def test_metrics_add_up_over_processes(install, live, model):
    before = metrics(install.viewer)
    # New connections, so that both processes get some.
    for _ in range(20):
        client = Http(install.url, live.key)
        decision = client.score(model)
        client.respond(decision)
        client.respond(decision)
    live.error("POST", "respond", {"recommendationId": "unknown", "outcome": "click"})
    after = metrics(install.viewer)
    grown = {name: value - before.get(name, 0) for name, value in after.items()}
    assert grown["kaireon_decisions_total",] == 20
    assert [grown["kaireon_receipts_total", status] for status in ("recorded", "duplicate", "rejected")] == [
        20,
        20,
        1,
    ]
    assert grown["kaireon_request_seconds_count", "score", "200"] == 20
    assert after["kaireon_model_epsilon", model] == pytest.approx(0.1 / 1.02)
    assert ("kaireon_sweep_lag_seconds",) in after
    eventually(lambda: ("kaireon_sweep_age_seconds", "refresh") in metrics(install.viewer))
    assert Http(install.url).error("GET", "/metrics")["status"] == 401


@contextmanager
def writes_blocked(install):
    if url := install.env["KAIREON_DATABASE_URL"]:
        with psycopg.connect(url) as connection:
            connection.execute("LOCK TABLE models_app_decision IN EXCLUSIVE MODE")
            yield
    else:
        with closing(sqlite3.connect(install.folder / "data" / "kaireon.sqlite3", timeout=30)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


def test_a_stalled_database_gives_503s_and_stores_none_of_those(install, live, model):
    def score(_):
        reply = live.pool.request(
            "POST", f"{live.url}/api/v1/algorithm-models/{model}/score", headers={"X-API-Key": live.key}
        )
        return reply.status, reply.headers.get("Retry-After")

    with ThreadPoolExecutor(200) as pool:
        calls = []
        with writes_blocked(install):

            def one_was_refused():
                calls.append(pool.submit(score, None))
                return any(call.done() for call in calls)

            eventually(one_was_refused)
            assert live.ok("GET", "/healthz") == {"status": "ok"}
        replies = [call.result() for call in calls]
    assert set(replies) == {(200, None), (503, "1")}
    assert len(live.get("decisions?limit=100", model)["data"]) == replies.count((200, None))


@pytest.mark.skipif(not POSTGRES_URL, reason="SQLite has one lock for all models")
@pytest.mark.parametrize("strength", ["FOR NO KEY UPDATE", "FOR UPDATE"])
def test_a_locked_model_holds_up_no_other(install, live, strength):
    locked, other = (live.create(key=f"{name}{len(strength)}", rewardWaitSeconds=0)["key"] for name in "lo")
    outcome = {"recommendationId": live.score(locked)["recommendationId"], "outcome": "click"}
    calls = [
        ("respond", outcome),
        (f"algorithm-models/{locked}/score", {"idempotencyKey": "k"}),
        (f"algorithm-models/{locked}/score", {"offerIds": ["a"]}),
    ]
    with ThreadPoolExecutor(12) as pool:
        with psycopg.connect(install.env["KAIREON_DATABASE_URL"]) as connection:
            connection.execute(f"SELECT 1 FROM models_app_algorithmmodel WHERE key = %s {strength}", [locked])
            waiting = [pool.submit(live.send, "POST", *call) for call in calls[::-1] * 4]
            for key in range(20):
                live.respond(live.score(other, idempotencyKey=key), "impression")
            eventually(lambda: sum(pulls for pulls, _ in live.counts(other).values()) == 20, 8)
        assert {call.result()[0] for call in waiting} <= {200, 503}
    live.ok("POST", "respond", outcome)
    assert sum(reward for _, reward in live.counts(locked).values()) == 1
