"""Plays a policy against an environment, all runs at once. Memory grows with runs × arms only."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import ArmStats, Floats
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.fitting import Prepared, fit_prepared
from models_app.core.evidence.quick_fit import fit_counts
from models_app.core.evidence.trials import Records
from models_app.core.inference.intervals import Z95
from models_app.core.policies.base import Policy, check_number
from models_app.core.progress import Progress, no_progress
from models_app.core.simulation.environments import Environment

MOST_STEPS = 10**9
CURVE_POINTS = 200
FINAL_SHARE = 0.05
LOCKED_IN_GAP = 0.05
_FIT_GROWTH, _FEWEST_BETWEEN_FITS, _MOMENTS = 1.3, 10, 8


class Runs:
    """Independent runs of one policy, advanced together. `served` counts each arm's decisions so far."""

    def __init__(self, policy: Policy, environment: Environment, seed: int) -> None:
        self.policy, self.environment = policy, environment
        self.rng = np.random.default_rng([seed, 2])
        self.steps = 0
        runs, arms = environment.means.shape
        known = environment.known or ArmStats(np.zeros(arms), np.zeros(arms))

        def each_run(row: Floats | float) -> Floats:
            # Column-major, so that a sum or maximum over a few arms is vectorised along the many runs.
            return np.full((runs, arms), row, dtype=float, order="F")

        self._squares = each_run(known.squares)
        self.stats = ArmStats(
            each_run(known.pulls),
            each_run(known.total_reward),
            self._squares,
            known.prior_alpha,
            known.prior_beta,
            np.full(runs, known.total_pulls),
            known.weight,
        )
        self._opening = known.pulls
        self._unlearned = each_run(0)
        self._rows = np.arange(runs)
        self._history = [ArmStats(each_run(known.pulls), each_run(known.total_reward))]  # a copy per fit
        self._belief: Belief | None = None
        self._fit_at = 0.0

    @property
    def served(self) -> Floats:
        return self.stats.pulls - self._opening + self._unlearned

    def _believed(self) -> ArmStats:
        """The policy's input: plain counts or, if it reads a belief, the latest fit plus the counts since."""
        stats = self.stats
        if not self.policy.reads_belief or not stats.total_reward.any():
            return stats
        if (learned := (stats.pulls[0] - self._opening).sum()) >= self._fit_at:
            pulls, reward, squares = (
                np.copy(each) for each in (stats.pulls, stats.total_reward, self._squares)
            )
            self._history.append(ArmStats(pulls, reward, squares, stats.prior_alpha, stats.prior_beta))
            del self._history[1:-_MOMENTS]
            self._belief = self._fit()
            self._fit_at = max(learned * _FIT_GROWTH, learned + _FEWEST_BETWEEN_FITS)
        assert self._belief is not None
        fitted = self._history[-1]
        since = stats.pulls - fitted.pulls, stats.total_reward - fitted.total_reward
        return self._belief.plus(*self._belief.scale.as_trials(*since))

    def _fit(self) -> Belief:
        continuous, now = self.policy.reward_type == "continuous", self._history[-1]
        if not (features := self.environment.features):
            return fit_counts(self._history, continuous)
        keys, priors = np.arange(len(features)), (now.prior_alpha, now.prior_beta)
        totals = [
            ArmStats(*own, *priors) for own in zip(now.pulls, now.total_reward, now.squares, strict=True)
        ]
        fits = fit_prepared(
            [
                Prepared(Records(keys, Cells(), own, continuous=continuous, features=features))
                for own in totals
            ]
        )
        beliefs = [
            each.belief(keys, own) if each else fit_counts([own], continuous)
            for each, own in zip(fits, totals, strict=True)
        ]
        return Belief.stacked(beliefs)

    def step(self) -> None:
        """Makes one decision in every run, and learns its reward at once."""
        arms = self.policy.choose(self._believed(), self.rng)
        rewards = self.environment.pay_once(self._rows, arms, self.rng)
        cells = self._rows + len(self._rows) * arms
        self.stats.pulls.ravel("F")[cells] += 1
        self.stats.total_reward.ravel("F")[cells] += rewards
        self._squares.ravel("F")[cells] += rewards * rewards
        self.stats.total_pulls += 1
        self.steps += 1

    def serve(self, decisions: int, rough: bool = False) -> None:
        """Makes this many decisions in every run. The policy does not see their rewards until `learn`."""
        self._unlearned += self.policy.allocate(self._believed(), self.rng, decisions, rough)
        self.steps += decisions

    def learn(self) -> None:
        rewards, squares = self.environment.pay(self._unlearned, self.rng)
        self.stats.pulls += self._unlearned
        self.stats.total_reward += rewards
        self._squares += squares
        self.stats.total_pulls += self._unlearned.sum(axis=-1)
        self._unlearned[...] = 0

    def advance(self, until: int, delay: int = 1) -> None:
        """Plays up to that step, learning at every multiple of `delay`."""
        while self.steps < until:
            if delay == 1:
                self.step()
            else:
                self.serve(min(until - self.steps, delay - self.steps % delay))
                if self.steps % delay == 0:
                    self.learn()


@dataclass(frozen=True)
class Curve:
    """A mean over runs at each point, and the half-width of its 95% interval."""

    mean: Floats
    margin: Floats


@dataclass(frozen=True)
class Result:
    """A simulation's figures. Each decision is credited with its arm's true mean, to cut out reward noise.

    `reward` and `optimal` average the steps since the previous point. `average` and `regret` are cumulative.
    """

    steps: list[int]
    curves: dict[str, Curve]
    final_reward: float
    final_optimal_share: float
    gain_share: float | None
    locked_in_share: float
    regrets: Floats

    @property
    def mean_reward(self) -> float:
        return float(self.curves["average"].mean[-1])

    @property
    def regret(self) -> float:
        return float(self.regrets.mean())


def simulate(
    policy: Policy,
    environment: Environment,
    steps: int,
    *,
    delay: int = 1,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Result:
    """Plays every run of the environment for `steps`, learning every `delay` steps.

    >>> from models_app.core import make_policy
    >>> from models_app.core.simulation.environments import from_rates
    >>> simulate(make_policy("auto"), from_rates([0.1, 0.9], runs=50), steps=500).gain_share > 0.9
    True
    """
    check_schedule(steps, delay, seed)
    means = environment.means
    shortfall = means.max(axis=-1, keepdims=True) - means
    optimal = shortfall == 0
    points = sorted({-(-steps * point // CURVE_POINTS) for point in range(1, CURVE_POINTS + 1)})
    final_from = steps - max(1, round(steps * FINAL_SHARE))

    runs = Runs(policy, environment, seed)
    rows = []
    previous_step, previous = 0, runs.served
    for stop in sorted({*points, final_from}):
        runs.advance(stop, delay)
        progress(stop / steps)
        served = runs.served
        if stop == final_from:
            before_final = served
        if stop in points:
            recent = (served - previous) / (stop - previous_step)
            terms = recent * means, served * means / stop, recent * optimal, served * shortfall
            rows.append(mean_and_margin(np.array([term.sum(axis=-1) for term in terms])))
            previous_step, previous = stop, served

    table = np.array(rows)
    names = ("reward", "average", "optimal", "regret")
    final = (served - before_final) / (steps - final_from)
    regrets = (served * shortfall).sum(axis=-1)
    even_regret = steps * shortfall.mean()
    ended_on = np.take_along_axis(shortfall, final.argmax(axis=-1)[:, None], axis=-1)
    return Result(
        steps=points,
        curves={name: Curve(table[:, 0, index], table[:, 1, index]) for index, name in enumerate(names)},
        final_reward=float((final * means).sum(axis=-1).mean()),
        final_optimal_share=float((final * optimal).sum(axis=-1).mean()),
        gain_share=float(1 - regrets.mean() / even_regret) if even_regret else None,
        locked_in_share=float((ended_on > LOCKED_IN_GAP + 1e-12).mean()),
        regrets=regrets,
    )


def check_schedule(steps: int, delay: int, seed: int) -> None:
    check_number("steps", steps, 1, MOST_STEPS)
    check_number("delay", delay, 1)
    check_number("seed", seed, 0)


def mean_and_margin(values: Floats) -> tuple[Floats, Floats]:
    """The mean over the last axis, and the half-width of its 95% interval (0 for a single run)."""
    return values.mean(axis=-1), Z95 * values.std(axis=-1) / np.sqrt(max(values.shape[-1] - 1, 1))
