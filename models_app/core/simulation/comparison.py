"""Several policies on the same environments, as the command and the lab report them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models_app.core.policies import Policy
from models_app.core.policies.specs import parse_policy
from models_app.core.policies.thompson import Thompson
from models_app.core.progress import Progress, no_progress, part
from models_app.core.simulation.environments import Environment
from models_app.core.simulation.runs import CURVE_POINTS, FINAL_SHARE, Result, check_schedule, simulate


@dataclass(frozen=True)
class Comparison:
    """Refuses a bad spec or schedule when it is made, before any time is spent."""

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
        """Roughly how long `run` takes on one core: a cost a batch, and one for each arm of each run."""
        batches = self.steps / self.delay + CURVE_POINTS
        each_arm = batches * (15e-9 if self.delay == 1 else 80e-9)
        sampling = sum(isinstance(self._policy(spec), Thompson) for spec in set(self.specs)) * self.steps
        cells = self.environment.means.size
        return len(set(self.specs)) * (batches * 50e-6 + each_arm * cells) + sampling * (
            20e-6 + 50e-9 * cells
        )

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
        return {
            "steps": self.steps,
            "runs": means.shape[0],
            "arms": means.shape[1],
            "delay": self.delay,
            "seed": self.seed,
            "bestReward": float(means.max(axis=-1).mean()),
            "evenReward": float(means.mean()),
            "crossover": crossover(results),
            "policies": [_summary(spec, results[spec]) for spec in self.specs],
        }


def crossover(results: Mapping[str, Result]) -> dict[str, Any] | None:
    """The best-finishing policy that came from behind, and the last one that it passed."""
    ranked = sorted(results, key=lambda spec: -results[spec].final_reward)
    for place, spec in enumerate(ranked):
        passed = [(_passing_step(results[spec], results[other]), other) for other in ranked[place + 1 :]]
        step, other = max(passed, default=(0, ""))
        if step:
            return {"step": step, "policy": spec, "overtakes": other}
    return None


def _passing_step(winner: Result, other: Result) -> int:
    """Where the other's cumulative lead peaked, or 0 if it had no clear lead beyond the first few steps.

    The two reward curves cross there, and noise moves the peak far less than it moves the crossing.
    """
    own, theirs = winner.curves["regret"], other.curves["regret"]
    lead = own.mean - theirs.mean
    peak = int(lead.argmax())
    is_clear = lead[peak] > np.hypot(own.margin[peak], theirs.margin[peak])
    return (
        winner.steps[peak]
        if is_clear and 0.02 < winner.steps[peak] / winner.steps[-1] < 1 - FINAL_SHARE
        else 0
    )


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
