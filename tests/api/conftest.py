import pytest

from models_app.selectors.verification import differences


@pytest.fixture
def api(api):
    """Whatever a test sends, the arms must still agree with the ledger."""
    yield api
    assert differences() == []
