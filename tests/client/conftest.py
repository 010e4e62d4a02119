import pytest

from tests.client.service import stand_in


@pytest.fixture
def service():
    with stand_in() as server:
        yield server
