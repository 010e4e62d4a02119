"""Reads the KAIREON_* variables. A bad value is one line that names the variable, and never a password."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

BUSY_SECONDS = 10


def url(name: str, schemes: tuple[str, ...]) -> str | None:
    value = os.environ.get(name, "").strip()
    if not value:
        return None
    try:
        parts = urlsplit(value)
        valid = parts.scheme in schemes and parts.port != 0
    except ValueError:
        valid = False
    if not valid or (parts.scheme.startswith("http") and not parts.hostname):
        starts = " or ".join(f"{scheme}://" for scheme in schemes)
        raise ImproperlyConfigured(f"{name} must be a valid URL that starts with {starts}.")
    return value


def seconds(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    try:
        if 0.1 <= float(text) <= 86400:
            return float(text)
    except ValueError:
        pass
    raise ImproperlyConfigured(f"{name} must be a number of seconds from 0.1 to 86400, not {text!r}.")


def database(address: str | None, folder: Path) -> dict[str, Any]:
    """Django's settings for a database URL. No URL means SQLite in the data folder."""
    config = environ.Env.db_url_config(address) if address else {"NAME": str(folder / "kaireon.sqlite3")}
    if address and address.startswith("postgres"):
        if not config.get("NAME"):
            raise ImproperlyConfigured("KAIREON_DATABASE_URL must end with the database's name.")
        # A process that froze while it held a model's lock must not stop the others for good.
        limits = f"-c lock_timeout={BUSY_SECONDS}s -c idle_in_transaction_session_timeout=120s"
        config["OPTIONS"] = {"connect_timeout": 3, "options": limits, **config.get("OPTIONS", {})}
    elif config["NAME"] in ("", ":memory:"):
        raise ImproperlyConfigured("KAIREON_DATABASE_URL must name a file, as in sqlite:////srv/kaireon.db.")
    else:
        config["ENGINE"] = "kaireon.sqlite"
        config["OPTIONS"] = {
            "transaction_mode": "IMMEDIATE",
            "timeout": BUSY_SECONDS,
            "init_command": "PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST",
        }
    return {**config, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
