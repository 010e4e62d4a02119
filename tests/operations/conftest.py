import pytest

from tests.ready import ready_install
from tests.servers import POSTGRES_URL, Install, new_database


@pytest.fixture
def install(tmp_path):
    with ready_install(tmp_path) as made:
        yield made


@pytest.fixture
def new_install(tmp_path):
    """One that has never been started."""
    with new_database() as url, Install(tmp_path, DATABASE_URL=url) as made:
        yield made


@pytest.fixture(scope="session")
def postgres_server():
    """CI runs the tests a second time with KAIREON_TEST_DATABASE_URL."""
    if not POSTGRES_URL:
        pytest.skip("Set KAIREON_TEST_DATABASE_URL to a PostgreSQL server.")
    return POSTGRES_URL


@pytest.fixture
def postgres(postgres_server):
    """An empty database's URL."""
    with new_database(postgres_server) as url:
        yield url
