"""A new database skips the migrations, so it must come out as if it had run them."""

import json

import pytest
from django.db import connection

from tests.ready import ready_install
from tests.upgrade.tables import describe

pytestmark = pytest.mark.processes
DESCRIBE = "import json; from tests.upgrade.tables import describe; print(json.dumps(describe()))"


def test_a_new_database_is_the_same_as_a_migrated_one(db, tmp_path, request):
    with ready_install(tmp_path) as install:
        install.env["PYTHONPATH"] = str(request.config.rootpath)
        new = install.run("shell", "-v0", "-c", DESCRIBE)
    assert new.returncode == 0, new.stderr
    migrated = describe()
    assert any("decision_customer" in line for line in migrated)
    assert (connection.vendor == "postgresql") == any("fillfactor" in line for line in migrated)
    assert set(json.loads(new.stdout)) ^ set(migrated) == set()
