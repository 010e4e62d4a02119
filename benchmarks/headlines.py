"""Replays real headline tests: how much of the gain over an even split does each policy collect?

    python benchmarks/headlines.py upworthy_tests.csv.gz

The file has a row a variant, with `test`, `impressions` and `clicks`; docs/measurements.md gives its source.
A variant's observed rate is taken as its truth, and a test's impressions as its horizon.
With `--mabwiser`, which needs that package, its policies join in on every twentieth test.

To make the file, download the archive's exploratory data and write it as a gzipped CSV. Policies learn every
20 decisions. The held-out half is every second test, in order of id. Kaireon's policies play each test four
times and MABWiser's once, so its figures are about twice as noisy. Its policies have their default settings,
which for UCB1 and softmax do not suit rates near 1%.
"""

import argparse
import csv
import gzip
from collections import defaultdict
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from models_app.core.arms import Floats
from models_app.core.policies.specs import parse_policy
from models_app.core.simulation.environments import Environment
from models_app.core.simulation.runs import Runs, mean_and_margin

DELAY = 20
TESTS_AT_ONCE = 64


class Test(NamedTuple):
    rates: Floats
    horizon: int


def read_tests(path: str) -> list[Test]:
    """The file's tests, in the order of their ids."""
    variants = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            variants[row["test"]].append((int(row["clicks"]), int(row["impressions"])))
    counts = (np.array(variants[key]).T for key in sorted(variants))
    return [Test(clicks / shown, int(shown.sum())) for clicks, shown in counts]


def replay(spec: str, tests: list[Test], repeats: int) -> Floats:
    """Each test's regret in each repeat. Tests of one size and a like horizon are played together."""
    regrets = np.zeros((len(tests), repeats))
    order = sorted(range(len(tests)), key=lambda index: (len(tests[index].rates), tests[index].horizon))
    for _, same_size in groupby(order, key=lambda index: len(tests[index].rates)):
        indices = list(same_size)
        for start in range(0, len(indices), TESTS_AT_ONCE):
            batch = indices[start : start + TESTS_AT_ONCE]
            means = np.repeat([tests[index].rates for index in batch], repeats, axis=0)
            runs = Runs(parse_policy(spec), Environment(means), seed=batch[0])
            for position, index in enumerate(batch):
                rates, horizon = tests[index]
                runs.advance(horizon, DELAY)
                served = runs.served[position * repeats : (position + 1) * repeats]
                regrets[index] = served @ (rates.max() - rates)
    return regrets


def replay_mabwiser(policy: Any, tests: list[Test]) -> Floats:
    from mabwiser.mab import MAB

    rng = np.random.default_rng(0)
    regrets = np.zeros((len(tests), 1))
    for index, (rates, horizon) in enumerate(tests):
        bandit = MAB(list(range(len(rates))), policy, seed=index)
        for done in range(0, horizon, DELAY):
            size = min(DELAY, horizon - done)
            # It cannot predict before it has been fitted, so the first batch is an even split.
            arms = np.atleast_1d(
                bandit.predict(np.zeros((size, 1))) if done else np.arange(size) % len(rates)
            )
            bandit.partial_fit(arms, (rng.random(size) < rates[arms]).astype(int))
            regrets[index] += (rates.max() - rates[arms]).sum()
    return regrets


def gain_share(regrets: Floats, tests: list[Test]) -> str:
    """The share of an even split's regret that was avoided, ± the simulation's noise over the repeats."""
    even = sum(horizon * (rates.max() - rates.mean()) for rates, horizon in tests)
    share, _ = mean_and_margin(1 - regrets.sum(axis=0) / even)
    if regrets.shape[1] == 1:
        return f"{share:.3f}"
    margin = np.linalg.norm(mean_and_margin(regrets)[1]) / even
    return f"{share:.3f} ± {margin:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--policy", action="append", help="a spec, as for kaireon simulate")
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--mabwiser", action="store_true")
    options = parser.parse_args()
    tests = read_tests(options.path)
    if options.mabwiser:
        tests = tests[1::20]
    print(f"{len(tests):,} tests, {sum(test.horizon for test in tests):,} impressions")
    for spec in options.policy or ["auto", "thompson_bandit", "epsilon_greedy"]:
        regrets = replay(spec, tests, options.repeats)
        line = f"{spec:<28} {gain_share(regrets, tests)}"
        if not options.mabwiser:
            line += f"   held-out half {gain_share(regrets[1::2], tests[1::2])}"
        print(line, flush=True)
    if options.mabwiser:
        from mabwiser.mab import LearningPolicy as Peer

        for policy in (Peer.EpsilonGreedy(), Peer.ThompsonSampling(), Peer.UCB1(), Peer.Softmax()):
            name = f"MABWiser {type(policy).__name__}"
            print(f"{name:<28} {gain_share(replay_mabwiser(policy, tests), tests)}", flush=True)


if __name__ == "__main__":
    main()
