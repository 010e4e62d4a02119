"""Following the feed with the Python client, and the example as a program."""

import sqlite3
from contextlib import closing

import pytest

from examples import warehouse
from kaireon.client import Unavailable
from tests.feed.readers import InProcessClient, ids, scored


def test_only_a_follower_waits_out_an_outage(api):
    api.create()
    client, made, failures = InProcessClient(api), scored(api, 3), []

    def request(*arguments):
        if failures:
            raise failures.pop()
        return api.ok(*arguments)

    client.request = request
    pages = client.events("m", limit=2, poll_seconds=0)
    first = next(pages)
    failures.append(Unavailable("no_reply", "timed out"))
    assert ids(first.events + next(pages).events + next(pages).events) == made
    assert scored(api, 1) == ids(next(pages).events)
    failures.append(Unavailable("no_reply", "timed out"))
    with pytest.raises(Unavailable):
        next(client.events(after=first.cursor))


def test_the_example_goes_on_where_it_stopped(api, live_server, tmp_path, monkeypatch):
    api.create("a")
    monkeypatch.setenv("KAIREON_KEY", api.key)
    monkeypatch.setattr("sys.argv", ["warehouse", str(tmp_path / "copy"), "--url", live_server.url])
    for _ in range(2):
        api.respond(api.score())
        warehouse.main()
    with closing(sqlite3.connect(tmp_path / "copy")) as copy:
        assert copy.execute("SELECT * FROM counts").fetchall() == [("m", "a", 2, 2)]
