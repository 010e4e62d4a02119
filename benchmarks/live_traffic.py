"""The simulated scenarios through the service's own score, respond and fits, with default settings.

    python -m benchmarks.live_traffic NAME [NAME ...] [--runs 3] [--batch 50]

Only successes are reported, and silence counts the rest. Visitors come in batches, half a minute apart, and
the model is fitted after each. Offers are added when they first become eligible, and retired when they have
ceased to be. It prints the gain share, and how many runs ever had the finding `offer_broken`.
"""

import argparse
from collections import defaultdict
from typing import Any

import numpy as np

import benchmarks.scratch  # noqa: F401
from models_app.catalog.models import create_model, update_model
from models_app.core import clock
from models_app.core.arms import Floats, Indices
from models_app.core.inference.findings.evidence import offer_broken
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.worlds import Visitors, World
from models_app.learning.fits import refit
from models_app.learning.standings import read_standing
from models_app.schemas.models import ModelBody
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.respond import respond_many
from models_app.serving.score import score

PAUSE = 30


class Site:
    """One run. An offer's id is its number."""

    def __init__(self, key: str, world: World, rng: np.random.Generator) -> None:
        self.world, self.rng, self.seconds, self.was_broken = world, rng, 0, False
        self.live: set[int] = set()
        self.late: dict[int, list[OutcomeRequest]] = defaultdict(list)
        config = {
            "personalizeBy": list(map(str, range(world.visitors(0).attributes.shape[1]))),
            "rewardType": "continuous" if world.orders else "binary",
        }
        self.model = create_model(body=ModelBody.parse({"key": key, "config": config}), actor="benchmark")

    def play(self, batch: int | None) -> Floats:
        """What it earned in the judged periods, what an even split would have, and the most that could be."""
        earnings = np.zeros(3)
        for period in range(self.world.periods):
            visitors = self.world.visitors(period)
            groups = self.rng.permutation(np.repeat(np.arange(len(visitors.counts)), visitors.counts))
            parts = np.array_split(groups, max(len(groups) // batch, 1) if batch else 1)
            served = np.sum([self._serve(period, visitors, part) for part in parts], axis=0)
            earnings += np.multiply(self.world.earnings(visitors, served), period >= self.world.judged_from)
        return earnings

    def _stock(self, visitors: Visitors) -> None:
        wanted, features = set(np.flatnonzero(visitors.eligible.any(axis=0)).tolist()), self.world.features
        arms: dict[str, Any] = {str(arm): {"status": "retired"} for arm in self.live - wanted}
        for arm in sorted(wanted - self.live):
            own = {} if features is None else {f"f{at}": f"v{each}" for at, each in enumerate(features[arm])}
            arms[str(arm)] = {"features": own}
        if arms:
            body = ModelBody.parse({"modelState": {"arms": arms}})
            self.model = update_model(model=self.model, body=body, actor="benchmark", role="admin")
        self.live = wanted

    def _request(self, visitors: Visitors, group: int) -> ScoreRequest:
        attributes = {str(at): f"v{value}" for at, value in enumerate(visitors.attributes[group])}
        offers = np.flatnonzero(visitors.eligible[group]).astype(str).tolist()
        only = {"offerIds": offers} if len(offers) < len(self.live) else {}
        return ScoreRequest.parse({"attributes": attributes, **only})

    def _serve(self, period: int, visitors: Visitors, groups: Indices) -> Indices:
        with clock.shifted(self.seconds):
            self._stock(visitors)
            requests = {group: self._request(visitors, group) for group in set(groups.tolist())}
            decisions = score(self.model.key, [requests[group] for group in groups.tolist()])
            served, ids = np.zeros((1, *visitors.rates.shape), np.intp), defaultdict(list)
            for group, decision in zip(groups.tolist(), decisions, strict=True):
                served[0, group, int(decision["offerId"])] += 1
                ids[group, int(decision["offerId"])].append(decision["recommendationId"])
            paid = self.world.pay(period, visitors, served, self.rng)
            for group, _, arm, amount, delay in zip(*(column.tolist() for column in paid), strict=True):
                if own := ids[group, arm]:
                    outcome = {"recommendationId": own.pop(self.rng.integers(len(own))), "reward": amount}
                    self.late[period + delay].append(OutcomeRequest.parse(outcome))
            respond_many(self.late.pop(period, []))
        self.seconds += PAUSE
        with clock.shifted(self.seconds - 1):
            refit(self.model)
            self.was_broken |= any(offer_broken(read_standing(self.model.pk).standing, choosing=True))
        return served


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="+", metavar="NAME", choices=[name for name in SCENARIOS if name != "slots"]
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--batch", type=int, help="visitors between fits (default: a period of the scenario)")
    options = parser.parse_args()
    for name in options.names:
        sites = [
            Site(f"{name}-{run}", SCENARIOS[name].world(0, run), np.random.default_rng(run))
            for run in range(options.runs)
        ]
        earned, even, best = np.array([site.play(options.batch) for site in sites]).T
        each = " ".join(f"{share:.2f}" for share in (earned - even) / (best - even))
        broken = sum(site.was_broken for site in sites)
        print(
            f"{name:<14} {(earned - even).sum() / (best - even).sum():6.3f}  broken in {broken}  ({each})",
            flush=True,
        )


if __name__ == "__main__":
    main()
