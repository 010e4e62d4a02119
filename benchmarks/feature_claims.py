"""How often features' intervals hold, and an offer is called broken, in simulated traffic under auto.

    python -m benchmarks.feature_claims [intervals | broken] [--runs 30]

A value's true effect is the mean rate of the offers that have it, over that of all offers, less 1.

Intervals are checked at four looks, from 2,000 to 30,000 decisions, and should hold 90% of the time. False
breaks should come in under 5% of runs, also when all tracking stops for 1, or for 20, periods in each 60.
Traffic leaves a suspected offer before its break is confirmed.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from models_app.core.evidence.evidence import Evidence
from models_app.core.policies import Auto
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.traffic import play
from models_app.core.simulation.worlds import Visitors, World

LOOKS = (8, 30, 60, 119)
HEALTHY = (
    "steady",
    "daily",
    "fading",
    "newcomer",
    "slow",
    "next-day",
    "eligibility",
    "slots",
    "heavy-orders",
)


def intervals(name: str, runs: int) -> None:
    held, widths = defaultdict(list), defaultdict(list)

    def watch(world: World, period: int, evidence: Evidence) -> None:
        if period not in LOOKS or world.features is None or (features := evidence.features) is None:
            return
        rates, worth, first = world.visitors(0).rates.mean(axis=0), features.worth, 0
        for factor, levels in zip(features.factors, features.levels[:, :-1], strict=True):
            for level in np.unique(levels):
                low, high = np.array([worth.low, worth.high])[:, first + level] / worth.mean
                held[period].append(low <= rates[levels == level].mean() / rates.mean() - 1 <= high)
                widths[period].append(high - low)
            first += factor.size

    play(Auto(), [replace(SCENARIOS[name].world(1, run), fit_every=1) for run in range(runs)], watch=watch)
    for period, own in held.items():
        margin = np.mean(widths[period]) / 2
        print(f"{name:<10} after {250 * period:>6,}: {np.mean(own):.1%} held, ±{margin:.0%}")


def _with_outages(length: int, run: int) -> World:
    """Steady traffic, of which nothing is reported for `length` periods in each sixty."""
    world = SCENARIOS["steady"].world(1, run)

    def visitors(period: int) -> Visitors:
        found = world.visitors(period)
        return found._replace(rates=found.rates * (period % 60 < 60 - length))

    return replace(world, visitors=visitors)


def broken(name: str, world: Callable[[int], World], runs: int) -> None:
    first: dict[int, int] = {}

    def watch(world: World, period: int, evidence: Evidence) -> None:
        if any(each.confirmed_at for each in evidence.breaks):
            first.setdefault(id(world), (period - world.judged_from) * int(world.visitors(0).counts.sum()))

    play(Auto(), list(map(world, range(runs))), watch=watch)
    delay = f", after a median of {np.median(list(first.values())):,.0f} decisions" if first else ""
    print(f"{name:<14} broken in {len(first)} of {runs}{delay}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("claim", choices=("intervals", "broken"))
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    if options.claim == "intervals":
        for name in ("layout", "useless"):
            intervals(name, options.runs)
        return
    for name in ("broken", "nearly-broken", "far-ahead", *HEALTHY):
        broken(name, partial(SCENARIOS[name].world, 1), options.runs)
    for length in (1, 20):
        broken(f"outages of {length}", partial(_with_outages, length), options.runs)


if __name__ == "__main__":
    main()
