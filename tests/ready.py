"""Installs on a copy of a database that was set up once, for tests that are not about a first start."""

import fcntl
import os
import shutil
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.servers import PASSWORD, POSTGRES_URL, Install, new_database

#: The variable that tells parallel test processes where the run's databases to copy are.
_FOLDER = "KAIREON_TEST_ORIGINALS"
_SET_UP = f"""
from models_app.accounts.keys import create_key
from models_app.db.setup import migrate
from models_app.models import User
migrate()
User.objects.create_superuser("admin", password={PASSWORD!r})
for role in ("admin", "viewer"):
    print(role, create_key(name=role, role=role, actor="tests")[1])
"""


@contextmanager
def originals():
    """Provides the folder of databases to copy, for the whole run. Only the first process owns it."""
    if _FOLDER in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="kaireon-originals-") as parent:
        os.environ[_FOLDER] = str(Path(parent, f"test_kaireon_{uuid.uuid4().hex[:12]}"))
        try:
            yield
        finally:
            folder = Path(os.environ.pop(_FOLDER))
            if (folder / "postgres").exists():
                _run(POSTGRES_URL, f"DROP DATABASE IF EXISTS {folder.name} WITH (FORCE)")


@contextmanager
def ready_install(folder, server_url=POSTGRES_URL, **settings):
    """A migrated install with the user `admin` and two keys. Without a `server_url` it is on SQLite."""
    original, keys = _original(server_url)
    with (
        new_database(server_url, template=original.parent.name) as url,
        Install(folder, DATABASE_URL=url, **settings) as install,
    ):
        if not server_url:
            shutil.copytree(original / "data", install.folder / "data")
        install.keys = keys
        yield install


def _original(server_url):
    folder = Path(os.environ[_FOLDER], "postgres" if server_url else "sqlite")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "keys").open("a+") as keys:
        fcntl.flock(keys, fcntl.LOCK_EX)
        keys.seek(0)
        if not (text := keys.read()):
            text = _set_up(folder, server_url)
            keys.write(text)
    return folder, dict(map(str.split, text.splitlines()))


def _set_up(folder, server_url):
    url, name = "", folder.parent.name
    if server_url:
        _run(server_url, f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
        url = urlsplit(server_url)._replace(path=f"/{name}").geturl()
    made = Install(folder, DATABASE_URL=url).run("shell", "-v0", "-c", _SET_UP)
    assert made.returncode == 0, made.stderr
    return made.stdout


def _run(server_url, *statements):
    with psycopg.connect(server_url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)
