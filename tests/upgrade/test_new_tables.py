"""A new database skips the migrations, so it must come out as if it had run them."""

import json

import pytest
from django.db import connection

from tests.ready import ready_install
from tests.servers import Install, new_database

pytestmark = pytest.mark.processes
REPLAY = "from django.core.management import call_command; call_command('migrate', verbosity=0); "
DESCRIBE = "import json; from tests.upgrade.tables import describe; print(json.dumps(describe()))"


def test_a_new_database_is_the_same_as_a_migrated_one(tmp_path_factory, request):
    def described(install, code):
        install.env["PYTHONPATH"] = str(request.config.rootpath)
        ran = install.run("shell", "-v0", "-c", code)
        assert ran.returncode == 0, ran.stderr
        return set(json.loads(ran.stdout))

    with ready_install(tmp_path_factory.mktemp("new")) as install:
        new = described(install, DESCRIBE)
    with new_database() as url, Install(tmp_path_factory.mktemp("migrated"), DATABASE_URL=url) as install:
        migrated = described(install, REPLAY + DESCRIBE)
    assert any("decision_customer" in line for line in migrated)
    assert (connection.vendor == "postgresql") == any("fillfactor" in line for line in migrated)
    assert new ^ migrated == set()
