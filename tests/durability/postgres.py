"""A PostgreSQL server of our own, which can be crashed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.servers import free_port


def programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the PATH, or None."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return initdb and Path(initdb).resolve().parent


class OwnPostgres:
    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="kaireon-postgres-")), free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        try:
            if self._user:
                shutil.chown(self.folder, self._user)
            self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self._crash()
        shutil.rmtree(self.folder)

    def crash_and_recover(self):
        self._crash()
        self._start()

    def _start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def _crash(self):
        """Stops every process at once, with no checkpoint."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self.folder / "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
