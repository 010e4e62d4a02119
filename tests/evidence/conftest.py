from itertools import count

import numpy as np
import pytest

from models_app.core import clock
from models_app.health.insights import Insights
from models_app.learning.standings import read_standings
from models_app.models import AlgorithmModel
from tests.refreshing import refresh_health


class Shop:
    """Seeded traffic through the API, for the model m."""

    def __init__(self, api, monkeypatch):
        self.api, self.rng, self._uploads = api, np.random.default_rng(0), count()
        monkeypatch.setattr("models_app.serving.score._generator", lambda: self.rng)

    def visit(self, requests, pays, *, zeros=True):
        """`pays(request, offer)` is the chance of a click. Gives the decisions."""
        decisions = self.api.post("score/bulk", requests=requests)["decisions"]
        outcomes = [
            {"recommendationId": decision["recommendationId"], "reward": float(self.rng.random() < chance)}
            for request, decision in zip(requests, decisions, strict=True)
            for chance in [pays(request, decision["offerId"])]
        ]
        self.send(outcomes if zeros else [each | {"outcome": "click"} for each in outcomes if each["reward"]])
        return decisions

    def send(self, outcomes):
        if outcomes:
            assert self.api.send("POST", "respond/bulk", {"outcomes": outcomes})[1]["failed"] == 0

    def upload(self, rewards):
        """Pairs of an offer and a reward, for decisions that were never scored."""
        names = [f"uploaded-{next(self._uploads)}" for _ in rewards]
        keys = [{"customerId": key, "idempotencyKey": key} for key in names]
        pairs = zip(rewards, keys, strict=True)
        self.send([{"modelKey": "m", "offerId": offer, "reward": n, **key} for (offer, n), key in pairs])

    def fit(self):
        refresh_health(AlgorithmModel.objects.get(key="m"))
        return self.insights()

    def insights(self):
        return Insights(*read_standings([AlgorithmModel.objects.get(key="m")]))

    def chances(self, **request):
        explanations = self.api.score(dryRun=True, **request)["explanations"]
        return {each["offerId"]: each["probability"] for each in explanations}

    def later(self, seconds):
        return clock.shifted(seconds)


@pytest.fixture
def shop(api, monkeypatch):
    return Shop(api, monkeypatch)
