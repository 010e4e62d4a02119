"""Whether auto finds the best offer under caps, through the service's own score, respond and fits.

    python -m benchmarks.capped_learning [--runs 10]

Half of the simulated visits are by 1,000 frequent visitors, who click at a fifth of the others' rate. A cap
of three views for each customer soon keeps them from the leader, so they drag down other offers' totals. Only
clicks are reported. The gain share is among the other visitors, over the whole run.
"""

import argparse

import numpy as np

import benchmarks.scratch  # noqa: F401
from models_app.catalog.models import create_model
from models_app.core import clock
from models_app.health.insights import Insights
from models_app.learning.fits import refit
from models_app.learning.standings import read_standing
from models_app.schemas.models import ModelBody
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.respond import respond_many
from models_app.serving.score import score

RATES = {"a": 0.04, "b": 0.05, "c": 0.065, "d": 0.045, "e": 0.035}
CAP = {"of": "views", "max": 3, "seconds": 604_800, "perCustomer": True}
#: The offers that have the cap.
CASES = {"none": "", "all": "abcde", "all but the best": "abde", "only the best": "c"}
BATCHES, BATCH, FREQUENT = 50, 600, 1000


def run(capped: str, seed: int) -> tuple[float, bool, bool]:
    """The gain share, and whether the estimates and the plain totals end with the best offer ahead."""
    rng, earned = np.random.default_rng(seed), []
    arms = {offer: {"limits": [CAP] * (offer in capped)} for offer in RATES}
    model = create_model(body=ModelBody.parse({"modelState": {"arms": arms}}), actor="benchmark")
    for batch in range(BATCHES):
        is_frequent = (rng.random(BATCH) < 0.5).tolist()
        ids = [
            f"f{rng.integers(FREQUENT)}" if each else f"{batch}-{at}" for at, each in enumerate(is_frequent)
        ]
        with clock.shifted(60 * batch):
            decisions = score(
                model.key, [ScoreRequest.parse({"customerId": id_}) for id_ in ids], may_skip=True
            )
            served = [
                (each, frequent)
                for each, frequent in zip(decisions, is_frequent, strict=True)
                if each["offerId"]
            ]
            earned += [RATES[each["offerId"]] for each, frequent in served if not frequent]
            clicked = (
                each
                for each, frequent in served
                if rng.random() < RATES[each["offerId"]] / (1 + 4 * frequent)
            )
            respond_many(
                [
                    OutcomeRequest.parse({"recommendationId": each["recommendationId"], "reward": 1})
                    for each in clicked
                ]
            )
        with clock.shifted(60 * batch + 55):
            refit(model)
            found = read_standing(model.pk)
    even, best = np.mean(list(RATES.values())), max(RATES, key=RATES.__getitem__)
    by_totals = found.standing.offers[int(found.standing.means.argmax())]
    with clock.shifted(60 * BATCHES):
        return (
            float((np.mean(earned) - even) / (RATES[best] - even)),
            Insights(found).best_offer == best,
            by_totals == best,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=10)
    runs = parser.parse_args().runs
    for name, capped in CASES.items():
        share, found, by_totals = np.array([run(capped, seed) for seed in range(runs)]).sum(axis=0)
        best = f"best in {found:.0f} of {runs}, by totals in {by_totals:.0f}"
        print(f"{name:<18} gain share {share / runs:.2f}; {best}", flush=True)


if __name__ == "__main__":
    main()
