"""Reads the KAIREON_* variables. A bad value is one line that names the variable, and never a password."""

import os
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from django.http.request import host_validation_re

from models_app.accounts.provider import ROLES, Provider

BUSY_SECONDS = 10
_PRAGMAS = (
    "synchronous=FULL",
    "fullfsync=ON",  # on macOS, a plain fsync leaves the data in the drive's cache
    "secure_delete=FAST",
    "cache_spill=8000",  # a bulk commit may hold this many pages, although each thread's cache stays small
    # Each bulk commit changes much the same pages of the customer index, and a checkpoint copies them once.
    "wal_autocheckpoint=32000",
)
# A server that vanishes without closing its connections is noticed in seconds, not in the kernel's hours.
_NETWORK = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
POSTGRES = ("postgres", "postgresql")
_OIDC = "KAIREON_OIDC_"


def url(name: str, schemes: tuple[str, ...]) -> str | None:
    value = os.environ.get(name, "").strip()
    return checked_url(value, name, schemes) if value else None


def checked_url(value: str, name: str, schemes: tuple[str, ...]) -> str:
    try:
        parts = urlsplit(value)
        valid = value.startswith(tuple(f"{scheme}://" for scheme in schemes)) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or (parts.scheme.startswith("http") and not parts.hostname):
        starts = " or ".join(f"{scheme}://" for scheme in schemes)
        hint = " Write any / ? # in its password as %2F %3F %23." if "@" in value else ""
        raise ImproperlyConfigured(f"{name} must be a valid URL that starts with {starts}.{hint}")
    return value


def origin(name: str) -> str | None:
    """Reads a site's URL from the variable `name`, normalised as browsers write the Origin header."""
    value = url(name, ("http", "https"))
    if value is None:
        return None
    parts = urlsplit(value)
    host = parts.netloc.lower().removesuffix({"http": ":80", "https": ":443"}[parts.scheme])
    if parts.path.strip("/") or parts.query or parts.fragment or not host_validation_re.fullmatch(host):
        raise ImproperlyConfigured(
            f"{name} must be a host's own address, in ASCII and with no path, as in https://kaireon.example.com."
        )
    return f"{parts.scheme}://{host}"


def networks(name: str) -> tuple[IPv4Network | IPv6Network, ...] | None:
    """Reads a list of addresses and ranges, or `none` for an empty one. None if the variable is not set."""
    text = os.environ.get(name, "").strip()
    if text.lower() in ("", "none"):
        return () if text else None
    try:
        found = tuple(ip_network(entry, strict=False) for entry in text.replace(",", " ").split())
        if found and all(network.prefixlen for network in found):
            return found
    except ValueError:
        pass
    raise ImproperlyConfigured(
        f"{name} must be `none`, or addresses and ranges as in 10.0.0.0/8,203.0.113.7, and not every address."
    )


def provider(public_url: str | None) -> Provider | None:
    """Reads the variables of single sign-on. None if none is set."""
    given = {
        name.removeprefix(_OIDC): value.strip()
        for name, value in os.environ.items()
        if name.startswith(_OIDC) and value.strip()
    }
    if not given:
        return None
    needed, lists = (
        ("ISSUER", "CLIENT_ID", "CLIENT_SECRET"),
        {role: f"{role.upper()}_GROUPS" for role in ROLES},
    )
    known = (*needed, *lists.values(), "GROUPS_CLAIM", "SCOPES")
    if unknown := sorted(given.keys() - known):
        raise ImproperlyConfigured(f"{_OIDC}{unknown[0]} is unknown. After {_OIDC} come {', '.join(known)}.")
    groups = {
        role: frozenset(filter(None, map(str.strip, given.get(name, "").split(","))))
        for role, name in lists.items()
    }
    missing = [_OIDC + name for name in needed if name not in given]
    if not public_url:
        missing.append("KAIREON_PUBLIC_URL")
    if not any(groups.values()):
        missing.append(f"one of {', '.join(_OIDC + name for name in lists.values())}")
    if missing:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")
    return Provider(
        issuer=_issuer(given["ISSUER"], f"{_OIDC}ISSUER"),
        client_id=given["CLIENT_ID"],
        client_secret=given["CLIENT_SECRET"],
        groups=groups,
        groups_claim=given.get("GROUPS_CLAIM", Provider.groups_claim),
        scopes=tuple(given.get("SCOPES", "").replace(",", " ").split()),
    )


def _issuer(value: str, name: str) -> str:
    parts = urlsplit(checked_url(value, name, ("https", "http")))
    if parts.scheme == "http" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ImproperlyConfigured(
            f"{name} must start with https://, unless the provider is on this machine."
        )
    if parts.query or parts.fragment or "@" in parts.netloc or "/.well-known/" in parts.path:
        raise ImproperlyConfigured(
            f"{name} must be the issuer alone, with no /.well-known/, query or password."
        )
    return value


def broker(name: str) -> str | None:
    value = url(name, ("redis", "rediss", "amqp", "amqps"))
    # kombu would let ssl options in the URL replace our TLS settings, and then check no host name.
    options = parse_qs(urlsplit(value).query) if value and value.startswith("amqp") else {}
    if any(key.startswith("ssl") for key in options):
        raise ImproperlyConfigured(
            f"{name} must have no ssl options. Use amqps://, and SSL_CERT_FILE for a private authority."
        )
    return value


def seconds(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    try:
        if 0.1 <= float(text) <= 86400:
            return float(text)
    except ValueError:
        pass
    raise ImproperlyConfigured(f"{name} must be a number of seconds from 0.1 to 86400, not {text!r}.")


def days(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and len(text) < 6 and 1 <= int(text) <= 10_000):
        raise ImproperlyConfigured(f"{name} must be a whole number from 1 to 10000, or unset, not {text!r}.")
    return int(text) if text else None


def count(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise ImproperlyConfigured(f"{name} must be a whole number from 1 to 999999999, not {text!r}.")
    return int(text)


def database(address: str | None, folder: Path, name: str = "KAIREON_DATABASE_URL") -> dict[str, Any]:
    """Django's settings for a database URL. No URL means SQLite in the data folder."""
    default = {"NAME": str(folder / "kaireon.sqlite3")}
    config: dict[str, Any] = environ.Env.db_url_config(address) if address else default
    if address and address.startswith("postgres"):
        if not config.get("NAME"):
            raise ImproperlyConfigured(f"{name} must end with the database's name.")
        config["ENGINE"] = "kaireon.postgresql"
        config["HOST"] = unquote(config["HOST"])  # libpq writes a socket's folder as %2Frun%2Fpostgresql
        config["OPTIONS"] = {**_NETWORK, **config.get("OPTIONS", {})}
    elif config["NAME"] in ("", ":memory:"):
        raise ImproperlyConfigured(f"{name} must name a file, as in sqlite:////srv/kaireon.db.")
    else:
        config["ENGINE"] = "kaireon.sqlite"
        config["OPTIONS"] = {
            "transaction_mode": "IMMEDIATE",
            "timeout": BUSY_SECONDS,
            "init_command": ";".join(f"PRAGMA {pragma}" for pragma in _PRAGMAS),
        }
    return {**config, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
