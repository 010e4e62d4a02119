"""The `kaireon` program: Django's management commands, with one-line errors for bad settings."""

import atexit
import fcntl
import gc
import os
import shutil
import signal
import sys
import tempfile

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from kaireon import __version__
from models_app.errors import KaireonError

USAGE = """\
usage: kaireon COMMAND [options]      (kaireon COMMAND --help explains one)

Run
  demo           example models and simulated traffic, in a throwaway data folder
  serve          the web server, the worker and its schedule
  worker         the worker and its schedule alone
Operate
  create_key     issue an API key
  verify         recount every arm from the ledger
  copy_database  move all data from SQLite to PostgreSQL
Files
  import         give a model an opening balance
  assign         score each customer in a table
  respond        report a table of outcomes
  export         write out a model, its arms, decisions or snapshots
Study
  plan           how long each policy needs to name a winner
  simulate       compare policies on simulated traffic
  evaluate       estimate what another policy would have earned

Django's own commands, such as changepassword and check, work too: `kaireon help` lists them."""


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else USAGE)
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "kaireon.settings"
    # Our arrays are small, and a pool of BLAS threads in every process only costs memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if command == "demo":
        _use_throwaway_data()
    if command in ("serve", "demo"):
        # prometheus_client reads this when it is imported.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = _scratch_folder("metrics")
    # Imports create many long-lived objects, so pause the garbage collector and then freeze them.
    gc.disable()
    try:
        settings.INSTALLED_APPS  # noqa: B018 - reads the settings here, where their errors are caught
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"kaireon: {error}")
    gc.freeze()
    gc.enable()
    try:
        execute_from_command_line(["kaireon", *sys.argv[1:]])
    except KaireonError as error:  # from one of Django's own commands, such as changepassword
        sys.exit(f"kaireon: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _use_throwaway_data() -> None:
    for name in [name for name in os.environ if name.startswith("KAIREON_OIDC_")]:
        del os.environ[name]
    for name in ("DATABASE_URL", "BROKER_URL", "ALERT_WEBHOOK_URL", "PUBLIC_URL", "SECRET_KEY"):
        os.environ.pop(f"KAIREON_{name}", None)
    os.environ["KAIREON_DATA_DIR"] = _scratch_folder("demo")
    os.environ.setdefault("KAIREON_SNAPSHOT_SECONDS", "5")


def _scratch_folder(purpose: str) -> str:
    """Makes a temporary folder, which is removed when this process exits but not when a forked child does."""
    folder, owner = tempfile.mkdtemp(prefix=f"kaireon-{purpose}-"), os.getpid()
    # systemd clears old files out of /tmp, except in a locked folder.
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder
