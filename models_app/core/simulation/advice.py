"""Which policy would earn a model the most over the traffic that it still expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models_app.core.arms import ArmStats, Floats
from models_app.core.policies import Policy, make_policy
from models_app.core.policies.base import check_number
from models_app.core.progress import Progress, no_progress, part
from models_app.core.simulation.environments import Environment, from_counts, with_features
from models_app.core.simulation.runs import MOST_STEPS, Runs, mean_and_margin

# A label, a model type and the settings that it changes.
Candidate = tuple[str, str, dict[str, float]]

# Every candidate keeps exploring. Simulated rates never drift, so stopping would look safer than it is.
CANDIDATES: tuple[Candidate, ...] = (
    ("Auto", "auto", {}),
    ("Thompson sampling", "thompson_bandit", {}),
    *(
        (f"ε-greedy, ε = {epsilon}, constant", "epsilon_greedy", {"epsilon": epsilon, "decayRate": 0})
        for epsilon in (0.01, 0.05, 0.1, 0.2)
    ),
    ("ε-greedy, ε = 0.1, decay 0.001", "epsilon_greedy", {"epsilon": 0.1, "decayRate": 0.001}),
    ("ε-greedy, ε = 0.3, decay 0.0001", "epsilon_greedy", {"epsilon": 0.3, "decayRate": 0.0001}),
)

# A change must add this share of the expected reward to be worth making.
WORTHWHILE = 0.001


@dataclass(frozen=True)
class Option:
    """One candidate's simulated totals. `gain` is over the current settings, on the same sampled rates."""

    label: str
    model_type: str
    changes: dict[str, float]
    current: bool
    reward: float
    gain: float
    gain_margin: float
    relative_gain: float | None
    regret_p95: float


@dataclass(frozen=True)
class Advice:
    """`options` are best first. `recommended` is the current one unless another is clearly better.

    `slowdown` is what an experiment would give up for it: how many times longer the two best offers would
    take to tell apart. It is None for a policy that seeks reward.
    """

    decisions: int
    runs: int
    best_reward: float
    even_reward: float
    options: list[Option]
    recommended: Option
    slowdown: float | None


@dataclass(frozen=True)
class Advisor:
    """Samples true means from a model's posterior, and simulates each candidate from its current counts."""

    stats: ArmStats
    model_type: str
    config: Mapping[str, Any]
    decisions: int
    delay: int = 20
    seed: int = 0
    features: Sequence[str] = ()  # each arm's JSON, if any has features

    def __post_init__(self) -> None:
        check_number("decisions", self.decisions, 1, MOST_STEPS)
        check_number("delay", self.delay, 1)

    @property
    def runs(self) -> int:
        """Few with features, since each run then needs fits of its own."""
        return int(np.clip(6000 // max(len(self.stats.pulls), 1), 20, 40 if self.features else 1000))

    def run(self, progress: Progress = no_progress) -> Advice:
        reward_type = self.config.get("rewardType", "binary")
        world = from_counts(self.stats, reward_type, self.runs, self.seed, warm=True)
        if self.features:
            world = with_features(world, self.features, self.seed)
        best = self.decisions * world.means.max(axis=-1)
        contenders = self._contenders()
        served = [
            self._play(policy, world, part(progress, index, len(contenders)))
            for index, policy in enumerate(contenders)
        ]
        rewards = [(each * world.means).sum(axis=-1) for each in served]
        baseline, options = rewards[0].mean(), []
        for (label, model_type, changes), reward in zip(contenders.values(), rewards, strict=True):
            gain, margin = mean_and_margin(reward - rewards[0])
            options.append(
                Option(
                    label=label,
                    model_type=model_type,
                    changes=changes,
                    current=reward is rewards[0],
                    reward=float(reward.mean()),
                    gain=float(gain),
                    gain_margin=float(margin),
                    relative_gain=float(gain / baseline) if baseline > 0 else None,
                    regret_p95=float(np.quantile(best - reward, 0.95)),
                )
            )
        current, is_experiment = options[0], not next(iter(contenders)).seeks_reward
        evidence = {
            option.label: _evidence(each, world) for option, each in zip(options, served, strict=True)
        }
        options.sort(key=lambda option: -option.reward)
        least = WORTHWHILE * abs(current.reward)
        clear = (option for option in options if option.gain > max(option.gain_margin, least))
        recommended = next(clear, current)
        return Advice(
            decisions=self.decisions,
            runs=self.runs,
            best_reward=float(best.mean()),
            even_reward=float(self.decisions * world.means.mean()),
            options=options,
            recommended=recommended,
            slowdown=evidence[current.label] / evidence[recommended.label] if is_experiment else None,
        )

    def _contenders(self) -> dict[Policy, Candidate]:
        """The policies to simulate, the current one first. If a candidate equals it, its label is used."""
        current: Candidate = ("Your own settings", self.model_type, {})
        contenders = {make_policy(self.model_type, self.config): current}
        for label, model_type, changes in CANDIDATES:
            contenders[make_policy(model_type, {**self.config, **changes})] = (label, model_type, changes)
        return contenders

    def _stops(self) -> list[int]:
        """The decision counts at which the policy updates. For speed, batches grow to 5% of the run."""
        stops = [0]
        while stops[-1] < self.decisions:
            stops.append(min(stops[-1] + max(self.delay, stops[-1] // 20), self.decisions))
        return stops[1:]

    def _play(self, policy: Policy, world: Environment, progress: Progress) -> Floats:
        """The decisions that each arm gets, by run."""
        runs = Runs(policy, world, self.seed)
        stops = self._stops()
        for done, stop in enumerate(stops, 1):
            runs.serve(stop - runs.steps, rough=True)
            runs.learn()
            progress(done / len(stops))
        return runs.served


def _evidence(served: Floats, world: Environment) -> float:
    """The weight that these decisions add to the comparison of the two best arms, in a typical run."""
    first, second = np.take_along_axis(served, world.means.argsort(axis=-1)[:, -2:], axis=-1).T + 1
    return float(np.median(first * second / (first + second)))
