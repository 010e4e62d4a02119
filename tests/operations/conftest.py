import pytest

from tests.servers import POSTGRES_URL, Install, new_database


@pytest.fixture
def install(tmp_path):
    with new_database() as url, Install(tmp_path, DATABASE_URL=url) as made:
        yield made


@pytest.fixture
def postgres():
    """An empty database's URL. CI runs the tests a second time with KAIREON_TEST_DATABASE_URL."""
    if not POSTGRES_URL:
        pytest.skip("Set KAIREON_TEST_DATABASE_URL to a PostgreSQL server.")
    with new_database() as url:
        yield url
