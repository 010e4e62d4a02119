"""Gain shares on the scenarios of realistic traffic, with default settings.

    python benchmarks/scenarios.py [NAME ...] [--policy SPEC ...] [--mushroom FILE]

benchmarks/rivals/squarecb.py faces the same runs. ± is a 95% interval.

A scenario has 100 runs, or 30 with attributes or features. For the figures in the docs, `auto` played 150 of
`layout` and `useless`, and 120 of `together` (--runs). In `broken`, `nearly-broken`, `far-ahead` and `riser`,
only the time after the change is judged. The constants of the evidence were chosen on other seeds of these
scenarios, and on the problems of regret.py.

The mushroom table is the UCI Machine Learning Repository's (1981), as a gzipped CSV with a header and the
column `class`. A run is one pass over its rows, in which the right class is a click.
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.labelled import from_table, read_labelled
from models_app.core.policies.specs import parse_policy
from models_app.core.simulation.runs import mean_and_margin
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.traffic import play
from models_app.core.simulation.worlds import World

RUNS, RUNS_WITH_ATTRIBUTES = 100, 30


def worlds_of(name: str, mushroom: str | None, runs: int | None = None) -> list[World]:
    if name == "mushroom" and mushroom:
        table = read_labelled(mushroom, "class")
        return [from_table(*table, np.random.default_rng(run)) for run in range(runs or RUNS_WITH_ATTRIBUTES)]
    runs = runs or (RUNS_WITH_ATTRIBUTES if SCENARIOS[name].world(0, 0).needs_regression else RUNS)
    return [SCENARIOS[name].world(0, run) for run in range(runs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--policy", action="append", help="a spec, as for kaireon simulate (default: auto)")
    parser.add_argument("--mushroom", help="a gzipped CSV whose column `class` is the right offer")
    parser.add_argument("--runs", type=int, help="default: 100, or 30 with attributes or features")
    parser.add_argument("--no-features", action="store_true", help="hides the offers' features")
    options = parser.parse_args()
    for name in options.names or [*SCENARIOS, *(["mushroom"] if options.mushroom else [])]:
        worlds = worlds_of(name, options.mushroom, options.runs)
        if options.no_features:
            worlds = [replace(world, features=None) for world in worlds]
        for spec in options.policy or ["auto"]:
            played = play(parse_policy(spec, "continuous" if worlds[0].orders else "binary"), worlds)
            gained, possible = played.gains
            _, margin = mean_and_margin((gained - played.gain_share * possible) / possible.mean())
            print(
                f"{name:<14} {spec:<16} {played.gain_share:6.3f} ± {margin:.3f}  {len(worlds)} runs",
                flush=True,
            )


if __name__ == "__main__":
    main()
