"""How often the findings and the verdict that rest on the evidence are wrong, on seeded simulated traffic.

    nice python -m benchmarks.evidence_findings [segments] [totals] [winners] [--runs N]

Each row is the share of runs in which the claim was ever made. Exits with 1 if a false one reaches 5%.

Segments are looked at every 1,000 of 20,000 decisions, and the other findings every 800 to 4,000. `winners`
tests a personalised model's verdict on two arms and two kinds of visitor, every 500 of 20,000 decisions. It
also judges without the verdict's weights, to show that they are needed.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import cast

import numpy as np

from models_app.core import ArmStats, make_policy
from models_app.core.arms import Floats, Indices
from models_app.core.evidence.attributes import encode
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.evidence import Evidence
from models_app.core.evidence.fitting import Prepared, fit_prepared
from models_app.core.evidence.segments import find_splits
from models_app.core.evidence.trials import Records
from models_app.core.inference.findings.evidence import clear_shifts, totals_mislead
from models_app.core.inference.periods.decisions import PeriodDecisions
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.standing import Standing
from models_app.core.inference.verdict import judge
from models_app.core.learned import Learned
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.worlds import Visitors, World

_CODES = np.array([encode(str(value)) for value in range(16)])
_HOUR = 3600.0


@dataclass(frozen=True)
class FittedRun:
    """Stands in for `Learned`, with the parts that the findings read."""

    acted_on: ArmStats
    overall: Belief
    fit: tuple[Evidence, Indices]

    def among(self, positions: Indices) -> "FittedRun":
        raise NotImplementedError("These runs retire no arm.")


class Run:
    """One model in one world. Unlike the simulator's runs, it keeps each decision and its propensity."""

    def __init__(self, policy: str, world: World, seed: int, *, personalized: bool = False) -> None:
        self.policy, self.world, self.rng = make_policy(policy), world, np.random.default_rng([seed, 5])
        first = world.visitors(0)
        self.keys, self.names = (
            np.arange(first.rates.shape[1]),
            tuple(map(str, range(first.attributes.shape[1]))),
        )
        self.personalized = self.names if personalized else ()
        self.cells, self.totals = Cells().having(self.names), np.zeros((2, len(self.keys)))
        self.evidence: Evidence | None = None
        self.weighted = self.unweighted = Pairs.empty()

    def serve(self, period: int) -> None:
        visitors = self.visitors = self.world.visitors(period)
        strata = visitors.eligible @ 2.0**self.keys
        codes, chances = _CODES[visitors.attributes.T], np.zeros(visitors.rates.shape)
        for stratum in set(strata.tolist()):
            within = np.flatnonzero(strata == stratum)
            stats = self._believed(stratum, codes[:, within] if self.personalized else None)
            chances[within] = self.policy.probabilities(stats, visitors.eligible[within[0]])
        group = self.rng.permutation(np.repeat(np.arange(len(strata)), visitors.counts))
        arm = (chances[group] / self.rng.standard_exponential(chances[group].shape)).argmax(axis=1)
        reward = (self.rng.random(len(arm)) < visitors.rates[group, arm]).astype(float)
        self.totals += np.bincount(arm, minlength=len(self.keys)), np.bincount(arm, reward, len(self.keys))
        time = (period + 0.5) * _HOUR
        columns = {"time": time, "arm": arm, "stratum": strata[group], "pulls": 1, "reward": reward}
        cells = Cells.of(self.names, codes[:, group], heard=time * reward, customers=2.0**32 - 1, **columns)
        self.cells = Cells.joined([self.cells, cells.merged()], self.names)
        if self.personalized:
            self._compare(arm, reward, chances[group, arm])

    def _believed(self, stratum: float, codes: Floats | None) -> ArmStats:
        stats, evidence = ArmStats(*self.totals), self.evidence
        if evidence is None or self.standing().textbook:
            return stats
        return evidence.for_visitors(evidence.belief(self.keys, stats), self.keys, stratum, codes)

    def _compare(self, arm: Indices, reward: Floats, propensity: Floats) -> None:
        zeros, everyone = np.zeros(len(arm)), np.ones(len(arm), dtype=bool)
        decisions = PeriodDecisions(
            keys=self.keys,
            eligible=np.ones((1, len(self.keys)), dtype=bool),
            time=zeros,
            arm=arm,
            offered=zeros.astype(np.intp),
            choices=zeros + len(self.keys),
            propensity=propensity,
            epsilon=zeros,
            reward=reward,
            counted=everyone,
            due=~everyone,
            awaiting=~everyone,
            responded=reward > 0,
            retracted=~everyone,
        )
        self.weighted, self.unweighted = (
            Pairs.total(
                [sums, Pairs.of(replace(decisions, personalized=flag), self.keys)], self.keys, self.keys
            )
            for sums, flag in ((self.weighted, True), (self.unweighted, False))
        )

    def records(self, *, every_attribute: bool = False) -> Records:
        cells = self.cells if every_attribute or self.personalized else self.cells.having(()).merged()
        return Records(self.keys, cells, ArmStats(*0 * self.totals), personalized=self.personalized)

    def standing(self, *, fitted: bool = False) -> Standing:
        stats, learned, arms = ArmStats(*self.totals), None, len(self.keys)
        if fitted and self.evidence:
            overall = self.evidence.belief(self.keys, stats).shifted(self.evidence.average[self.keys])
            learned = cast(Learned, FittedRun(stats, overall, (self.evidence, self.keys)))
        offers, active = list(map(str, self.keys)), self.visitors.eligible.max(axis=0)
        return Standing(self.policy, offers, self.keys, active, stats, np.zeros((3, arms)), learned)


def segments_differ(run: Run) -> bool:
    splits = find_splits(run.records(every_attribute=True), run.standing().active)
    return any(split.clear for split in splits)


def misled(run: Run) -> bool:
    return any(totals_mislead(run.standing(fitted=True)))


def wrongly_misled(run: Run) -> bool:
    """Whether `totals_mislead` was raised against the arm that is truly best."""
    best = str(run.visitors.rates[0].argmax())
    return any(finding.offer_id == best for finding in totals_mislead(run.standing(fitted=True)))


def shifted(run: Run) -> bool:
    return bool(run.evidence and clear_shifts(run.standing(), run.evidence.shifts, run.keys))


def winner(run: Run) -> bool:
    """Whether the sums alone name a winner. The service also withholds one where segments differ."""
    return judge(run.standing(), run.weighted).state == "winner"


def unweighted_winner(run: Run) -> bool:
    return judge(run.standing(), run.unweighted).state == "winner"


def two_kinds(*rates: tuple[float, ...]) -> Callable[[int], World]:
    """Half of the visitors have the first rates, and half the second. An attribute says which."""
    table = np.array(rates)
    visitors = Visitors(np.array([250, 250]), table, table > 0, np.array([[0], [1]]))
    return lambda _: World(40, lambda _: visitors)


def scenario(name: str, periods: int | None = None) -> Callable[[int], World]:
    def world(run: int) -> World:
        whole = SCENARIOS[name].world(0, run)
        return replace(whole, periods=periods or whole.periods)

    return world


@dataclass(frozen=True)
class Case:
    """`false` claims must be rare. `others` are reported beside them."""

    label: str
    world: Callable[[int], World]
    policy: str
    false: tuple[Callable[[Run], bool], ...] = ()
    others: tuple[Callable[[Run], bool], ...] = ()
    personalized: bool = False
    every: int = 1  # periods between looks

    def measure(self, count: int) -> Iterator[tuple[str, list[float], bool]]:
        """Each claim's name, the decisions after which runs first made it, and whether it is false."""
        runs = [Run(self.policy, self.world(n), n, personalized=self.personalized) for n in range(count)]
        first: dict[Callable[[Run], bool], dict[Run, float]] = {
            claim: {} for claim in self.false + self.others
        }
        for period in range(runs[0].world.periods):
            for run in runs:
                run.serve(period)
            if (period + 1) % self.every:
                continue
            if self.policy == "auto" or misled in first or wrongly_misled in first:
                fits = fit_prepared([Prepared(run.records()) for run in runs], with_shifts=shifted in first)
                for run, evidence in zip(runs, fits, strict=True):
                    run.evidence = evidence
            for claim, made in first.items():
                made |= {run: run.totals[0].sum() for run in runs if run not in made and claim(run)}
        for claim, made in first.items():
            yield claim.__name__, list(made.values()), claim in self.false


_segments = partial(Case, policy="auto", every=4)
_totals = partial(Case, policy="epsilon_greedy", every=4)
_winners = partial(Case, policy="auto", personalized=True)
_level = partial(_winners, false=(winner,), others=(unweighted_winner,))
TABLES = {
    "winners": [
        _level("level overall, 30/20% and 1/11%", two_kinds((0.3, 0.2), (0.01, 0.11))),
        _level("level overall, 8/6% and 2/4%", two_kinds((0.08, 0.06), (0.02, 0.04))),
        _level("level for both, 20% and 2%", two_kinds((0.2, 0.2), (0.02, 0.02))),
        _winners("one is best, 80/40% and 40/10%", two_kinds((0.8, 0.4), (0.4, 0.1)), others=(winner,)),
    ],
    "totals": [
        *(
            _totals(name, scenario(name, 120), false=(wrongly_misled, shifted))
            for name in ("steady", "daily")
        ),
        _totals("fading", scenario("fading"), false=(wrongly_misled, shifted), every=8),
        _totals("eligibility", scenario("eligibility"), false=(wrongly_misled, shifted), others=(misled,)),
        _totals("collapse", scenario("collapse"), false=(wrongly_misled,), others=(misled, shifted), every=8),
    ],
    "segments": [
        _segments("base", scenario("base", 80), false=(segments_differ,)),
        _segments("one", scenario("one", 80), others=(segments_differ,)),
        _segments("noise", scenario("noise", 80), false=(segments_differ,)),
        _segments("base, personalised", scenario("base", 80), false=(segments_differ,), personalized=True),
    ],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--runs", type=int, default=100)
    arguments, met = parser.parse_args(), True
    print("| Traffic | Claim | Runs | Median decisions |\n|---|---|---|---|")
    for case in (case for table in arguments.tables for case in TABLES[table]):
        for claim, times, is_false in case.measure(arguments.runs):
            missed = is_false and len(times) >= 0.05 * arguments.runs
            met &= not missed
            share = f"{len(times)} of {arguments.runs}{' MISSED' * missed}"
            after = f"{median(times):,.0f}" if times else ""
            print(f"| {case.label} | {claim}{' (false)' * is_false} | {share} | {after} |", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
