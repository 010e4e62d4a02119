"""Simulated traffic, served by the real policies and read by the real periods, verdict, lift and findings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from models_app.core import ArmStats, Policy, make_policy
from models_app.core.arms import Floats, Indices, Mask
from models_app.core.clock import SECOND
from models_app.core.inference.findings import (
    Finding,
    History,
    ReceiptCounts,
    current_findings,
    ledger_findings,
)
from models_app.core.inference.lift import Lift, estimate_lift
from models_app.core.inference.periods.decisions import PeriodDecisions, arm_keys, period_size
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.periods.summary import PeriodSummary
from models_app.core.inference.standing import Standing
from models_app.core.inference.verdict import Verdict, judge
from models_app.core.settings import Settings
from models_app.schemas.config import Config

BATCH = 25  # the policy learns after this many decisions

#: Each scales every arm's rate alike, given how much of the run has passed.
DRIFTS: dict[str, Callable[[Floats], Floats]] = {
    "steady": lambda done: np.ones_like(done),
    "falling": lambda done: 2 - 1.6 * done,
    "rising": lambda done: 0.4 + 1.6 * done,
    "abrupt": lambda done: np.where((done * 7.3).astype(int) % 2, 0.4, 2),
}


@dataclass(frozen=True)
class Scenario:
    """One decision a second. Only successes are reported, and silence counts after `wait` seconds."""

    policy: str = "epsilon_greedy"
    rates: tuple[float, ...] = (0.05, 0.05)
    config: dict[str, Any] = field(default_factory=dict)
    decisions: int = 20_000
    drift: str = "steady"
    revenue: bool = False  # a success is worth a log-normal amount, with σ = 1.5 and mean 50
    delay: int = 0  # a success is reported up to this many seconds later
    wait: int = 0
    segments: bool = False  # eligible arms vary, and those who may see the first arm convert less
    regulars: int = 0  # the number of customers, who come back and respond at rates of their own

    @cached_property
    def settings(self) -> Settings:
        reward_type = "continuous" if self.revenue else "binary"
        changes = Config.parse({"rewardType": reward_type, "rewardWaitSeconds": self.wait, **self.config})
        return Settings().changed(changes.changes())


@dataclass(frozen=True)
class Run:
    """The ledger of one run, and the truth that only a simulation knows."""

    scenario: Scenario
    arm: Indices
    reward: Floats
    reported_at: Floats
    propensity: Floats
    epsilon: Floats
    eligible: Mask
    customer: Indices
    expected: Floats  # each decision's mean reward, over all customers
    true_lift: float

    def looks(self, every: int) -> Iterator["Look"]:
        """What the page would show after each so many decisions."""
        scenario = self.scenario
        cache: dict[tuple[type, int], Any] = {}
        arms, looks = len(scenario.rates), scenario.decisions // every
        policy = make_policy(scenario.policy, scenario.settings.as_json())
        offers, keys = [f"arm{index}" for index in range(arms)], arm_keys(np.arange(arms), 0)
        counted_at = np.minimum(self.reported_at, np.arange(scenario.decisions) + scenario.wait)
        news = np.zeros((3, looks + 1, arms))
        for power, time in enumerate((counted_at, self.reported_at, self.reported_at)):
            seen_in = np.minimum(time, looks * every).astype(int) // every
            _add_at(news, (power, seen_in, self.arm), self.reward**power)
        totals = news.cumsum(axis=1)
        for look in range(looks):
            stats = ArmStats(*totals[:, look])
            standing = Standing(policy, offers, keys, np.ones(arms, dtype=bool), stats, np.zeros((3, arms)))
            yield Look(self, (look + 1) * every, standing, cache)

    def seen(self, first: int, stop: int, now: int) -> tuple[Mask, Floats]:
        """Which decisions are counted by now, and their rewards so far."""
        responded = self.reported_at[first:stop] < now
        counted = responded | (np.arange(first, stop) + self.scenario.wait < now)
        return counted, self.reward[first:stop] * responded


class Look:
    def __init__(self, run: Run, now: int, standing: Standing, cache: dict[tuple[type, int], Any]) -> None:
        self.run, self.now, self.standing, self.cache = run, now, standing, cache
        self.size = period_size(len(standing.keys))
        self.periods = range(-(-now // self.size))
        # How many periods can no longer change.
        self.final = max(now - max(run.scenario.delay, run.scenario.wait), 0) // self.size

    def verdict(self) -> Verdict:
        keys = self.standing.keys
        contenders = keys[self.standing.contenders]
        # Periods that can no longer change are added up once, as longer periods are in the database.
        done, total = self.cache.get((Pairs, 0), (0, Pairs.empty()))
        parts = [Pairs.of(self.decisions(period), contenders) for period in self.periods[done:]]
        if self.final > done:
            total, parts = (
                Pairs.total([total, *parts[: self.final - done]], contenders, keys),
                parts[self.final - done :],
            )
            self.cache[Pairs, 0] = self.final, total
        return judge(self.standing, Pairs.total([total, *parts], contenders, keys))

    def lift(self) -> Lift | None:
        return estimate_lift(PeriodSummary.total(self._summaries()).lift)

    def findings(self) -> list[Finding]:
        summaries, rules = self._summaries(), self.run.scenario.settings.rules()
        starts = np.array(self.periods) * self.size
        reported = self.run.reported_at[self.run.reported_at < self.now]
        history = History(
            standing=self.standing,
            rules=rules,
            total=PeriodSummary.total(summaries),
            periods=summaries,
            starts=starts * float(SECOND),
            ends=np.minimum(starts + self.size, self.now) * float(SECOND),
            now=self.now * SECOND,
            last_outcome=int(reported.max(initial=0)) * SECOND,
            delay=round(0.9 * self.run.scenario.delay) * SECOND,
        )
        decided = self.verdict().state == "winner"
        return current_findings(
            self.standing, rules, ReceiptCounts(), ledger_findings(history), decided=decided
        )

    def _summaries(self) -> list[PeriodSummary]:
        summaries = []
        for period in self.periods:
            summary = self.cache.get((PeriodSummary, period))
            summaries.append(
                summary or PeriodSummary.of(self.decisions(period), self.standing.typical_reward)
            )
            if period < self.final:
                self.cache[PeriodSummary, period] = summaries[-1]
        return summaries

    def decisions(self, period: int) -> PeriodDecisions:
        run, first = self.run, period * self.size
        stop = min(first + self.size, self.now)
        counted, reward = run.seen(first, stop, self.now)
        sets, offered = _distinct(run.eligible[first:stop])
        return PeriodDecisions(
            keys=self.standing.keys,
            eligible=sets,
            time=SECOND * np.arange(first, stop).astype(np.float64),
            arm=run.arm[first:stop],
            offered=offered,
            choices=sets.sum(axis=1, dtype=float)[offered],
            propensity=run.propensity[first:stop],
            epsilon=run.epsilon[first:stop],
            reward=reward,
            counted=counted,
            due=~counted,
            awaiting=~counted,
            responded=reward > 0,
            retracted=np.zeros(stop - first, dtype=bool),
        )


def simulate(scenario: Scenario, runs: int, seed: int, *, propensities: bool = True) -> list[Run]:
    """Serves every run at once. The verdict reads no propensity, and Thompson's are slow to work out."""
    rng = np.random.default_rng(seed)
    policy = make_policy(scenario.policy, scenario.settings.as_json())
    total, arms, each = scenario.decisions, len(scenario.rates), np.arange(runs)
    worth = 50 if scenario.revenue else 1
    level = DRIFTS[scenario.drift](np.arange(0, total, BATCH) / total)
    # What the policy learns before each batch: pulls, rewards and squares.
    news = np.zeros((len(level) + (scenario.delay + scenario.wait) // BATCH + 2, 3, runs, arms))
    known, true_lift, batches = np.zeros((3, runs, arms)), np.zeros(runs), []
    # Most regulars seldom respond and a few often do, and some come far more often than the others.
    keenness = 5 * rng.beta(0.4, 1.6, (scenario.regulars, runs))  # its mean is 1
    luck = rng.standard_exponential((*keenness.shape, arms)) if scenario.regulars else None
    for batch in range(len(level)):
        known += news[batch]
        stats, shape = ArmStats(*known), (BATCH, runs)
        eligible, rates = np.ones((*shape, arms), dtype=bool), np.array(scenario.rates) * level[batch]
        if scenario.segments:
            eligible = rng.random(eligible.shape) < 0.6
            eligible[..., -1] |= ~eligible.any(axis=-1)
            rates = rates * np.where(eligible[..., :1], 0.4, 1.9)
        rates = np.broadcast_to(np.minimum(rates, 1), eligible.shape)
        per_decision = ArmStats(*np.broadcast_to(known[:, None], (3, *eligible.shape)))
        arm = policy.draw(per_decision, rng, eligible).arm
        customer, chance = np.full(shape, -1), np.full(shape, np.nan)
        if luck is not None:
            customer = (scenario.regulars * rng.random(shape) ** 1.5).astype(np.intp)
            arm = (eligible / luck[customer, each]).argmax(axis=-1) if policy.keeps_customers else arm
        if propensities:
            chances = _chances(policy, known, eligible)
            chance = _served(chances, arm)
            true_lift += ((chances - eligible / eligible.sum(axis=-1, keepdims=True)) * rates).sum(
                axis=(0, 2)
            )
        rate = _served(rates, arm)
        reward = (rng.random(shape) < rate * (keenness[customer, each] if scenario.regulars else 1)).astype(
            float
        )
        if scenario.revenue:
            reward *= worth * rng.lognormal(-(1.5**2) / 2, 1.5, shape)
        time = batch * BATCH + np.arange(BATCH)[:, None]
        reported_at = np.where(reward > 0, time + rng.integers(0, scenario.delay + 1, shape), np.inf)
        counted_in = np.minimum(reported_at, time + scenario.wait).astype(int) // BATCH + 1
        rewarded_in = np.where(reward > 0, reported_at, time).astype(int) // BATCH + 1
        for power, learned_in in enumerate((counted_in, rewarded_in, rewarded_in)):
            _add_at(news, (learned_in, power, each, arm), reward**power)
        batches.append(
            (
                arm,
                reward,
                reported_at,
                chance,
                np.broadcast_to(policy.exploration(stats), shape),
                eligible,
                customer,
                worth * rate,
            )
        )
    names = ("arm", "reward", "reported_at", "propensity", "epsilon", "eligible", "customer", "expected")
    columns = [np.concatenate(column) for column in zip(*batches, strict=True)]
    return [
        Run(
            scenario,
            true_lift=worth * true_lift[run] / total,
            **{
                name: np.ascontiguousarray(column[:, run])
                for name, column in zip(names, columns, strict=True)
            },
        )
        for run in each
    ]


def _add_at(table: Floats, indices: Any, values: Floats) -> None:
    """Adds every value, also where indices repeat. NumPy's stubs do not allow for a tuple of indices."""
    np.add.at(table, indices, values)


def _distinct(eligible: Mask) -> tuple[Mask, Indices]:
    """The distinct sets among these rows, and which of them each row is."""
    bits = eligible @ 2 ** np.arange(eligible.shape[1])
    _, examples, which = np.unique(bits, return_index=True, return_inverse=True)
    return eligible[examples], which


def _chances(policy: Policy, known: Floats, eligible: Mask) -> Floats:
    """Every arm's chance in each decision of each run, worked out once for each eligible set."""
    sets, which = _distinct(eligible.reshape(-1, eligible.shape[-1]))
    by_set = np.array([policy.probabilities(ArmStats(*known), mask) for mask in sets])
    return by_set[which.reshape(eligible.shape[:-1]), np.arange(eligible.shape[1])]


def _served(values: Floats, arm: Indices) -> Floats:
    return np.take_along_axis(values, arm[..., None], axis=-1)[..., 0]


def first_winners(scenario: Scenario, runs: int, seed: int, every: int = 250) -> list[tuple[str, int] | None]:
    """For each run, the first arm to be named and after how many decisions."""
    return [
        next(((name, look.now) for look in run.looks(every) if (name := look.verdict().offer_id)), None)
        for run in simulate(scenario, runs, seed, propensities=False)
    ]


def lift_coverage(scenario: Scenario, runs: int, seed: int) -> float:
    """The share of runs whose final interval holds the true lift."""
    covered = 0
    for run in simulate(scenario, runs, seed):
        lift = next(run.looks(scenario.decisions)).lift()
        covered += lift is not None and lift.low - 1e-12 <= run.true_lift <= lift.high + 1e-12
    return covered / runs


def warnings(scenario: Scenario, runs: int, seed: int, every: int = 500) -> list[list[str]]:
    """The codes shown at each look of each run."""
    looks = (look for run in simulate(scenario, runs, seed) for look in run.looks(every))
    return [[finding.code for finding in look.findings()] for look in looks]
