"""The clients against `kaireon serve`: nothing is lost, and nothing is counted twice."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from pathlib import Path

import pytest

from kaireon.client import ApiError, AsyncClient, Client
from tests.ready import ready_install
from tests.servers import Http, eventually

pytestmark = [pytest.mark.processes, pytest.mark.always_sqlite]
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ready_install(tmp_path_factory.mktemp("client"), server_url="") as install:
        yield Http(install.serve().url, install.key())


@pytest.mark.parametrize("has_spool", [False, True])
def test_gunicorns_preloaded_workers(api, tmp_path, has_spool):
    model = api.create("a", key=f"site-{has_spool}")["key"]
    arguments = api.url, api.key, model, str(tmp_path / "spool") if has_spool else None
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=2", "--threads=2", f"--bind=fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", *options, f"tests.client.forking_site:make{arguments}"]
        env = {**os.environ, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
        with subprocess.Popen(command, env=env, cwd=ROOT, pass_fds=[listener.fileno()]) as gunicorn:
            site = Http(f"http://127.0.0.1:{listener.getsockname()[1]}")
            try:
                with ThreadPoolExecutor(4) as pool:
                    pages = set(
                        pool.map(lambda _: site.request("GET", "/", b"", {"Connection": "close"}), range(60))
                    )
            finally:
                gunicorn.terminate()
    assert (pages, api.counts(model)) == ({(200, b"shown")}, {"a": (61, 61)})
    assert api.get("health", model)["outcomes"]["duplicate"] == 0


def test_two_processes_that_share_a_spool_are_killed_while_they_deliver(api, tmp_path):
    api.create("a", key="killed", rewardType="continuous")
    ids = [each["recommendationId"] for each in api.score_many(1000, "killed")]
    code = """if True:
        import sys, time
        from kaireon.client import Client
        from kaireon.client.stores import Spool
        def die_after_the_servers_commit(*_):
            print("answered", flush=True), time.sleep(60)
        Spool.remove = die_after_the_servers_commit
        client = Client(sys.argv[1], sys.argv[2], spool=sys.argv[3])
        for id_ in sys.argv[4:]:
            client.track(id_, reward=2)
        print("tracked", flush=True), time.sleep(60)
    """
    log = tmp_path / "log"
    with log.open("a") as output:
        command = [sys.executable, "-c", code, api.url, api.key, tmp_path / "spool"]
        processes = [subprocess.Popen([*command, *ids[half::2]], stdout=output) for half in (0, 1)]
    try:
        eventually(lambda: log.read_text().count("tracked") == 2 and "answered" in log.read_text())
    finally:
        for process in processes:
            process.kill()
    assert [process.wait() for process in processes] == [-signal.SIGKILL] * 2
    with Client(api.url, api.key, spool=tmp_path / "spool") as client:
        assert (client.flush(60), client.lost) == (True, 0)
    assert (api.counts("killed"), list(tmp_path.rglob("*.json"))) == ({"a": (1000, 2000)}, [])


def test_every_kind_of_outcome_counts_once_when_it_is_delivered_again(api, tmp_path):
    api.create("a", key="twice", rewardType="continuous", metrics={"cost": {"kind": "measure"}})
    with Client(api.url, "krn_revoked", spool=tmp_path / "spool") as client:
        id_ = api.score("twice", customerId="kim")["recommendationId"]
        client.track(id_, "impression"), client.track(id_, reward=1), client.track(id_, measures={"cost": 3})
        client.track(id_, "convert", conversion_value=10, idempotency_key="order-1")
        for customer in ("kim", "kim", "never scored"):
            client.track_by_customer(
                "convert", customer_id=customer, offer_id="a", model_key="twice", reward=100
            )
        client.track_by_customer("refund", customer_id="kim", model_key="twice", conversion_value=5, reward=5)
    for copy in ("first", "second"):
        with Client(api.url, api.key, spool=shutil.copytree(tmp_path / "spool", tmp_path / copy)) as client:
            assert (client.flush(60), client.lost, list((tmp_path / copy).rglob("*.json"))) == (True, 0, [])
        assert api.counts("twice") == {"a": (2, 306)}
        assert sum(each["outcomeCount"] for each in api.get("decisions", "twice")["data"]) == 8


def test_under_asyncio_until_the_campaign_ends(api, tmp_path):
    api.create({"a": {"payload": {"title": "Sale"}}}, key="async")

    async def visit(client):
        await client.track(await client.score("async", fallback="a"), "click")

    async def campaign():
        async with AsyncClient(api.url, api.key, score_timeout=60, spool=tmp_path) as client:
            await asyncio.gather(*(visit(client) for _ in range(50)))
            assert await client.flush(60)
            assert [each["totalPulls"] async for each in client.models(search="async")] == [50]
            events = []
            async with aclosing(client.events("async", limit=30, poll_seconds=0.01)) as pages:
                while sum(each["type"] == "outcome" for each in events) < 50:
                    events += (await anext(pages)).events
            await client.change_arm("async", "a", ends_at="2020-01-01T00:00:00Z")
            with pytest.raises(ApiError, match="unknown_model"):
                await client.score("typo", fallback="a")
            return await client.score("async", fallback="a")

    ended = asyncio.run(campaign())
    assert (ended.fallback_reason, ended.payload) == ("no_eligible_offer", {"title": "Sale"})
    assert api.counts("async") == {"a": (50, 50)}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_node_example_outlasts_an_outage(api):
    api.create({"a": {"payload": "Sale"}}, key="node")
    example, env = ROOT / "examples" / "node_client.mjs", {**os.environ, "KAIREON_KEY": api.key}
    code = f"""
        import {{ connect }} from "{example.as_uri()}";
        const kaireon = connect("{api.url}", process.env.KAIREON_KEY, {{ scoreMs: 60000, probeMs: 60000 }});
        const decision = await kaireon.score("node", "a"), real = fetch;
        const typo = await kaireon.score("typo", "a").catch((error) => error.code);
        let tries = 0, last;
        globalThis.fetch = async () => {{ tries++; throw new Error("down"); }};
        for (let page = 0; page < 9; page++) last = await kaireon.score("node", "a");
        globalThis.fetch = async (...call) => {{
            await real(...call);
            globalThis.fetch = real;
            throw new Error("the reply is lost");
        }};
        kaireon.track(decision, "dismiss", {{ context: {{ title: "half an emoji: \\ud83d" }} }});
        for (const each of [last, {{ recommendationId: "unknown" }}, decision]) kaireon.track(each, "click");
        console.log(JSON.stringify([typo, tries, last.fallback, last.payload, await kaireon.flush(60000)]));
    """
    printed = subprocess.check_output(["node", "--input-type=module", "-e", code], env=env, timeout=120)
    assert json.loads(printed) == ["unknown_model", 3, True, "Sale", True]
    assert (
        subprocess.check_output(["node", example, f"{api.url}/", "node", "b"], env=env, timeout=60) == b"a\n"
    )
    assert api.counts("node") == {"a": (2, 2)}
