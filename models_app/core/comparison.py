"""Several policies on the same environments, as the command and the lab report them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models_app.core.environments import Environment
from models_app.core.policies.specs import parse_policy
from models_app.core.simulation import FINAL_SHARE, Progress, Result, check_schedule, simulate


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
            parse_policy(spec, self.environment.reward_type)

    @property
    def total_steps(self) -> int:
        """What `run` reports to `progress` in all."""
        return self.steps * len(set(self.specs))

    def run(self, progress: Progress = lambda _: None) -> dict[str, Any]:
        """The report, ready for JSON. A policy's result does not depend on which others are compared."""
        results = {
            spec: simulate(
                parse_policy(spec, self.environment.reward_type),
                self.environment,
                self.steps,
                delay=self.delay,
                seed=self.seed,
                progress=progress,
            )
            for spec in dict.fromkeys(self.specs)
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
    """When the policy that ends best began to out-earn the last one that was clearly ahead of it.

    That is the step at which the other's cumulative lead peaked, which noise moves far less than it moves
    the point where two reward curves cross.
    """
    winner = max(results, key=lambda spec: results[spec].final_reward)
    steps, own = results[winner].steps, results[winner].curves["regret"]
    found = []
    for spec, result in results.items():
        other = result.curves["regret"]
        lead = own.mean - other.mean
        peak = int(lead.argmax())
        was_clearly_ahead = lead[peak] > np.hypot(own.margin[peak], other.margin[peak])
        if was_clearly_ahead and steps[peak] < steps[-1] * (1 - FINAL_SHARE):
            found.append((steps[peak], spec))
    if not found:
        return None
    step, overtaken = max(found)
    return {"step": step, "policy": winner, "overtakes": overtaken}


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
