"""Real `kaireon` processes on throwaway data, for tests and benchmarks."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, build_opener

import psycopg
import urllib3

from tests.support import Calls

POSTGRES_URL = os.environ.get("KAIREON_TEST_DATABASE_URL")
PASSWORD = "a-password-for-tests"
#: Counts the SQLite databases that a run on PostgreSQL would have made there, for tests/databases.py.
run_databases = Counter()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=30, every=0.1):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {check}"
        time.sleep(every)
    return value


@contextmanager
def new_database(server_url=POSTGRES_URL, template="template1"):
    """The URL of a new database on that PostgreSQL server. Without one, "", which means SQLite."""
    if not server_url:
        is_the_runs = server_url is None  # and not "", which asks for SQLite in every run
        run_databases["opened"] += is_the_runs
        try:
            yield ""
        finally:
            run_databases["closed"] += is_the_runs
        return
    name = f"test_kaireon_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def logged_in(url):
    """An opener with the session of `admin`."""
    opener = build_opener(HTTPCookieProcessor())
    form = opener.open(f"{url}/accounts/login/").read().decode()
    token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[0]
    login = {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token}
    opener.open(f"{url}/accounts/login/", urlencode(login).encode()).read()
    return opener


class Http(Calls):
    """Through a socket. Threads can share one."""

    def __init__(self, url, key=None):
        self.url, self.key = url, key
        self.pool = urllib3.PoolManager(maxsize=64, retries=False, timeout=60)

    def request(self, method, path, data, headers):
        headers = {"Authorization": f"Bearer {self.key}", **headers} if self.key else headers
        self.last = reply = self.pool.request(method, self.url + path, body=data or None, headers=headers)
        return reply.status, reply.data

    def metric(self, name):
        """A sample of /metrics, by its name with any labels. None if it is not there."""
        _, text = self.request("GET", "/metrics", b"", {})
        found = re.search(rf"^{re.escape(name)} (.+)", text.decode(), re.MULTILINE)
        return float(found[1]) if found else None

    def wait_for_worker(self, seconds=60):
        """Waits until a worker has taken up every change. Counts cannot show that, as they need no worker."""
        eventually(lambda: self.metric("kaireon_sweep_lag_seconds") == 0, seconds)


class Install:
    """One data folder and its settings. `settings` are KAIREON_* variables without the prefix."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = {"DATA_DIR": self.folder / "data", "ADMIN_PASSWORD": PASSWORD, **settings}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("KAIREON_")}
        self.env |= {f"KAIREON_{name}": str(value) for name, value in settings.items()}
        self.env.pop("PYTHONHASHSEED", None)  # processes must agree although their hashes differ
        self.env["TMPDIR"] = str(self.folder)
        self.program, self.started = [sys.executable, "-m", "kaireon"], []
        self.keys = {}  # by role, those that its database already has

    def run(self, *arguments):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=600)

    def key(self, role="admin"):
        if role in self.keys:
            return self.keys[role]
        made = self.run("create_key", role, "--role", role)
        assert made.returncode == 0, made.stderr
        return made.stdout.strip()

    def start(self, *arguments):
        self.started.append(Process(self, arguments))
        return self.started[-1]

    def serve(self, *options, port=None, command="serve", wait=True):
        port = port or free_port()
        process = self.start(command, "--port", port, *options)
        process.port, process.url = port, f"http://127.0.0.1:{port}"
        return process.ready() if wait else process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()


class Process:
    """A `kaireon` command and its children, in a process group of their own."""

    def __init__(self, install, arguments):
        self.log = install.folder / f"{arguments[0]}-{len(install.started)}.log"
        command = [*install.program, *map(str, arguments)]
        with self.log.open("w") as log:
            self.popen = subprocess.Popen(
                command, env=install.env, stdout=log, stderr=log, start_new_session=True
            )
        self.killed = False

    @property
    def output(self):
        return self.log.read_text()

    def ready(self):
        def answers():
            assert self.popen.poll() is None, self.output
            with suppress(urllib3.exceptions.HTTPError):
                return urllib3.request("GET", f"{self.url}/healthz", retries=False).status == 200

        eventually(answers, 120)
        return self

    def stop(self, signum=signal.SIGTERM):
        """Signals the first process alone, and gives its exit code."""
        self.popen.send_signal(signum)
        return self.popen.wait(30)

    def kill(self):
        """kill -9 of the whole service."""
        if not self.killed:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()
            self.killed = True
