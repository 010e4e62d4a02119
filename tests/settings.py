"""Settings for the tests: a throwaway data folder, and PostgreSQL if KAIREON_TEST_DATABASE_URL names one."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("KAIREON_") and "_TEST_" not in name]:
    del os.environ[name]
os.environ["KAIREON_DATA_DIR"] = tempfile.mkdtemp(prefix="kaireon-tests-")
os.environ["KAIREON_DATABASE_URL"] = os.environ.get("KAIREON_TEST_DATABASE_URL", "")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command sets it: idle threads spin, on other tests' cores
atexit.register(shutil.rmtree, os.environ["KAIREON_DATA_DIR"], ignore_errors=True)

from kaireon.settings import *  # noqa: E402, F403
from kaireon.settings import DATA_DIR, DATABASES  # noqa: E402

# A file, because threads must share it. A name of its own, because several test runs may share a server.
_postgres = "postgresql" in DATABASES["default"]["ENGINE"]
DATABASES["default"]["TEST"] = {
    "NAME": f"test_kaireon_{os.getpid()}" if _postgres else str(DATA_DIR / "test.db")
}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
