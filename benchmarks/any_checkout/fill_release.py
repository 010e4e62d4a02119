"""Has release 0.1.0 write a month of simulated traffic, for `upgrade.py`. It names the release's modules."""

import random
from importlib import import_module
from typing import Any

from models_app.core import clock
from models_app.models import AlgorithmModel
from tests.support import Api, wait_out_silence

MONTH = 30 * 86_400
A_CALL = 500
OFFERS = [f"offer-{number}" for number in range(10)]
MODELS = {
    "auto": ("auto", "binary"),
    "greedy": ("epsilon_greedy", "binary"),
    "thompson": ("thompson_bandit", "binary"),
    "revenue": ("auto", "continuous"),
}
chance = random.Random(1)


def service(name: str) -> Any:
    return import_module(f"models_app.services.{name}")


def play(api: Api, key: str) -> None:
    """Half of the decisions get an outcome. One customer in a hundred has an id that the upgrade tidies."""
    customers = (f"customer-{chance.randrange(10**6)}{' ' * (chance.random() < 0.01)}" for _ in range(A_CALL))
    decisions = api.post("score/bulk", key, requests=[{"customerId": each} for each in customers])[
        "decisions"
    ]
    outcomes = []
    for decision in decisions[::2]:
        outcome: dict[str, Any] = {"outcome": "dismiss"}
        if chance.random() < 0.1 + 0.01 * OFFERS.index(decision["offerId"]):
            amount = round(chance.uniform(5, 80), 2)
            outcome = {"outcome": "convert", "reward": amount} if key == "revenue" else {"outcome": "click"}
        outcomes.append({"recommendationId": decision["recommendationId"], **outcome})
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})


def main(decisions: int) -> dict[str, Any]:
    """Gives an admin's key, each model's counts, and how many repairs were made."""
    key = service("keys").create_key(name="benchmark", role="admin", actor="benchmark")[1]
    api, rounds = Api(key), max(decisions // (A_CALL * len(MODELS)), 1)
    with clock.shifted(-MONTH - 60):
        for model, (policy, rewards) in MODELS.items():
            api.create(OFFERS, model, policy, rewardType=rewards)
    for number in range(rounds):
        with clock.shifted(MONTH * (number / rounds - 1)):
            for model in MODELS:
                play(api, model)
            wait_out_silence()
            service("snapshots").snapshot_changed_models()
            if number == 0:
                api.post("retractions", "greedy", offerIds=OFFERS[:1])
                api.post("reset-offer", "thompson", offerId=OFFERS[0])
    for row in AlgorithmModel.objects.all():
        service("insight").refresh_insight(row)
    return {"key": key, "counts": {model: api.counts(model) for model in MODELS}, "repairs": 2}
