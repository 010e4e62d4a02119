import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

import kaireon.client
from kaireon.client import Client, Decision, Outcome, bodies
from tests.client.service import RECEIPT, stand_in
from tests.servers import eventually

DOWN = (503, "database_unavailable")


def leave(service, spool, *ids, key="k"):
    """Tracks outcomes that stay in the spool."""
    service.error = DOWN
    with Client(service.url, key, spool=spool) as client:
        for id_ in ids:
            client.track(id_, "click")
        client.track_by_customer("click", customer_id="kim", offer_id="a")
    service.error = None


@pytest.mark.parametrize("error", [DOWN, (401, "invalid_key"), (403, "forbidden"), (404, "not_found")])
def test_outcomes_keep_their_order_and_time_until_the_service_takes_them(service, tmp_path, error):
    service.error, began = error, datetime.now(UTC)
    with Client(service.url, "k", spool=tmp_path / "spool") as client:
        (
            client.track("1", "click"),
            client.track(Decision("a", fallback=True), "click"),
            client.track(None, "click"),
        )
        client.track("2", reward=1, timestamp="2026-01-01T00:00:00Z")
        tracked = datetime.now(UTC)
        assert not client.flush(0.1)
        assert {each.stat().st_mode & 0o077 for each in tmp_path.rglob("*")} == {0}
        service.error = None
        assert client.flush()
    assert (service.ids, client.lost, list(tmp_path.rglob("*.json"))) == (["1", "2"], 0, [])
    assert began <= datetime.fromisoformat(service.taken[0]["timestamp"]) <= tracked
    assert service.taken[1]["timestamp"] == "2026-01-01T00:00:00Z"


def test_a_refused_or_damaged_outcome_is_reported_and_holds_up_no_other(service, tmp_path, caplog):
    leave(service, tmp_path, "damaged", "1", "unknown", "huge", "2")
    min(tmp_path.rglob("*.json")).write_bytes(b"")
    service.unknown = {"unknown"}
    with Client(service.url, "k", spool=tmp_path) as client:
        assert client.flush()
    assert (service.ids, client.lost, list(tmp_path.rglob("*.json"))) == (["1", "2", "kim"], 3, [])
    assert "click for unknown was refused: unknown_recommendation" in caplog.text


def test_a_new_key_delivers_what_it_can_place_and_another_server_gets_nothing(
    service, tmp_path, caplog, monkeypatch
):
    leave(service, tmp_path, "1", "out of scope", key="old")
    with monkeypatch.context() as patch, stand_in() as other:
        patch.setattr("kaireon.client.delivery._LEFT_BEHIND_SECONDS", 0)
        with Client(other.url, "old", spool=tmp_path) as client:
            assert (client.flush(), other.requests) == (True, 0)
    assert "tracked with another URL" in caplog.text
    service.unknown = {"out of scope"}
    with Client(service.url, "narrow", spool=tmp_path) as client:
        assert (client.flush(), service.ids, client.lost) == (True, ["1"], 0)
    assert len(list(tmp_path.rglob("*.json"))) == 2


def test_early_outcomes_log_one_warning(service, caplog, monkeypatch):
    monkeypatch.setitem(RECEIPT, "reason", "early")
    with Client(service.url, "k") as client:
        client.track("1", "click"), client.track("2", "click")
    assert caplog.text.count("ignored as early") == 1


def test_closing_waits_little_for_what_is_in_the_spool(service, tmp_path):
    service.awake.clear()
    with Client(service.url, "k", spool=tmp_path) as client:
        client.track("1", "click")
        began = time.monotonic()
    assert (time.monotonic() - began < 4, len(list(tmp_path.rglob("*.json")))) == (True, 1)


def test_closing_outlasts_a_failure_for_what_is_only_in_memory(service, caplog):
    def recover():
        eventually(lambda: "are waiting" in caplog.text)
        service.error = None

    service.error = DOWN
    with ThreadPoolExecutor() as pool, Client(service.url, "k") as client:
        pool.submit(recover)
        client.track("1", "click")
    assert service.ids == ["1"]


def test_track_knows_every_field_of_an_outcome():
    assert set(bodies._TRACKED) == set(Outcome.__annotations__)


@pytest.mark.parametrize(
    ("trouble", "kept"), [("no spool", 2), ("full spool", 4), ("full disk", 2), ("no folder", 2)]
)
def test_without_room_in_a_spool_memory_fills_up_and_then_the_loss_is_reported(
    service, tmp_path, caplog, monkeypatch, trouble, kept
):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if trouble == "full disk":
        monkeypatch.setattr(os, "rename", no_space)
    if trouble == "no folder":
        (tmp_path / "spool").touch()
    service.error = DOWN
    with Client(
        service.url, "k", spool=None if trouble == "no spool" else tmp_path / "spool", backlog=2
    ) as client:
        client.flush()
        for id_ in "123456":
            client.track(id_, "click")
        service.error = None
        assert client.flush()
    assert (service.ids, client.lost, list(tmp_path.rglob("*.part"))) == ([*"123456"[:kept]], 6 - kept, [])
    assert caplog.text.count("The backlog is full") == 1
    assert caplog.text.count("takes no outcomes") == (trouble != "no spool")


def test_a_client_that_hangs_in_its_turn_blocks_no_track(service, tmp_path):
    service.awake.clear()
    with (
        Client(service.url, "k", spool=tmp_path) as first,
        Client(service.url, "k", spool=tmp_path) as second,
    ):
        first.track("1", "click")
        assert not first.flush(0.1)
        second.track("2", "click")
        assert (second.flush(0.1), len(list(tmp_path.rglob("*.json")))) == (False, 2)
        service.awake.set()
        assert (second.flush(), service.ids) == (True, ["1", "2"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": None}, "Give an outcome"),
        ({"decision": {"offerId": "a"}}, "decision must be"),
        ({"rewrad": 1}, "no field 'rewrad'"),
        ({"reward": "1"}, "reward must be"),
        ({"reward": float("nan")}, "Out of range"),
        ({"measures": {"cost": "low"}}, "cost must be"),
        ({"timestamp": "2026-01-01T00:00:00"}, "time zone"),
        ({"context": {"user": object()}}, "cannot be sent"),
        ({"context": {"text": "x" * 200_000}}, "128 KB"),
    ],
)
def test_a_bad_argument_raises_at_once(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Client("http://127.0.0.1", "k").track(**{"decision": "1", "outcome": "click", **arguments})


@pytest.mark.processes
@pytest.mark.always_sqlite
def test_a_copy_of_the_folder_delivers_at_exit_also_after_a_fork_with_its_locks_held(service, tmp_path):
    shutil.copytree(Path(kaireon.client.__file__).parent, tmp_path / "bandit")
    code = """if True:
        import os, sys, threading
        sys.modules["kaireon"] = None
        from bandit import Client
        client = Client(sys.argv[1], "k", score_timeout=30)
        tracker, held, forked = client._tracker.get(), threading.Event(), threading.Event()
        def hold():
            with tracker._changed, tracker._delivery.memory._lock, client._fallbacks._seen._lock.get():
                client.track("parent", "click")
                held.set(), forked.wait()
        threading.Thread(target=hold).start(), held.wait()
        if os.fork():
            forked.set(), os.wait()
        else:
            client.track(client.score("m"), "click")
    """
    subprocess.run([sys.executable, "-c", code, service.url], cwd=tmp_path, check=True, timeout=60)
    assert sorted(service.ids) == ["parent", "r"]
