"""Vowpal Wabbit's SquareCB on the runs that benchmarks/scenarios.py gives Kaireon.

    PYTHONPATH=. .venv-bench/bin/python benchmarks/rivals/squarecb.py results.jsonl [--mushroom FILE]

Each finished run is a line of the results file, so it can be stopped and started again. `--show` prints
the gain shares so far. It learns from every decision, in random order within a period. It has no notion of a
reward on its way, so a decision is a failure at first, and a late success is a second example.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pylibvw
from vowpalwabbit import Workspace

from benchmarks.labelled import from_table, read_labelled
from models_app.core.arms import Floats, Indices
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.worlds import Visitors, World

SETTINGS = {"default": "", "gamma_scale 1000": "--gamma_scale 1000"}
WITH_ATTRIBUTES = ("one", "diffuse", "mushroom", "noise", "base", "together")
RUNS, RUNS_WITH_ATTRIBUTES = 100, 30

Context = tuple[str, tuple[int, ...]]  # the visitor's features, and the eligible arms


class SquareCB:
    """Each distinct line is parsed once, which is most of the cost of calling it from Python."""

    def __init__(self, options: str) -> None:
        self.workspace = Workspace(f"--cb_explore_adf -q UA --squarecb --quiet {options}")
        self.line = cache(partial(self.workspace.example, labelType=self.workspace.get_label_type()))

    def examples(self, context: Context, served: int = -1, label: str = "") -> list[Any]:
        features, arms = context
        actions = (f"{label if arm == served else ''} |A arm{arm}" for arm in arms)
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


def contexts_of(visitors: Visitors) -> list[Context]:
    return [
        (" ".join(f"a{at}={value}" for at, value in enumerate(values)) or "all", tuple(np.flatnonzero(mask)))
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
    learner, earned, late = SquareCB(options), np.zeros(3), defaultdict(list)
    unit = 1 if world.orders is None else 60  # its settings expect costs of about 1
    for period in range(world.periods):
        visitors = world.visitors(period)
        contexts, chances = contexts_of(visitors), np.zeros(visitors.rates.shape)
        predict = cache(learner.chances)
        chances[visitors.eligible] = [chance for context in contexts for chance in predict(context)]
        chances /= chances.sum(axis=1, keepdims=True)
        served = serve(chances, visitors.counts, len(world.visibility), rng)
        earned += world.earnings(visitors, served)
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


def show(results: list[dict[str, Any]]) -> None:
    earnings = defaultdict(list)
    for result in results:
        earnings[result["scenario"], result["setting"]].append(result["earnings"])
    for (name, setting), runs in earnings.items():
        earned, even, best = np.sum(runs, axis=0)
        print(f"{name:<14} {setting:<18} {(earned - even) / (best - even):6.3f}  {len(runs)} runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--mushroom", help="a gzipped CSV whose column `class` is the right offer")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    options.results.touch()
    results = list(map(json.loads, options.results.read_text().splitlines()))
    done = {(result["scenario"], result["setting"], result["run"]) for result in results}
    worlds: dict[str, Callable[[int], World]] = {
        name: partial(scenario.world, 0) for name, scenario in SCENARIOS.items()
    }
    if options.mushroom:
        table = read_labelled(options.mushroom, "class")
        worlds["mushroom"] = lambda run: from_table(*table, np.random.default_rng(run))
    plan = [
        (name, setting, run)
        for name in worlds
        for setting in (SETTINGS if name in WITH_ATTRIBUTES else ["default"])
        for run in range(RUNS_WITH_ATTRIBUTES if name in WITH_ATTRIBUTES else RUNS)
        if (name, setting, run) not in done and not options.show
    ]
    # Run by run, so that a benchmark that is cut short has something to say of every scenario.
    for name, setting, run in sorted(plan, key=lambda step: step[2]):
        earnings = play(worlds[name](run), SETTINGS[setting], np.random.default_rng([run, 4]))
        results.append({"scenario": name, "setting": setting, "run": run, "earnings": earnings})
        with options.results.open("a") as file:
            print(json.dumps(results[-1]), file=file)
    show(results)


if __name__ == "__main__":
    main()
