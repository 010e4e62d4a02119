"""A client that stalls holds none of Django's threads."""

import asyncio
from io import BytesIO

import pytest

from models_app.api import receiving, site
from models_app.errors import KaireonError
from tests.support import on_a_loop

PIECES = [bytes([n]) * 40_000 for n in range(30)]


def application(environ, start_response):
    start_response("302 Found" if environ["PATH_INFO"] == "/files/private" else "200 OK", [])
    yield environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
    if environ["PATH_INFO"] == "/long":
        yield from PIECES
    if environ["PATH_INFO"] == "/broken":
        raise ValueError("a fault")


async def call(
    server, path="/", *, body=(b"",), ends=True, reading=None, query=b"", sent=None, announced=False
):
    """The reply's body. The request stalls unless it `ends`, and the client reads once `reading` is set."""
    scope = {"type": "http", "method": "POST", "http_version": "1.1", "headers": []}
    if announced:
        scope["headers"] = [(b"content-length", b"%d" % sum(map(len, body)))]
    pieces, sent = list(body), [] if sent is None else sent

    async def receive():
        if not pieces:
            await asyncio.Event().wait()
        return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces) or not ends}

    async def send(message):
        if reading:
            await reading.wait()
        sent.append(message)

    await server.answer(scope | {"path": path, "query_string": query}, receive, send)
    return b"".join(message.get("body", b"") for message in sent)


def test_stalled_senders_and_readers_leave_the_threads_free():
    async def run():
        server, reading = site.Site(application), asyncio.Event()
        senders = [asyncio.create_task(call(server, ends=False)) for _ in range(site.MAX_SITE_REQUESTS + 1)]
        readers = [asyncio.create_task(call(server, "/long", reading=reading)) for _ in range(9)]
        await asyncio.sleep(0)
        assert await asyncio.wait_for(call(server, body=PIECES), 10) == b"".join(PIECES)
        assert not any(task.done() for task in senders + readers)
        reading.set()
        assert set(await asyncio.gather(*readers)) == {b"".join(PIECES)}

    on_a_loop(run())


@pytest.mark.parametrize(
    ("request_", "status"),
    [({"ends": False}, 408), ({"body": PIECES * 2}, 413), ({"query": "q=é".encode()}, 400)],
)
def test_a_request_that_cannot_be_read_is_refused(monkeypatch, request_, status):
    monkeypatch.setattr(receiving, "IDLE_SECONDS", 0.01)
    with pytest.raises(KaireonError) as refusal:
        on_a_loop(call(site.Site(application), **request_))
    assert refusal.value.status == status


@pytest.mark.parametrize(
    ("path", "read"), [("/files/import", b"".join(PIECES * 2)), ("/files/private", b"")], ids=["in", "out"]
)
def test_a_large_upload_is_read_only_from_someone_who_can_open_its_page(path, read):
    assert on_a_loop(call(site.Site(application), path, body=PIECES * 2, announced=True)) == read


@pytest.mark.parametrize(("length", "unread"), [(4, 1), (0, 0), (3, 0)])
def test_a_body_of_the_announced_length_does_not_wait_for_a_last_empty_message(length, unread):
    pieces, body = [b"ab", b"cd", b""], BytesIO()

    async def receive():
        return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

    on_a_loop(receiving.receive_body(receive, body, None, length))
    assert (body.getvalue(), len(pieces)) == (b"abcd", unread)


def test_a_reply_that_breaks_off_is_never_ended():
    sent = []
    with pytest.raises(ValueError, match="a fault"):
        on_a_loop(call(site.Site(application), "/broken", sent=sent))
    assert all(message.get("more_body") for message in sent[1:])
