"""Importing this sets Django up on a temporary SQLite database, so import it before any table."""

import os
import tempfile

import django
from django.core.management import call_command

_folder = tempfile.TemporaryDirectory(prefix="kaireon-benchmark-")
os.environ |= {"KAIREON_DATA_DIR": _folder.name, "DJANGO_SETTINGS_MODULE": "kaireon.settings"}
os.environ.pop("KAIREON_DATABASE_URL", None)
django.setup()
call_command("migrate", verbosity=0)
