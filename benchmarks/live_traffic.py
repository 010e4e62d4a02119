"""Simulated traffic through the service's own score, respond and fits, on a model with default settings.

    python -m benchmarks.live_traffic [--runs 3] [CASE ...]

Only successes are reported, and silence counts the rest. The model is fitted after each batch, on a clock
that moves a minute a batch. It prints the best offer's share of the last fifth of the visitors with a choice.
"""

import argparse
from collections.abc import Callable

import numpy as np

import benchmarks.scratch  # noqa: F401
from models_app.catalog.arms import add_arm
from models_app.catalog.models import create_model
from models_app.core import clock
from models_app.learning.fits import refit
from models_app.schemas.models import ModelBody, NewArm
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.respond import respond_many
from models_app.serving.score import score

BATCHES, BATCH = 40, 1000
Rates = dict[str, float]


def scaled(factor: float, **rates: float) -> Rates:
    return {offer: factor * rate for offer, rate in rates.items()}


#: Each offer's rate, by the share of the run that has passed. An offer is added when it first has one.
CASES: dict[str, Callable[[float], Rates]] = {
    "fading": lambda done: scaled(0.2**done, a=0.10, b=0.08, **({"c": 0.14} if done >= 0.4 else {})),
    "leader-falls": lambda done: {"a": 0.08 if done < 0.5 else 0.03, "b": 0.05, "c": 0.03},
    "sale": lambda done: scaled(3 if done >= 0.3 else 1, a=0.03, b=0.04, c=0.02),
    "eligibility": lambda _: {"a": 0.06, "b": 0.12},
    "giant": lambda _: {"a": 0.03, "b": 0.05, "c": 0.02},
}


def run(case: str, number: int) -> float:
    rng, offers, final = np.random.default_rng(number), set(CASES[case](0)), []
    config = {"rewardType": "continuous"} if case == "giant" else {}
    body = ModelBody.parse(
        {
            "key": f"{case}-{number}",
            "config": config,
            "modelState": {"arms": {offer: {} for offer in sorted(offers)}},
        }
    )
    model = create_model(body=body, actor="benchmark")
    free, only_b = ScoreRequest(), ScoreRequest.parse({"offerIds": ["b"]})
    giant_due = case == "giant"
    for batch in range(BATCHES):
        rates = CASES[case](batch / BATCHES)
        for offer in rates.keys() - offers:
            add_arm(model=model, body=NewArm.parse({"offerId": offer}), actor="benchmark")
            offers.add(offer)
        requests = [only_b if case == "eligibility" and rng.random() < 0.75 else free for _ in range(BATCH)]
        with clock.shifted(60 * batch):
            outcomes = []
            for request, decision in zip(requests, score(model.key, requests), strict=True):
                offer, reward = decision["offerId"], rng.lognormal(4, 0.8) if case == "giant" else 1
                pays = rng.random() < (rates[offer] if request is free else 0.02)
                if giant_due and offer == "c" and batch >= BATCHES // 5:
                    giant_due, pays, reward = False, True, 30_000
                if pays:
                    outcomes.append({"recommendationId": decision["recommendationId"], "reward": reward})
                if request is free and batch >= BATCHES * 4 // 5:
                    final.append(rates[offer] == max(rates.values()))
            respond_many([OutcomeRequest.parse(outcome) for outcome in outcomes])
        with clock.shifted(60 * batch + 55):
            refit(model)
    return float(np.mean(final))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for case in options.cases or CASES:
        print(f"{case:<14}", *(f"{run(case, number):.0%}" for number in range(options.runs)), flush=True)


if __name__ == "__main__":
    main()
