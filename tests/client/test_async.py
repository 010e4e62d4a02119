import asyncio
import inspect
import threading

from kaireon.client import AsyncClient, Client
from kaireon.client.stores import Spool


def test_it_has_every_call_with_the_same_arguments():
    def calls(kind):
        functions = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(each).parameters for name, each in functions if name[0] != "_"}

    assert calls(AsyncClient) == calls(Client)


def test_waiting_for_a_thread_counts_towards_the_timeout_and_slow_calls_delay_no_score(service):
    async def visit():
        async with AsyncClient(service.url, "k", score_timeout=0.5, timeout=600, retries=0) as client:
            service.awake.clear()
            slow = [asyncio.ensure_future(client.respond("1", "click")) for _ in range(40)]
            served = await asyncio.gather(*(client.score("m", fallback="a") for _ in range(100)))
            for each in slow:
                each.cancel()
            await asyncio.sleep(0)
            service.awake.set()
            return {each.fallback for each in served}, (await client.score("m", fallback="a")).fallback_reason

    assert asyncio.run(visit()) == ({True}, "circuit_open")


def test_a_slow_disk_leaves_the_loop_free_and_a_cancelled_track_is_kept(service, tmp_path, monkeypatch):
    put, disk = Spool.put, threading.Event()
    monkeypatch.setattr(Spool, "put", lambda *arguments: (disk.wait(30), put(*arguments)))

    async def visit():
        async with AsyncClient(service.url, "k", spool=tmp_path) as client:
            tracks = [asyncio.ensure_future(client.track(id_, "click")) for id_ in "12"]
            await asyncio.sleep(0.01)
            assert [each.cancel() for each in tracks] == [True, True]
            await asyncio.sleep(0.01)
            disk.set()
            return await client.flush(), service.ids

    assert asyncio.run(visit()) == (True, ["1", "2"])
