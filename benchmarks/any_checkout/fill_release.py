"""Has release 0.2.0 write a month of simulated traffic, for `upgrade.py`. It names the release's modules."""

import random
from collections import Counter
from pkgutil import resolve_name
from typing import Any

from models_app.accounts.keys import create_key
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


def play(api: Api, key: str) -> Counter[str]:
    """About one decision in twenty is a success, and only those are reported. Returns each offer's misses."""
    requests = [{"customerId": f"customer-{chance.randrange(10**6)}"} for _ in range(A_CALL)]
    outcomes, misses = [], Counter[str]()
    for decision in api.post("score/bulk", key, requests=requests)["decisions"]:
        if chance.random() < 0.03 + 0.003 * OFFERS.index(decision["offerId"]):
            amount = round(chance.uniform(5, 80), 2)
            outcome = {"outcome": "convert", "reward": amount} if key == "revenue" else {"outcome": "click"}
            outcomes.append({"recommendationId": decision["recommendationId"], **outcome})
        else:
            misses[decision["offerId"]] += 1
    if outcomes:
        api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    return misses


def main(decisions: int) -> dict[str, Any]:
    """Returns an admin's key, the counts that each model must have after the upgrade, and how many repairs.

    The last twentieth of the decisions are overdue and not yet counted, as if the worker had been behind.
    """
    key = create_key(name="benchmark", role="admin", actor="benchmark")[1]
    api, rounds = Api(key), max(decisions // (A_CALL * len(MODELS)), 2)
    uncounted = max(rounds // 20, 1)
    with clock.shifted(-MONTH - 60):
        for model, (policy, rewards) in MODELS.items():
            api.create(OFFERS, model, policy, rewardType=rewards)
    for number in range(rounds - uncounted):
        with clock.shifted(MONTH * (number / rounds - 1)):
            for model in MODELS:
                play(api, model)
            wait_out_silence()
            resolve_name("models_app.repairs.snapshots:snapshot_changed_models")()
            if number == 0:
                api.post("retractions", "greedy", offerIds=OFFERS[:1])
                api.post("reset-offer", "thompson", offerId=OFFERS[0])
    for row in AlgorithmModel.objects.all():
        resolve_name("models_app.health.sweep:refresh_health")(row)
    counts = {}
    for model in MODELS:
        with clock.shifted(-60):
            misses = sum((play(api, model) for _ in range(uncounted)), Counter[str]())
        counts[model] = {
            offer: (pulls + misses[offer], won) for offer, (pulls, won) in api.counts(model).items()
        }
    return {"key": key, "counts": counts, "repairs": 2}
