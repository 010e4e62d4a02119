import itertools

import pytest
from numpy.random import default_rng

from models_app.accounts.keys import create_key
from tests.recounting import differences
from tests.support import Api


@pytest.fixture(autouse=True)
def seeded_scores(monkeypatch):
    seeds = itertools.count()
    monkeypatch.setattr("models_app.serving.score._generator", lambda: default_rng(next(seeds)))


@pytest.fixture
def api_as(db):
    """Gives a client with a new key of a role."""
    return lambda role: Api(create_key(name=role, role=role, actor="tests")[1])


@pytest.fixture
def api(api_as):
    """Whatever a test sends, the arms must still agree with the ledger."""
    yield api_as("admin")
    assert differences() == []
