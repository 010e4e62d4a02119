import pytest

from models_app.models import AlgorithmModel
from tests.admin.browsing import Visitor


@pytest.fixture
def boss(db):
    return Visitor("admin")


@pytest.fixture
def model(api):
    api.create({"a": {"pulls": 100, "totalReward": 30}, "b": {"pulls": 100, "totalReward": 65}})
    return AlgorithmModel.objects.get(key="m")
