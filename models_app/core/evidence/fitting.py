"""Fits a model's cells, and returns its `Evidence`.

Plain means can favour an arm for reasons that are not its own. The stages correct for those in turn: huge
rewards, rewards that have not arrived yet, unequal visitors, and rates that move over time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.cap import find_cap
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.delays import arrived_shares
from models_app.core.evidence.effects import Fitted, differ, learn_effects
from models_app.core.evidence.evidence import Evidence, Unweighed
from models_app.core.evidence.scale import Scale, rebase_counts, usual_rate
from models_app.core.evidence.shifts import Shifts, find_shifts
from models_app.core.evidence.steps import Moments, in_steps
from models_app.core.evidence.sums import sum_by, table
from models_app.core.evidence.tracking import Steps, step_of, ticks_of, track
from models_app.core.inference.periods.decisions import Keys, locate

#: If losses are more than this share of all amounts, effects on the reward add instead of multiplying.
_SIGNED_SHARE = 0.05
#: The time assumed between an opening balance and the first decision, in the ticks of `tracking.py`.
_AFTER_OPENING = 10.0
#: The newest decisions that show whether a heavy visitor is still there.
_NEWEST = 500


@dataclass(frozen=True)
class Records:
    """What one model has to learn from. Arms follow the sorted `keys`.

    `cells` covers its whole past. `visitors` is the newest part of that with attributes, and if it is given,
    the rates are learned from it instead. `opening` has the opening balances and the priors. Without
    `silence_counts`, the fit makes no allowance for rewards that may still arrive. `lists` has the times,
    in seconds and in order, at which assigned lists began.
    """

    keys: Keys
    cells: Cells
    opening: ArmStats
    visitors: Cells | None = None
    personalized: tuple[str, ...] = ()
    continuous: bool = False
    cap: float | Literal["auto"] | None = "auto"
    silence_counts: bool = True
    lists: Sequence[float] = ()
    scale: Scale | None = None  # for amounts, in place of the one that suits rewards


def fit(records: Records) -> Evidence | None:
    """Returns None while a fit could add nothing to the plain counts: no reward, prior or heavy visitor."""
    return fit_prepared([Prepared(records)], with_shifts=True)[0]


def fit_prepared(models: Sequence["Prepared"], *, with_shifts: bool = False) -> list[Evidence | None]:
    """Fits several models with equal numbers of arms, such as simulated runs, in one pass of the filter."""
    ready = [model for model in models if model.needs_fit]
    if not ready:
        return [None] * len(models)
    shape = (max(len(model.steps.ticks) for model in ready), len(ready), ready[0].arms)
    steps = Steps(np.zeros(shape), np.zeros(shape), np.zeros(shape[:2]))
    for run, model in enumerate(ready):
        for together, own in zip(steps, model.steps, strict=True):
            together[len(together) - len(own) :, run] = own
    tracked = zip(*track(steps, np.array([model.rate for model in ready])), strict=True)
    return [model.evidence(*next(tracked), with_shifts) if model.needs_fit else None for model in models]


def fit_counts(history: Sequence[ArmStats], continuous: bool) -> Belief:
    """A quick fit from totals alone, which assumes that visitors are alike and that rewards come at once.

    `history` has the totals after each moment, by arm or by run and arm. The first is the opening balance.
    """
    totals, arms = _with_priors(history[-1]), history[-1].pulls.shape[-1]
    scale = Scale.continuous(totals, signed=True) if continuous else Scale.binary(totals)
    trials, successes = scale.as_trials(totals.pulls, totals.total_reward)
    rate = usual_rate(trials.sum(axis=-1), successes.sum(axis=-1))
    pulls = np.diff([stats.pulls for stats in history], axis=0, prepend=0)
    counts = scale.as_trials(pulls, np.diff([stats.total_reward for stats in history], axis=0, prepend=0))
    ticks = ticks_of(pulls.sum(axis=-1), counts[0].sum(axis=-1) * rate * (1 - rate), arms).reshape(
        len(pulls), -1
    )
    ticks[0] = 0
    step = step_of(ticks[::-1].mean(axis=1).cumsum()[::-1], arms)
    step[0] = np.inf
    firsts = np.flatnonzero(np.diff(step, prepend=-1))
    by_run = (each.reshape(len(pulls), -1, arms) for each in counts)
    tracked = track(Steps(*(np.add.reduceat(each, firsts) for each in (*by_run, ticks))), rate.reshape(-1))
    odds, information = (each.reshape(trials.shape) for each in tracked)
    belief = Belief.around(odds, information, _signal(trials, rate[..., None]), scale)
    if not totals.prior_alpha.any():
        return belief
    return belief.plus(
        *scale.as_trials(totals.prior_alpha + totals.prior_beta, totals.prior_alpha), own_level=False
    )


def _with_priors(stats: ArmStats) -> ArmStats:
    weight = stats.prior_alpha + stats.prior_beta
    squares = stats.squares + 2 * stats.prior_alpha**2 / np.maximum(weight, 1)
    return ArmStats(
        stats.pulls + weight,
        stats.total_reward + stats.prior_alpha,
        squares,
        stats.prior_alpha,
        stats.prior_beta,
    )


def _signal(trials: Floats, rate: Floats) -> Floats:
    return trials.mean(axis=-1, keepdims=True) * rate / (1 - rate)


class Prepared:
    """One model's cells as trials and successes for the filter.

    Rewards are capped, and a recent decision counts as part of a trial, since its reward may still come.
    """

    def __init__(self, records: Records) -> None:
        self.records, self.arms = records, len(records.keys) + 1
        cells, arm = self._of_present_arms(records.cells)
        self.cap = find_cap(cells, records.cap) if records.continuous else np.inf
        self.counted, self.excess = self._counted(cells, arm), np.zeros((2, self.arms))
        if self.cap < np.inf:
            amount, kept = cells.amount, np.clip(cells.amount, -self.cap, self.cap)
            self.excess[:] = [self._by_arm(arm, cells.pulls * (amount**n - kept**n)) for n in (1, 2)]
        self.unweighed = self._unweighed(cells, arm)
        if records.visitors is not None:
            cells, arm = self._of_present_arms(records.visitors)
        cells = cells.by_mailing(records.lists)
        reported = slice(np.count_nonzero(cells.reported & cells.teaching))
        if self.unweighed:
            cells, arm = cells[cells.teaching], arm[cells.teaching]
        self.every_attribute, self.arm = cells[reported], arm[reported]
        self.cells = self.every_attribute.having(records.personalized)
        self.moment = self.cells.moments()
        ripe, self.delays = arrived_shares(self.cells)
        ripe = ripe if records.silence_counts else np.ones(len(ripe))
        self.pending = self._by_arm(arm, cells.pulls) - self._by_arm(self.arm, self.cells.pulls * ripe)
        self._count(ripe)

    def _of_present_arms(self, cells: Cells) -> tuple[Cells, Indices]:
        """Drops the cells from before their arm's reset. Also returns each remaining cell's arm index."""
        arm, found = locate(self.records.keys, cells.arm.astype(np.int64))
        return cells if found.all() else cells[found], arm

    def _by_arm(self, arm: Indices, values: Floats) -> Floats:
        return sum_by(arm, values, self.arms)

    def _counted(self, cells: Cells, arm: Indices) -> Floats:
        opening, pulls, amount = self.records.opening, cells.pulls, cells.amount
        counted = np.array([*(self._by_arm(arm, pulls * amount**n) for n in (0, 1, 2)), np.zeros(self.arms)])
        counted[:3, :-1] += opening.pulls, opening.total_reward, opening.squares
        if self.records.continuous:
            np.maximum.at(counted[3], arm, amount)
        return counted

    def _unweighed(self, cells: Cells, arm: Indices) -> Unweighed | None:
        if cells.teaching.all():
            return None
        pulls, from_the_end = cells.pulls * ~cells.teaching, cells.pulls[::-1].cumsum()[::-1]
        newest = cells.time >= cells.time[from_the_end >= min(_NEWEST, from_the_end[0])][-1]
        return Unweighed(
            self._by_arm(arm, pulls),
            self._by_arm(arm, cells.reward * ~cells.teaching),
            self._by_arm(arm, pulls * cells.amount**2),
            float(pulls[newest].sum() / cells.pulls[newest].sum()),
        )

    def _count(self, ripe: Floats) -> None:
        cells, arm, opening = self.cells, self.arm, self.records.opening
        amount = np.clip(cells.amount, -self.cap, self.cap)
        pulls, reward = cells.pulls * ripe, cells.pulls * amount
        start = _with_priors(opening)
        totals = ArmStats(
            self._by_arm(arm, pulls) + np.append(start.pulls, 0),
            self._by_arm(arm, reward) + np.append(start.total_reward, 0),
            self._by_arm(arm, reward * amount) + np.append(start.squares, 0),
        )
        self.needs_fit = bool(totals.total_reward.any() or self.unweighed)
        if self.records.continuous:
            losses = -reward[reward < 0].sum() > _SIGNED_SHARE * np.abs(reward).sum()
            signed = bool(losses or totals.total_reward.min() < 0)
            self.scale = self.records.scale or Scale.continuous(totals, signed)
        else:
            self.scale = Scale.binary(totals)
        trials, successes = self.scale.as_trials(totals.pulls, totals.total_reward)
        self.rate = float(usual_rate(trials.sum(), successes.sum()))
        self.signal = _signal(trials[:-1], np.array(self.rate))
        # A recent decision without a reward may yet get one, so it weighs less. This matters at high rates.
        worth = self.scale.worth[arm] * (1 - self.rate) / (1 - ripe * self.rate)
        self.trials, self.successes = Scale(self.scale.low, self.scale.span, worth).as_trials(pulls, reward)
        self.opening = self.scale.as_trials(np.append(opening.pulls, 0), np.append(opening.total_reward, 0))

    @cached_property
    def fitted(self) -> Fitted | None:
        if not differ(self.cells) or not self.trials.any():
            return None
        return learn_effects(self.cells, self.arm, self.arms, self.trials, self.successes)

    @cached_property
    def alike(self) -> tuple[Floats, Floats]:
        """Each cell's trials and successes, had its visitors been average ones."""
        if self.fitted is None:
            return self.trials, self.successes
        return rebase_counts(self.trials, self.successes, self.fitted.odds, self.fitted.offsets)

    @cached_property
    def steps(self) -> Steps:
        """The trials and successes by time step and arm. The first step is the opening balance."""
        information = sum_by(self.moment, self.trials) * self.rate * (1 - self.rate)
        ticks = ticks_of(sum_by(self.moment, self.cells.pulls), information, self.arms - 1)
        steps = in_steps(Moments(self.moment, self.arm, *self.alike), ticks, self.arms, self.rate)
        steps.trials[0], steps.successes[0] = self.opening
        steps.ticks[1:2] += _AFTER_OPENING * self.opening[0].any()
        return steps

    def shifts(self) -> Shifts:
        times = self.cells.time[np.diff(self.moment, prepend=-1) > 0]
        shape = (len(times), self.arms)
        trials, successes = (table(self.moment, self.arm, counts, shape) for counts in self.alike)
        return find_shifts(trials, successes, times)

    def evidence(self, odds: Floats, information: Floats, with_shifts: bool) -> Evidence:
        steps, fitted = self.steps, self.fitted
        recent = np.array([np.ones(self.arms), np.zeros(self.arms)])
        if fitted:
            newest = slice(len(self.arm) * 4 // 5, None)
            before, gained, trials, successes = (
                self._by_arm(self.arm[newest], values[newest])
                for values in (self.trials, self.successes, *self.alike)
            )
            recent = np.array([trials + 1, successes - gained]) / (before + 1)
        past = steps.trials.sum(axis=0) * self.rate * (1 - self.rate)
        return Evidence(
            keys=self.records.keys,
            odds=odds,
            information=information,
            signal=self.signal,
            scale=self.scale,
            continuous=self.records.continuous,
            counted=self.counted,
            pending=self.pending,
            excess=self.excess,
            cap=float(self.cap),
            recent=recent,
            prior_weight=information / np.maximum(past, information),
            average=fitted.average(odds) if fitted else np.zeros(self.arms),
            effects=fitted.effects if fitted else None,
            delays=self.delays,
            shifts=self.shifts() if with_shifts else Shifts(*np.zeros((3, self.arms))),
            unweighed=self.unweighed,
        )
