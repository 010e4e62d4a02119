"""Creates `admin` on the first start, and keeps its password out of logs."""

import os
import secrets
import sys

from django.conf import settings
from django.core.management.base import CommandError

from models_app.db.setup import alone
from models_app.models import User


def create_first_admin() -> str | None:
    """Creates `admin` if there is no user yet. Returns what to print: its password, or where that is."""
    with alone():
        if User.objects.exists():
            return None
        password, shown = os.environ.get("KAIREON_ADMIN_PASSWORD"), "the one in KAIREON_ADMIN_PASSWORD"
        if not password:
            password = secrets.token_urlsafe(12)
            # Output that is not a terminal ends up in a journal or a log, which others read and keep.
            shown = password if sys.stdout.isatty() else _save(password)
        User.objects.create_superuser("admin", password=password)
        return shown


def _save(password: str) -> str:
    path = settings.DATA_DIR / "admin_password"
    try:
        path.unlink(missing_ok=True)  # an older file could have wider permissions
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(password, file=file)
    except OSError as error:
        raise CommandError(f"Cannot save the admin password in {path}: {error.strerror}.") from None
    return f"in the file {path}"
