"""Vowpal Wabbit's SquareCB on the runs that benchmarks/scenarios.py gives Kaireon.

    PYTHONPATH=. .venv-bench/bin/python benchmarks/rivals/squarecb.py results.jsonl [--mushroom FILE]

For each scenario, 13 settings play a few runs, the best four play more, and the best of those plays all.
Each finished run is a line of the results file, so it can be stopped and started again. It learns from every
decision, in random order within a period. It has no notion of a reward on its way, so a decision is a failure
at first, and a late success is a second example.

The settings are of its learning rate and `gamma_scale`. The heats are short, so a longer search may add a
little. The figures in the docs are mostly from 4 or 12 runs.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pylibvw
from vowpalwabbit import Workspace

from benchmarks.labelled import from_table, read_labelled
from models_app.core.arms import Floats, Indices
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.worlds import Visitors, World

#: The first is its default.
_GRID = (*product((0.5, 0.05, 0.005), (10, 100, 1000)), (0.015, 30), (0.005, 3), (0.001, 10), (0.001, 100))
SETTINGS = [f"-l {rate} --gamma_scale {scale}" for rate, scale in _GRID]
#: The runs that the settings still in the race have played after each heat, and how many of them go on.
HEATS = ((6, 4), (20, 1))
RUNS, RUNS_WITH_ATTRIBUTES = 100, 30

Context = tuple[str, tuple[int, ...]]  # the visitor's features, and the eligible arms


class SquareCB:
    """Each distinct line is parsed once, which is most of the cost of calling it from Python."""

    def __init__(self, options: str, features: Indices | None) -> None:
        crosses = "-q UA" if features is None else "-q UF -q FF"
        self.workspace = Workspace(f"--cb_explore_adf {crosses} --squarecb --quiet {options}")
        self.features: dict[int, str] = defaultdict(str)
        if features is not None:
            self.features.update(enumerate(f" |F {_spelled('f', row)}" for row in features.tolist()))
        self.line = cache(partial(self.workspace.example, labelType=self.workspace.get_label_type()))

    def examples(self, context: Context, served: int = -1, label: str = "") -> list[Any]:
        features, arms = context
        actions = (f"{label if arm == served else ''} |A arm{arm}{self.features[arm]}" for arm in arms)
        return [self.line(f"shared |U {features}"), *map(self.line, actions)]

    def chances(self, context: Context) -> list[float]:
        examples = self.examples(context)
        pylibvw.vw.predict_multi(self.workspace, examples)
        return list(examples[0].get_action_scores())

    def learn(self, lessons: list[tuple[Context, int, float, float]]) -> None:
        @cache
        def labelled(context: Context, arm: int, reward: float, chance: float) -> list[Any]:
            return self.examples(context, arm, f"0:{-reward:.4g}:{chance:.2g}")

        for lesson in lessons:
            pylibvw.vw.learn_multi(self.workspace, labelled(*lesson))


def _spelled(prefix: str, values: list[int]) -> str:
    return " ".join(f"{prefix}{at}={value}" for at, value in enumerate(values))


def contexts_of(visitors: Visitors) -> list[Context]:
    return [
        (_spelled("a", values) or "all", tuple(np.flatnonzero(mask)))
        for values, mask in zip(visitors.attributes.tolist(), visitors.eligible, strict=True)
    ]


def serve(chances: Floats, counts: Indices, slots: int, rng: np.random.Generator) -> Indices:
    """Decisions by slot, group and arm. A list is drawn without replacement."""
    if slots == 1:
        return rng.multinomial(counts, chances)[None]
    group = np.repeat(np.arange(len(counts)), counts)
    lists = np.argsort(-chances[group] / rng.standard_exponential((len(group), chances.shape[1])))
    served = np.zeros((slots, *chances.shape), np.intp)
    np.add.at(served, (np.arange(slots), group[:, None], lists[:, :slots]), 1)
    return served


def play(world: World, options: str, rng: np.random.Generator) -> list[float]:
    """What it earned, what an even split would have, and the most that could be."""
    learner, earned, late = SquareCB(options, world.features), np.zeros(3), defaultdict(list)
    unit = 1 if world.orders is None else 60  # its settings expect costs of about 1
    for period in range(world.periods):
        visitors = world.visitors(period)
        contexts, chances = contexts_of(visitors), np.zeros(visitors.rates.shape)
        predict = cache(learner.chances)
        chances[visitors.eligible] = [chance for context in contexts for chance in predict(context)]
        chances /= chances.sum(axis=1, keepdims=True)
        served = serve(chances, visitors.counts, len(world.visibility), rng)
        earned += np.multiply(world.earnings(visitors, served), period >= world.judged_from)
        rewards, failures = world.pay(period, visitors, served, rng), served.sum(0)
        logged: Any = chances.tolist()
        for group, _, arm, amount, delay in zip(*(column.tolist() for column in rewards), strict=True):
            late[period + delay].append((contexts[group], arm, amount / unit, logged[group][arm]))
            failures[group, arm] -= delay == 0
        lessons = late.pop(period, [])
        for group, arm in np.argwhere(failures > 0).tolist():
            lessons += [(contexts[group], arm, 0.0, logged[group][arm])] * failures[group, arm]
        learner.learn([lessons[at] for at in rng.permutation(len(lessons)).tolist()])
    return earned.tolist()


class Results:
    """The earnings of each run, played once and kept in a file."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, lines = path, map(json.loads, path.read_text().splitlines())
        self.earnings = {(name, setting, run): earnings for name, setting, run, earnings in lines}

    def gain_share(self, name: str, world: Callable[[int], World], runs: int, setting: str) -> float:
        for run in range(runs):
            if (key := (name, setting, run)) not in self.earnings:
                self.earnings[key] = play(world(run), setting, np.random.default_rng([run, 4]))
                with self.path.open("a") as file:
                    print(json.dumps([*key, self.earnings[key]]), file=file)
        earned, even, best = np.sum([self.earnings[name, setting, run] for run in range(runs)], axis=0)
        return float((earned - even) / (best - even))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--mushroom", help="a gzipped CSV whose column `class` is the right offer")
    options = parser.parse_args()
    results = Results(options.results)
    worlds: dict[str, Callable[[int], World]] = {
        name: partial(scenario.world, 0) for name, scenario in SCENARIOS.items()
    }
    if options.mushroom:
        table = read_labelled(options.mushroom, "class")
        worlds["mushroom"] = lambda run: from_table(*table, np.random.default_rng(run))
    for name in options.names or worlds:
        settings, gain_share = SETTINGS, partial(results.gain_share, name, worlds[name])
        for runs, kept in HEATS:
            settings = sorted(settings, key=partial(gain_share, runs), reverse=True)[:kept]
        runs = RUNS_WITH_ATTRIBUTES if worlds[name](0).needs_regression else RUNS
        print(f"{name:<14} {settings[0]:<30} {gain_share(runs, settings[0]):6.3f}  {runs} runs", flush=True)


if __name__ == "__main__":
    main()
