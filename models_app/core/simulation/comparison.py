"""Several policies on the same environments, as the command and the lab report them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models_app.core.policies import Policy, unknown
from models_app.core.policies.base import check_number
from models_app.core.policies.specs import parse_policy
from models_app.core.policies.thompson import Thompson
from models_app.core.progress import Progress, no_progress, part
from models_app.core.simulation.environments import Environment
from models_app.core.simulation.runs import CURVE_POINTS, FINAL_SHARE, Result, check_schedule, simulate
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.traffic import play
from models_app.core.simulation.worlds import World

MOST_SCENARIO_RUNS = 1000


@dataclass(frozen=True)
class Comparison:
    """Compares policies on one environment. Bad arguments are refused on construction, before any work."""

    specs: Sequence[str]
    environment: Environment
    steps: int
    delay: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        check_schedule(self.steps, self.delay, self.seed)
        for spec in self.specs:
            self._policy(spec)

    @property
    def seconds(self) -> float:
        """Roughly how long `run` takes on one core: a fixed cost per batch, plus a cost per arm and run."""
        batches = self.steps / self.delay + CURVE_POINTS
        each_arm = batches * (15e-9 if self.delay == 1 else 80e-9)
        sampling = sum(isinstance(self._policy(spec), Thompson) for spec in set(self.specs)) * self.steps
        cells = self.environment.means.size
        # Beliefs cost about four times as much as plain counts.
        weight = sum(4 if self._policy(spec).reads_belief else 1 for spec in set(self.specs))
        return weight * (batches * 50e-6 + each_arm * cells) + sampling * (20e-6 + 50e-9 * cells)

    def _policy(self, spec: str) -> Policy:
        return parse_policy(spec, self.environment.reward_type)

    def run(self, progress: Progress = no_progress) -> dict[str, Any]:
        """The report, ready for JSON. A policy's result does not depend on which others are compared."""
        distinct = dict.fromkeys(self.specs)
        results = {
            spec: simulate(
                self._policy(spec),
                self.environment,
                self.steps,
                delay=self.delay,
                seed=self.seed,
                progress=part(progress, index, len(distinct)),
            )
            for index, spec in enumerate(distinct)
        }
        means = self.environment.means
        setting = {"runs": means.shape[0], "arms": means.shape[1], "delay": self.delay, "seed": self.seed}
        return _report(self.specs, results, means.max(axis=-1).mean(), means.mean()) | setting


@dataclass(frozen=True)
class ScenarioComparison:
    """Compares policies on a named scenario, which sets its own steps and delay."""

    specs: Sequence[str]
    scenario: str
    runs: int
    seed: int = 0

    def __post_init__(self) -> None:
        if self.scenario not in SCENARIOS:
            raise ValueError(unknown("scenario", self.scenario, list(SCENARIOS)))
        check_number("runs", self.runs, 1, MOST_SCENARIO_RUNS)
        check_number("seed", self.seed, 0)
        for spec in self.specs:
            self._policy(spec)

    @property
    def seconds(self) -> float:
        """Roughly how long `run` takes on one core. Most of it is the fits."""
        each_run = 2.5 if self._world(0).needs_regression else 0.3
        fitting = sum(self._policy(spec).reads_belief for spec in set(self.specs))
        return self.runs * (0.15 * len(set(self.specs)) + fitting * each_run)

    def _world(self, run: int) -> World:
        return SCENARIOS[self.scenario].world(self.seed, run)

    def _policy(self, spec: str) -> Policy:
        return parse_policy(spec, "continuous" if self._world(0).orders else "binary")

    def run(self, progress: Progress = no_progress) -> dict[str, Any]:
        distinct, worlds = dict.fromkeys(self.specs), list(map(self._world, range(self.runs)))
        played = {
            spec: play(
                self._policy(spec), worlds, seed=self.seed, progress=part(progress, index, len(distinct))
            )
            for index, spec in enumerate(distinct)
        }
        any_, results = played[self.specs[0]], {spec: each.result() for spec, each in played.items()}
        best, even = (rewards.sum() / any_.visitors.sum() for rewards in (any_.best, any_.even))
        return _report(self.specs, results, best, even) | {
            "runs": self.runs,
            "arms": worlds[0].visitors(0).rates.shape[1],
            "delay": int(any_.visitors[0, 0]),
            "seed": self.seed,
            "scenario": {"name": self.scenario, "summary": SCENARIOS[self.scenario].summary},
        }


def _report(specs: Sequence[str], results: Mapping[str, Result], best: float, even: float) -> dict[str, Any]:
    return {
        "steps": results[specs[0]].steps[-1],
        "bestReward": float(best),
        "evenReward": float(even),
        "crossover": crossover(results),
        "policies": [_summary(spec, results[spec]) for spec in specs],
    }


def crossover(results: Mapping[str, Result]) -> dict[str, Any] | None:
    """The best-finishing policy that came from behind, and the last one that it passed."""
    ranked = sorted(results, key=lambda spec: -results[spec].final_reward)
    for rank, spec in enumerate(ranked):
        passed = [(_passing_step(results[spec], results[other]), other) for other in ranked[rank + 1 :]]
        step, other = max(passed, default=(0, ""))
        if step:
            return {"step": step, "policy": spec, "overtakes": other}
    return None


def _passing_step(winner: Result, other: Result) -> int:
    """The step at which `winner` began to catch up with `other`, or 0 if `other` never clearly led.

    That is where `other`'s cumulative lead peaks. The reward curves cross there, and noise moves the peak far
    less than it moves the crossing.
    """
    own, theirs = winner.curves["regret"], other.curves["regret"]
    lead = own.mean - theirs.mean
    peak = int(lead.argmax())
    is_clear = lead[peak] > np.hypot(own.margin[peak], theirs.margin[peak])
    step = winner.steps[peak]
    return step if is_clear and 0.02 < step / winner.steps[-1] < 1 - FINAL_SHARE else 0


def _summary(spec: str, result: Result) -> dict[str, Any]:
    curves: dict[str, list[Any]] = {"step": result.steps}
    for name, curve in result.curves.items():
        curves[name], curves[f"{name}Margin"] = curve.mean.tolist(), curve.margin.tolist()
    return {
        "policy": spec,
        "meanReward": result.mean_reward,
        "finalReward": result.final_reward,
        "finalOptimalShare": result.final_optimal_share,
        "regret": result.regret,
        "regretMargin": curves["regretMargin"][-1],
        "regretP99": float(np.quantile(result.regrets, 0.99)),
        "gainShare": result.gain_share,
        "lockedInShare": result.locked_in_share,
        "curves": curves,
    }
