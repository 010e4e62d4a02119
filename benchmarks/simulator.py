"""The simulator's speed beside a MABWiser loop, its memory, and the cost of one model's propensities.

    python benchmarks/simulator.py

Needs the mabwiser package. Both sides play ten Bernoulli arms and learn after every step.

The simulator uses one core, and its speed comes from playing runs together. MABWiser plays one run at a time,
with `predict` and `partial_fit`.
"""

import time
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy

from models_app.core import ArmStats, make_policy
from models_app.core.policies import POLICIES
from models_app.core.simulation.comparison import Comparison
from models_app.core.simulation.environments import from_testbed

ARMS, STEPS = 10, 2000


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeat))


def compare(specs: list[str], runs: int, steps: int = STEPS) -> None:
    Comparison(specs, from_testbed("bernoulli", ARMS, runs, seed=0), steps).run()


def mabwiser_loop(policy: Any) -> None:
    rng = np.random.default_rng(0)
    rates = rng.random(ARMS)
    bandit = MAB(list(range(ARMS)), policy)
    bandit.fit([0], [0])
    for _ in range(STEPS):
        arm = bandit.predict()
        bandit.partial_fit([arm], [int(rng.random() < rates[arm])])


def speed() -> None:
    pairs = {
        "textbook:epsilon=0.1": LearningPolicy.EpsilonGreedy(0.1),
        "ucb": LearningPolicy.UCB1(),
        "thompson_bandit": LearningPolicy.ThompsonSampling(),
    }
    for spec, peer in pairs.items():
        theirs = STEPS / seconds(partial(mabwiser_loop, peer))
        print(f"{spec}: MABWiser {theirs:,.0f} steps a second")
        for runs in (150, 2000):
            ours = runs * STEPS / seconds(partial(compare, [spec], runs))
            print(f"  {runs:>5} runs: {ours:>12,.0f} steps a second, {ours / theirs:.0f} times as many")
    default = [f"textbook:epsilon={epsilon}" for epsilon in (0, 0.01, 0.1, 0.3)]
    print(f"The lab's default comparison: {seconds(partial(compare, default, 150)):.2f} s")


def memory() -> None:
    for runs, steps in ((1000, 1000), (1000, 10_000), (10_000, 1000)):
        tracemalloc.start()
        compare(["textbook"], runs, steps)
        print(f"{runs:>6,} runs of {steps:>6,} steps: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


def propensities() -> None:
    rng = np.random.default_rng(0)
    for arms, most in ((10, 10_000), (500, 10_000), (10_000, 10_000), (10_000, 0)):
        pulls = rng.integers(0, most + 1, arms)
        stats = ArmStats(pulls, rng.binomial(pulls, 0.05))
        costs = {name: seconds(partial(make_policy(name).probabilities, stats), 30) for name in POLICIES}
        print(
            f"{arms:>6,} arms of up to {most:>6,} pulls: "
            + ", ".join(f"{name} {cost * 1e6:,.0f} µs" for name, cost in costs.items())
        )


if __name__ == "__main__":
    speed()
    memory()
    propensities()
