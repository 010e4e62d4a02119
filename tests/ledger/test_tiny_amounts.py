"""Amounts at the edges of what a float holds break no step of the worker, and no read."""

import pytest

from models_app.models import AlgorithmModel
from tests.logins import logged_in
from tests.recounting import differences
from tests.refreshing import refresh_health


@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
@pytest.mark.parametrize("amounts", [[1e-200, 3e-200], [5e-324, 1e-160, 1e12]])
def test_a_model_is_diagnosed_and_recounted(api, reward_type, amounts):
    api.create("ab", modelType="auto", rewardType=reward_type)
    for index, decision in enumerate(api.score_many(12)):
        api.respond(decision, "convert", conversionValue=amounts[index % len(amounts)])
    refresh_health(AlgorithmModel.objects.get())
    assert "refresh_failed" not in {finding["code"] for finding in api.get("health")["findings"]}
    assert differences() == []
    assert logged_in("admin").get("/models/m/").status_code == 200
