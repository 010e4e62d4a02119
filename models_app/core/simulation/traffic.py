"""Plays a policy on a scenario as the service would, with periodic fits and live counts in between."""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices
from models_app.core.evidence.attributes import EVERYONE, encode
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.evidence import Evidence, capped
from models_app.core.evidence.fitting import Prepared, fit_prepared
from models_app.core.evidence.trials import Records
from models_app.core.policies import Policy
from models_app.core.policies.baselines import Unpersonalized
from models_app.core.progress import Progress, no_progress, part
from models_app.core.ranking import fill_below
from models_app.core.simulation.runs import FINAL_SHARE, LOCKED_IN_GAP, Curve, Result, mean_and_margin
from models_app.core.simulation.worlds import Rewards, Visitors, World

_PERIOD = 3600.0  # seconds
_RUNS_AT_ONCE = 25  # bounds memory, as a run keeps all of its decisions
_CODES = np.array([encode(str(value)) for value in range(256)])
#: Is shown each fit, with its world and period.
Watch = Callable[[World, int, Evidence], None]


@dataclass(frozen=True)
class Played:
    """Results by run and period. `earned`, `even` and `best` are expected rewards, free of sampling noise."""

    earned: Floats
    even: Floats
    best: Floats
    optimal: Floats  # of `choosing`, those who got their best arm in the top slot
    choosing: Floats  # visitors with more than one eligible arm
    visitors: Floats
    judged_from: int = 0

    @property
    def gains(self) -> Floats:
        """What each run earned beyond an even split in the judged periods, and the most it could have."""
        return (np.array([self.earned, self.best]) - self.even)[..., self.judged_from :].sum(axis=-1)

    @property
    def gain_share(self) -> float:
        earned, possible = self.gains.sum(axis=1)
        return float(earned / possible)

    def result(self) -> Result:
        """These figures as a `Result`, with regret against each visitor's best arm at the time."""
        steps, regret = self.visitors[0].cumsum(), (self.best - self.earned).cumsum(axis=1)
        by_run = {
            "reward": self.earned / self.visitors,
            "average": self.earned.cumsum(axis=1) / steps,
            "optimal": self.optimal / np.maximum(self.choosing, 1),
            "regret": regret,
        }
        final = slice(-max(round(len(steps) * FINAL_SHARE), 1), None)
        shortfall = ((self.best - self.earned) / self.visitors)[:, final].mean(axis=1)
        return Result(
            steps=steps.astype(int).tolist(),
            curves={name: Curve(*mean_and_margin(values.T)) for name, values in by_run.items()},
            final_reward=float(by_run["reward"][:, final].mean()),
            final_optimal_share=float(by_run["optimal"][:, final].mean()),
            gain_share=self.gain_share,
            locked_in_share=float((shortfall > LOCKED_IN_GAP).mean()),
            regrets=regret[:, -1],
        )


def play(
    policy: Policy,
    worlds: Sequence[World],
    *,
    seed: int = 0,
    progress: Progress = no_progress,
    watch: Watch | None = None,
) -> Played:
    """Plays `policy` once in each of `worlds`.

    >>> from models_app.core.simulation.scenarios import SCENARIOS
    >>> from models_app.core.policies import Auto
    >>> play(Auto(), [SCENARIOS["eligibility"].world(seed=0, run=0)]).gain_share > 0.5
    True
    """
    batches = range(0, len(worlds), _RUNS_AT_ONCE)
    figures = []
    for index, first in enumerate(batches):
        numbered = enumerate(worlds[first : first + _RUNS_AT_ONCE], first)
        runs = [_Run(policy, world, np.random.default_rng([seed, run, 4])) for run, world in numbered]
        figures.append(_play_together(runs, part(progress, index, len(batches)), watch))
    earned, even, best, optimal, choosing, visitors = np.concatenate(figures, axis=1)
    return Played(earned, even, best, optimal, choosing, visitors, worlds[0].judged_from)


def _play_together(runs: list["_Run"], progress: Progress, watch: Watch | None) -> Floats:
    """Advances the runs in step, so that their fits are batched. Returns the fields of `Played`, stacked."""
    world, fit_at, figures = runs[0].world, 1, []
    for period in range(world.periods):
        if period == fit_at and (runs[0].policy.reads_belief or world.orders):
            fits = fit_prepared([Prepared(run.records(period)) for run in runs])
            for run, evidence in zip(runs, fits, strict=True):
                run.evidence = evidence
                if watch and evidence:
                    watch(run.world, period, evidence)
            fit_at += min(1 + period // 10, world.fit_every)
        figures.append([run.serve(period) for run in runs])
        progress((period + 1) / world.periods)
    return np.array(figures).T


@lru_cache(maxsize=1024)
def _stratum(eligible: bytes) -> float:
    return float(zlib.crc32(eligible))


class _Run:
    def __init__(self, policy: Policy, world: World, rng: np.random.Generator) -> None:
        self.policy, self.world, self.rng = policy, world, rng
        first = world.visitors(0)
        self.keys = np.arange(first.rates.shape[1])
        personal = policy.reads_belief and policy.seeks_reward and not isinstance(policy, Unpersonalized)
        self.names = tuple(map(str, range(first.attributes.shape[1] * personal)))
        described = [] if world.features is None else world.features.astype(str).tolist()
        self.features = [json.dumps(dict(enumerate(values))) for values in described]
        self.evidence: Evidence | None = None
        # Every decision so far, with its reward even if that is still on its way.
        self.cells, self.unjoined = Cells().having(self.names), list[Cells]()
        # What the arms' pulls, rewards and squares gain at the end of each period.
        self.gains = np.zeros((world.periods, 3, len(self.keys)))
        self.totals, self.peaks = np.zeros((3, len(self.keys))), np.zeros(len(self.keys))

    def records(self, period: int) -> Records:
        cells = self.cells = Cells.joined([self.cells, *self.unjoined], self.names)
        self.unjoined = []
        if self.world.arrived is not None:
            cells, waiting = replace(cells, table=cells.table.copy()), cells.heard > period * _PERIOD
            cells.reward[waiting] = cells.heard[waiting] = 0
        opening, continuous = ArmStats(*np.zeros((2, len(self.keys)))), self.world.orders is not None
        return Records(
            self.keys,
            cells,
            opening,
            personalized=self.names,
            continuous=continuous,
            features=self.features,
            now=period * _PERIOD,
            active=self.world.visitors(period).eligible.sum(axis=0) > 0,
        )

    def serve(self, period: int) -> tuple[float, ...]:
        visitors = self.world.visitors(period)
        strata = np.array([_stratum(row.tobytes()) for row in visitors.eligible])
        served = self._choose(visitors, strata)
        self._record(period, visitors, strata, served, self.world.pay(period, visitors, served, self.rng))
        choosing, best = visitors.eligible.sum(axis=1) > 1, self.world.means(visitors) * visitors.eligible
        optimal = (served[0] * (best == best.max(axis=1, keepdims=True))).sum(axis=1)
        counts = optimal @ choosing, visitors.counts @ choosing, visitors.counts.sum()
        return *self.world.earnings(visitors, served), *counts

    def _choose(self, visitors: Visitors, strata: Floats) -> Indices:
        served = np.zeros((len(self.world.visibility), *visitors.rates.shape), np.intp)
        for stratum in set(strata.tolist()):
            groups = np.flatnonzero(strata == stratum)
            stats = self._believed(stratum, _CODES[visitors.attributes[groups].T] if self.names else None)
            eligible = visitors.eligible[groups[0]]
            if len(served) == 1:
                chances = np.minimum(self.policy.probabilities(stats, eligible), 1)
                served[0, groups] = self.rng.multinomial(visitors.counts[groups], chances)
                continue
            # These visitors are alike, and each gets a list as the service draws it.
            top = self.policy.draw(stats, self.rng, eligible, visitors.counts[groups[0]]).arm
            below = fill_below(self.policy, stats, self.rng, eligible, top, len(served) - 1).arm
            served[:, groups[0]] = [np.bincount(arm, minlength=len(self.keys)) for arm in (top, *below.T)]
        return served

    def _believed(self, stratum: float, codes: Floats | None) -> ArmStats:
        stats, evidence = ArmStats(*self.totals), self.evidence
        if evidence is None:
            return stats
        if self.world.orders:
            stats = capped(stats, self.peaks, evidence.cap, evidence.counted[:, :-1], evidence.excess[:, :-1])
        if not self.policy.reads_belief:
            return stats
        return evidence.for_visitors(evidence.belief(self.keys, stats), self.keys, stratum, codes)

    def _record(
        self, period: int, visitors: Visitors, strata: Floats, served: Indices, paid: Rewards
    ) -> None:
        self.gains[period, 0] = served.sum(axis=(0, 1))
        in_time = period + paid.delay < self.world.periods
        for power in (1, 2):
            where = (period + paid.delay[in_time], paid.arm[in_time])
            np.add.at(self.gains[:, power], where, paid.amount[in_time] ** power)
        self.totals = self.totals + self.gains[period]
        np.maximum.at(self.peaks, paid.arm, paid.amount)
        failures = served.copy()
        np.subtract.at(failures, (paid.slot, paid.group, paid.arm), 1)
        failed = np.nonzero(failures > 0)
        slot, group, arm = map(np.append, failed, (paid.slot, paid.group, paid.arm))
        nothing, time = np.zeros(len(failed[0])), (period + 0.5) * _PERIOD
        cells = Cells.of(
            self.names,
            _CODES[visitors.attributes[group].T],
            time=time,
            arm=arm,
            stratum=strata[group],
            slot=slot,
            pulls=np.append(failures[failed], np.ones(len(paid.arm))),
            reward=np.append(nothing, paid.amount),
            delay=np.append(nothing, paid.delay * _PERIOD),
            heard=np.append(nothing, time + paid.delay * _PERIOD),
            customers=EVERYONE,
        )
        self.unjoined.append(cells if self.names or self.world.arrived is not None else cells.merged())
