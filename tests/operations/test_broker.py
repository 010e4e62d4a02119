import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
from celery import Celery
from django.core.exceptions import ImproperlyConfigured
from kombu.exceptions import OperationalError

from kaireon import broker, environment
from kaireon.celery import Scheduler, app
from tests.certificates import Certificate
from tests.operations.services import redis_server
from tests.ready import ready_install
from tests.servers import Http, Install, eventually, free_port


@contextmanager
def serving(handle):
    """A TCP server on loopback that calls `handle` with each connection. Gives its port."""

    def handler(connection, *_):
        with suppress(OSError):
            handle(connection)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


class Relay:
    """Passes bytes on. `go_silent` makes the connections that are open swallow them, as a dead NAT does."""

    def __init__(self, port):
        self.port, self.era = port, 0

    def go_silent(self):
        self.era += 1

    def __call__(self, client):
        era = self.era
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if era == self.era:
                        (server if source is client else client).sendall(data)


@pytest.mark.parametrize("url", ["rediss://{}/0", "rediss://{}/0?ssl_ca_certs={}", "amqps://{}//"])
@pytest.mark.parametrize(
    ("name", "is_trusted", "is_accepted"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:other.example.com", True, False)],
)
def test_tls_needs_a_trusted_certificate_for_that_host(
    tmp_path, monkeypatch, url, name, is_trusted, is_accepted
):
    (tmp_path / "other").mkdir()
    certificate, heard = Certificate(tmp_path, name), []
    trusted = certificate if is_trusted else Certificate(tmp_path / "other", name)
    if "ssl_ca_certs" not in url:
        monkeypatch.setenv("SSL_CERT_FILE", str(trusted.file))

    def listen(connection):
        with certificate.server_context().wrap_socket(connection, server_side=True) as secure:
            heard.append(secure.recv(100))

    with serving(listen) as port, Celery(fixups=[], set_as_current=False) as own:
        own.conf.update(broker.celery_settings(url.format(f"127.0.0.1:{port}", trusted.file), tmp_path))
        with pytest.raises(OperationalError) as ended:
            own.connection_for_write().ensure_connection(max_retries=0)
    assert any(heard) == is_accepted
    assert ("CERTIFICATE_VERIFY_FAILED" in str(ended.value)) != is_accepted


def test_options_that_would_turn_off_amqps_checks_are_refused(monkeypatch):
    monkeypatch.setenv("KAIREON_BROKER_URL", "amqps://127.0.0.1//?ssl=1")
    with pytest.raises(ImproperlyConfigured, match="SSL_CERT_FILE"):
        environment.broker("KAIREON_BROKER_URL")


def test_beat_keeps_its_pace_when_the_clock_steps_back(monkeypatch):
    sent, elapsed = [], 0
    monkeypatch.setattr("kaireon.celery.time", type("Time", (), {"monotonic": lambda: elapsed}))
    monkeypatch.setattr(Scheduler, "producer", None)
    monkeypatch.setattr(Scheduler, "apply_async", lambda _, entry, **__: sent.append(entry))
    scheduler = Scheduler(app)
    assert scheduler.tick() == 1
    assert {entry.name for entry in sent} == set(app.conf.beat_schedule)
    assert not any("expires" in entry.options for entry in sent), "a worker would judge it by its own clock"
    sent.clear()
    monkeypatch.setattr(app, "now", lambda: datetime.now(UTC) - timedelta(hours=1))
    elapsed = 1
    scheduler.tick()
    assert {"refresh", "jobs"} <= {entry.name for entry in sent} < set(app.conf.beat_schedule)


@pytest.mark.processes
@pytest.mark.always_sqlite
def test_sweeps_outlive_silent_connections_and_ignore_celerys_variables(tmp_path):
    relay = Relay(free_port())
    with (
        redis_server(relay.port, tmp_path),
        serving(relay) as port,
        ready_install(tmp_path, "", BROKER_URL=f"redis://127.0.0.1:{port}/0") as install,
    ):
        for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "CONFIG_MODULE", "LOADER"):
            install.env[f"CELERY_{name}"] = "memory://"
        api = Http(install.serve().url, install.key())
        api.create("a", rewardWaitSeconds=0.1)
        api.score()
        eventually(lambda: api.counts() == {"a": (1, 0)})
        api.wait_for_worker()
        relay.go_silent()
        time.sleep(0.2)  # for a sweep that had its reminder already
        api.score()
        eventually(lambda: api.counts() == {"a": (2, 0)})
        api.wait_for_worker(90)


@pytest.mark.processes
@pytest.mark.always_sqlite
@pytest.mark.parametrize(("command", "database"), [("worker", 0), ("serve", 3)])
def test_redis_in_cluster_mode_is_refused_in_one_line(tmp_path, command, database):
    port = free_port()
    with redis_server(port, tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()):
        options = ["--port", free_port()] if command == "serve" else []
        ended = Install(tmp_path, BROKER_URL=f"redis://127.0.0.1:{port}/{database}").run(command, *options)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert line.startswith("kaireon: KAIREON_BROKER_URL names a Redis in cluster mode")
