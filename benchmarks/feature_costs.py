"""What features cost a fit and a score: `python -m benchmarks.feature_costs`.

Offers have 16 features: numbers, yes-or-no, categories of 3 to 40 values, and a title of their own. Three of
them matter, two in a pair, and one by the visitor. Visitors have eight attributes, and all are personalised.
"""

import benchmarks.scratch  # noqa: F401

# isort: split
import json

import numpy as np
from scipy.special import expit

from benchmarks.fits import add_periods, measure, rng, score_ratios
from models_app.catalog.models import create_model
from models_app.core.arms import Floats, Indices
from models_app.core.inference.periods.decisions import Keys, arm_ids
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.models import ModelBody

ATTRIBUTES = dict(zip("abcdefgh", (2, 3, 8, 12, 4, 6, 2, 20), strict=True))
CATEGORIES = (12, 4, 3, 40, 8, 5, 20, 6, 10, 3, 2, 2, 2)


def add_model(decisions: int, active: int, retired: int, *, has_features: bool = True) -> AlgorithmModel:
    model = create_model(
        body=ModelBody.parse({"config": {"personalizeBy": list(ATTRIBUTES)}}), actor="benchmark"
    )
    values = rng.integers(CATEGORIES, size=(retired + active, len(CATEGORIES)))

    def features(arm: int) -> str:
        own = {"title": f"Article {arm}", "words": int(rng.integers(200, 3000)), "price": rng.random() * 90}
        return json.dumps({f"f{at}": f"v{each}" for at, each in enumerate(values[arm])} | own)

    first = Arm.objects.bulk_create(
        Arm(
            model=model,
            offer_id=str(arm),
            status="retired" if arm < retired else "active",
            features=features(arm) * has_features,
        )
        for arm in range(len(values))
    )[0].pk
    topic, form, tone = values.T[:3]
    odds = -3 + rng.normal(0, 0.3, 12)[topic] + rng.normal(0, 0.3, (4, 3))[form, tone]
    odds, tastes = odds + rng.normal(0, 0.2, len(values)), rng.normal(0, 0.5, (12, 8))

    def rates(keys: Keys, levels: Indices) -> Floats:
        arm = arm_ids(keys) - first
        return np.asarray(expit(odds[arm] + tastes[topic[arm], levels[2]]))

    add_periods(model, decisions, active, ATTRIBUTES, rates)
    return model


def main() -> None:
    for decisions, active, retired in ((100_000, 100, 5000), (1_000_000, 1000, 50_000)):
        cost = measure(add_model(decisions, active, retired))
        print(
            f"{decisions:>9,} decisions, {active:>5,} active and {retired:>6,} retired offers: {cost}",
            flush=True,
        )
    print("A personalised score among 200 offers, with features against without:")
    score_ratios(add_model(100_000, 200, 0, has_features=False), add_model(100_000, 200, 0), ATTRIBUTES)


if __name__ == "__main__":
    main()
