"""Databases in use have already run the released migration, so an edit to it would never reach them."""

import hashlib
import re
from pathlib import Path

MIGRATION = Path(__file__).parents[2] / "models_app" / "migrations" / "0001_initial.py"
RELEASED = "4808c38fde3c38e7c097455b6953e286cf061debc190f1e14c15ab6fee89d7b1"


def fingerprint(source):
    """Ignores layout, and where Kaireon's own fields and defaults are imported from: those may move."""
    body = source[source.index("class Migration") :]
    body = re.sub(r'(?<!")\bmodels_app(\.\w+)*\.', "", body)
    return hashlib.sha256(re.sub(r"[\s,]", "", body).encode()).hexdigest()


def test_the_released_migration_has_not_been_edited():
    assert fingerprint(MIGRATION.read_text("utf-8")) == RELEASED, "Put the change in a new migration."
