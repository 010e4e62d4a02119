"""The fast path reads no more of a body than it must, and waits for none without limit."""

import asyncio
import json

import pytest

from models_app.api import fast_path
from models_app.api.auth import Caller
from models_app.core.scope import Scope
from models_app.errors import Unauthenticated
from tests.virtual_time import VirtualLoop

SCORE = "/api/v1/algorithm-models/m/score"
SITE = "https://shop.example.com"
CALLERS = {
    "client": Caller("key", "client"),
    "browser": Caller("key", "browser", Scope(("m",), published=True), frozenset([SITE])),
}


@pytest.fixture
def post(monkeypatch):
    def trusted_caller(secret):
        if secret not in CALLERS:
            raise Unauthenticated("invalid_key", "")
        return CALLERS[secret]

    monkeypatch.setattr(fast_path, "trusted_caller", trusted_caller)

    def post(path, key, *, announced=None, piece=b" " * 1024, pause=0):
        """Sends a body that never ends. Gives the error's code, the KB that were read, and the seconds."""
        loop, pieces, sent = VirtualLoop(), [], []
        headers = {"origin": SITE, "x-api-key": key, "content-length": announced}
        pairs = [(name.encode(), str(value).encode()) for name, value in headers.items() if value]
        scope = {"method": "POST", "path": path, "query_string": b"", "headers": pairs}

        async def receive():
            await asyncio.sleep(pause)
            pieces.append(piece)
            return {"type": "http.request", "body": piece, "more_body": True}

        async def send(message):
            sent.append(message)

        loop.play(fast_path.FastPath(site=None)(scope, receive, send))
        return json.loads(sent[1]["body"])["error"]["code"], sum(map(len, pieces)) // 1024, round(loop.time())

    return post


@pytest.mark.parametrize(
    ("path", "key", "code"),
    [
        (SCORE, None, "unauthenticated"),
        (SCORE, "wrong", "invalid_key"),
        (f"{SCORE}/bulk", "browser", "forbidden"),
    ],
)
def test_a_caller_is_refused_before_the_body_is_read(post, path, key, code):
    assert post(path, key, pause=3600) == (code, 0, 0)


def test_a_refused_body_is_discarded_so_that_its_sender_can_finish_but_not_for_long(post):
    code, kilobytes, seconds = post(SCORE, "wrong", piece=b" " * 65536)
    assert (code, 2048 < kilobytes < 8192, seconds) == ("invalid_key", True, 0)


@pytest.mark.parametrize(
    ("path", "key", "kilobytes"),
    [
        ("/api/v1/beacon", None, 2),
        (SCORE, "browser", 16),
        ("/api/v1/recommend", "browser", 16),
        ("/api/v1/respond", "browser", 16),
        ("/api/v1/respond", "client", 128),
        ("/api/v1/respond/bulk", "client", 2048),
        (SCORE, "client", 2048),
    ],
)
def test_a_body_is_read_only_as_far_as_its_limit(post, path, key, kilobytes):
    assert post(path, key) == ("too_large", kilobytes + 1, 0)
    assert post(path, key, announced=kilobytes * 1024 + 1, pause=3600) == ("too_large", 0, 0)


@pytest.mark.parametrize(("piece", "pause"), [(b" ", 3600), (b" ", 1)], ids=["stalled", "trickling"])
def test_a_body_that_does_not_come_is_given_up_on(post, piece, pause):
    assert post("/api/v1/beacon", None, piece=piece, pause=pause) == ("request_timeout", 0, 30)


def test_a_slow_but_steady_body_is_read_on(post):
    assert post(SCORE, "client", piece=b" " * 8192, pause=1) == ("too_large", 2056, 257)
