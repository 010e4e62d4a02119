"""Mean and 99th-percentile regret on synthetic problems, learning every 20 steps.

    python benchmarks/regret.py [--policy SPEC ...] [--runs N]

The tail matters as much as the mean: a policy that commits early looks good until it locks on to a bad arm.

The constants of `auto` were chosen on all these problems but two: the rates near 0.99, and the fifty arms.
"""

import argparse

import numpy as np

from models_app.core.simulation.comparison import Comparison
from models_app.core.simulation.environments import Environment, from_rates, from_testbed


def problems(runs: int) -> dict[str, tuple[Environment, int]]:
    rare = 0.02 * np.exp(0.3 * np.random.default_rng(0).standard_normal((max(runs // 4, 1), 50)))
    return {
        "0.5 and nine at 0.4": (from_rates([0.5] + [0.4] * 9, runs), 100_000),
        "ten from U(0, 1)": (from_testbed("bernoulli", 10, 4 * runs, seed=0), 2_000),
        "0.55 and 0.45": (from_rates([0.55, 0.45], 2 * runs), 100_000),
        "0.99, 0.98 and 0.95": (from_rates([0.99, 0.98, 0.95], runs), 20_000),
        "fifty around 0.02": (Environment(rare), 50_000),
        "ten from N(0, 1)": (from_testbed("gaussian", 10, 4 * runs, seed=0), 2_000),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--policy", action="append", help="a spec, as for kaireon simulate")
    parser.add_argument("--runs", type=int, default=500)
    options = parser.parse_args()
    specs = options.policy or ["auto", "thompson_bandit", "epsilon_greedy"]
    for name, (environment, steps) in problems(options.runs).items():
        print(f"{name}: {len(environment.means):,} runs of {steps:,} steps")
        for row in Comparison(specs, environment, steps, delay=20).run()["policies"]:
            mean = f"{row['regret']:.1f} ± {row['regretMargin']:.1f}"
            print(f"  {row['policy']:<32} {mean:>16}   p99 {row['regretP99']:.0f}", flush=True)


if __name__ == "__main__":
    main()
