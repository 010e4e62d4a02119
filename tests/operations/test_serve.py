import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import urllib3

from kaireon.runtime.supervisor import GRACE_SECONDS
from tests.operations.visitors import Visitor
from tests.servers import Http, Install, eventually, free_port

pytestmark = pytest.mark.processes


def members(process):
    """The living processes of a service's group: each id, and its parent's."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,pgid=,stat="], capture_output=True, text=True)
    rows = [line.split() for line in table.stdout.splitlines()]
    group = str(process.popen.pid)
    return {int(pid): int(parent) for pid, parent, pgid, stat in rows if pgid == group and stat[0] != "Z"}


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_first_start_prints_only_our_lines_counts_silence_and_stops_on_ctrl_c(new_install):
    install = new_install
    del install.env["KAIREON_ADMIN_PASSWORD"]
    key, server = install.key(), install.serve()
    api = Http(server.url, key)
    api.create("a", rewardWaitSeconds=0.2)
    api.score()
    eventually(lambda: api.counts() == {"a": (1, 0)})
    api.wait_for_worker()
    eventually(lambda: "running" in server.output)
    saved = install.folder / "data/admin_password"
    assert Visitor().log_in(server.url, saved.read_text().strip()).status == 302

    os.killpg(server.popen.pid, signal.SIGINT)

    assert server.popen.wait(GRACE_SECONDS - 3) == 0
    assert members(server) == {}
    assert server.output.splitlines() == [
        "Created the user admin. This message appears only once.",
        f"  Password: in the file {saved}",
        f"Kaireon is running at {server.url}/",
        f"  Data folder: {install.folder / 'data'}",
        "Ctrl-C stops it.",
    ]
    assert (install.folder / "data/secret_key").stat().st_mode & 0o777 == 0o600
    assert not list(install.folder.glob("kaireon-*"))


def test_only_the_first_process_heeds_a_terminals_signals(install):
    server = install.serve()
    api = Http(server.url, install.key())
    before = members(server)

    for pid in before.keys() - {server.popen.pid}:
        os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGHUP)

    api.create("a")
    api.score()
    api.wait_for_worker()
    assert members(server) == before


def test_a_web_process_is_told_to_stop_once_however_many_signals_come():
    program = """
import asyncio, os, signal
from kaireon.runtime.web_process import StopOnceLoop

loop = StopOnceLoop()
loop.add_signal_handler(signal.SIGTERM, print, "stop")
for _ in range(3):
    loop.call_soon(os.kill, os.getpid(), signal.SIGTERM)
    loop.run_until_complete(asyncio.sleep(0.05))
"""

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "stop\n"


def test_misses_count_without_a_worker_when_only_clicks_are_reported(install):
    api = Http(install.serve("--no-worker", "--workers", 2).url, install.key())
    api.create("abc", modelType="auto")
    decisions = api.score_many(160) + [api.score() for _ in range(40)]
    clicked, late = decisions[::20], decisions[1]
    for decision in clicked:
        api.respond(decision)
    shown, clicks = (Counter(each["offerId"] for each in some) for some in (decisions, clicked))

    def health():
        arms = api.get("health")["arms"]
        return {arm["offerId"]: (arm["pulls"], arm["totalReward"], arm["awaiting"]) for arm in arms}

    assert health() == {
        offer: (clicks[offer], clicks[offer], shown[offer] - clicks[offer]) for offer in "abc"
    }
    assert api.metric('kaireon_model_pulls{model="m"}') == 10

    eventually(lambda: api.get()["modelState"]["totalPulls"] == 200, 15)  # the default wait is 10 s
    assert health() == {offer: (shown[offer], clicks[offer], 0) for offer in "abc"}

    api.respond(late)
    clicks[late["offerId"]] += 1
    assert health() == {offer: (shown[offer], clicks[offer], 0) for offer in "abc"}
    assert api.counts() == {offer: (shown[offer], clicks[offer]) for offer in "abc"}
    assert api.metric('kaireon_model_pulls{model="m"}') == api.metric("kaireon_decisions_total") == 200
    assert api.metric('kaireon_receipts_total{status="recorded"}') == 11
    assert api.metric('kaireon_sweep_age_seconds{sweep="refresh"}') is None
    assert api.metric("kaireon_sweep_lag_seconds") >= 10
    assert install.run("verify").returncode == 0


def test_a_graceful_stop_answers_the_requests_in_flight_and_no_idle_connection_delays_it(install):
    key, server = install.key(), install.serve("--no-worker")
    api = Http(server.url, key)
    api.create("a", rewardWaitSeconds=None)
    answered = []

    def visit():
        with suppress(urllib3.exceptions.HTTPError):
            while True:
                answered.append(api.score()["recommendationId"])

    address = ("127.0.0.1", server.port)
    with socket.create_connection(address, 30) as slow, socket.create_connection(address):
        head = f"POST /api/v1/algorithm-models/m/score HTTP/1.1\r\nHost: k\r\nX-API-Key: {key}\r\n"
        slow.sendall(f"{head}Content-Length: 2\r\n\r\n{{".encode())
        with ThreadPoolExecutor() as pool:
            visitors = [pool.submit(visit) for _ in range(4)]
            eventually(lambda: len(answered) > 50)
            server.popen.terminate()
            for visitor in visitors:
                visitor.result()
        eventually(lambda: refuses(server.port), GRACE_SECONDS - 5)
        slow.sendall(b"}")
        assert slow.recv(4096).startswith(b"HTTP/1.1 200")
        assert server.popen.wait(GRACE_SECONDS - 3) == 0

    count = "from models_app.models import Decision; print(Decision.objects.count())"
    assert int(install.run("shell", "-v0", "-c", count).stdout) == len(answered) + 1


def test_a_child_that_dies_is_started_again_and_none_outlives_a_killed_first_process(install):
    server = install.serve("--workers", 2)
    first = server.popen.pid
    eventually(lambda: "Ctrl-C stops it." in server.output)  # or the banner could come after the log line
    eventually(lambda: len(members(server)) == 7)
    children = {pid for pid, parent in members(server).items() if parent == first}
    victim = min(children - set(members(server).values()))

    os.kill(victim, signal.SIGKILL)
    eventually(lambda: len(now := members(server)) == 7 and victim not in now)
    assert "Starting it again" in json.loads(server.output.splitlines()[-1])["message"]

    server.stop(signal.SIGKILL)
    eventually(lambda: members(server) == {}, GRACE_SECONDS - 3)
    assert refuses(server.port)


def assert_runs_spawned(install, command):
    spawning = "from kaireon.runtime import supervisor; supervisor.START_METHOD = 'spawn'"
    install.program = [sys.executable, "-c", f"{spawning}; from kaireon.cli import main; main()"]
    server = install.serve(command=command)
    eventually(lambda: "Ctrl-C" in server.output)
    key = re.findall(r"Editor key: (\S+)", server.output)[0] if command == "demo" else install.key()
    api = Http(server.url, key)
    api.create("a", rewardWaitSeconds=0.2)
    api.score()
    eventually(lambda: api.counts() == {"a": (1, 0)})
    eventually(lambda: api.get("health")["diagnosedAt"], 60)  # which only a worker sets
    assert server.stop() == 0
    assert '"level"' not in server.output
    assert "Traceback" not in server.output


def test_it_runs_where_processes_are_spawned_as_on_macos(install):
    assert_runs_spawned(install, "serve")


@pytest.mark.always_sqlite
def test_the_demo_runs_where_processes_are_spawned(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ignored = f"postgres://127.0.0.1:{closed.getsockname()[1]}/kaireon"  # the demo has its own
        with Install(tmp_path, DATABASE_URL=ignored) as install:
            assert_runs_spawned(install, "demo")


def refusal(install, *arguments):
    ended = install.run("serve", "--port", free_port(), *arguments)
    assert (ended.returncode, ended.stdout) == (1, "")
    (line,) = ended.stderr.splitlines()
    assert line.startswith("kaireon: ")
    return line


def test_a_port_in_use_is_one_line_and_no_database_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(Install(tmp_path), "--port", taken.getsockname()[1])
    assert not list(tmp_path.rglob("*.sqlite3"))


def test_a_bad_setting_is_one_line_and_nothing_is_made(tmp_path):
    assert "KAIREON_SNAPSHOT_SECONDS" in refusal(Install(tmp_path, SNAPSHOT_SECONDS="soon"))
    assert list(tmp_path.iterdir()) == []


def test_an_unreachable_database_is_one_line_without_its_password(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgres://kaireon:hunter2@127.0.0.1:{closed.getsockname()[1]}/kaireon"
        line = refusal(Install(tmp_path, DATABASE_URL=url))
    assert "KAIREON_DATABASE_URL" in line
    assert "hunter2" not in line


def test_a_folder_that_cannot_be_written_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert "KAIREON_DATA_DIR" in refusal(Install(tmp_path, DATA_DIR=tmp_path / "file/data"))
    assert "No such file" in refusal(Install(tmp_path, DATABASE_URL=f"sqlite:///{tmp_path}/no/kaireon.db"))
