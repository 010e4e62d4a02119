"""Redis and PgBouncer servers of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.servers import eventually, free_port
from tests.support import missing


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(program, *arguments, port, folder, user=None):
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if not path:
        missing(f"{program} is not installed.")
    command, log = [path, *map(str, arguments)], Path(folder, f"{program}.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, user=user, stdout=output, stderr=output) as server,
    ):
        try:
            eventually(lambda: is_listening(port) or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield
        finally:
            server.kill()


def redis_server(port, folder, *options):
    arguments = ["--bind", "127.0.0.1", "--port", port, "--save", "", *options]
    return running("redis-server", *arguments, port=port, folder=folder)


@contextmanager
def pgbouncer(url, mode):
    """The URL of the same database behind a PgBouncer with this pool mode."""
    server, port = urlsplit(url), free_port()
    login = f"user={server.username}" + (f" password={server.password}" if server.password else "")
    lines = [
        "[databases]",
        f"* = host={server.hostname} port={server.port or 5432} {login}",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = any",
        f"pool_mode = {mode}",
        "server_round_robin = 1",  # so that a client's next transaction does meet another server process
        f"default_pool_size = {5 if mode == 'transaction' else 40}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pgbouncer.ini").write_text("\n".join(lines))
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)
        with running("pgbouncer", "pgbouncer.ini", port=port, folder=folder, user=user):
            yield server._replace(netloc=f"{server.username}@127.0.0.1:{port}").geturl()
