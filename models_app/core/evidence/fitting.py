"""Fits a model's cells, and returns its `Evidence`.

Plain means can favour an arm for reasons that are not its own. The stages correct for those in turn: huge
rewards, rewards that have not arrived yet, unequal visitors and offers, arms that break, and rates that move
over time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.breaks import Break
from models_app.core.evidence.cap import find_cap
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.delays import QUICK_REWARDS, arrived_shares
from models_app.core.evidence.effect_fit import Fitted, differ, learn_effects
from models_app.core.evidence.evidence import Evidence, Unweighed
from models_app.core.evidence.features import OfferFeatures
from models_app.core.evidence.regression import Counts
from models_app.core.evidence.scale import Scale, log_odds, rebase_counts, usual_rate
from models_app.core.evidence.shifts import Shifts, find_shifts
from models_app.core.evidence.steps import Moments, in_steps
from models_app.core.evidence.sums import sum_by, table
from models_app.core.evidence.tracking import Start, Steps, step_of, ticks_of, track
from models_app.core.evidence.watching import Watched, find_breaks
from models_app.core.inference.periods.decisions import Keys, locate

#: If losses are more than this share of all amounts, effects on the reward add instead of multiplying.
_SIGNED_SHARE = 0.05
#: The time assumed between an opening balance and the first decision, in the ticks of `tracking.py`.
_AFTER_OPENING = 10.0
#: The newest decisions that show whether a heavy visitor is still there.
_NEWEST = 500
#: Traffic can test a suspect arm if this share of rewards is quick.
_QUICK_SHARE = 0.2
#: In the regression, an opening balance has its own stratum. Its trials are limited, to keep floats exact.
_OPENING_STRATUM, _MOST_OPENING_TRIALS = -1, 1e7


@dataclass(frozen=True)
class Records:
    """What one model has to learn from. Arms follow the sorted `keys`.

    `cells` covers its whole past. `visitors` is the newest part of that with attributes, and if it is given,
    the rates are learned from it instead. `opening` has the opening balances and the priors. Without
    `silence_counts`, the fit makes no allowance for rewards that may still arrive. `lists` has the times,
    in seconds and in order, at which assigned lists began.

    `features` has each arm's JSON, or nothing if no arm has any. `teachers` has that of other arms, by key:
    retired ones that only teach what features are worth. Given `now`, `active` arms are watched for breaks.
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
    features: Sequence[str] = ()
    teachers: Mapping[int, str] = field(default_factory=dict)
    now: float | None = None
    active: Mask | None = None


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
    start = Start(*map(np.array, zip(*(model.start for model in ready), strict=True)))
    tracked = zip(*track(steps, start), strict=True)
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
    start = Start(rate.reshape(-1), np.zeros((rate.size, arms)), np.full(rate.size, np.nan))
    tracked = track(Steps(*(np.add.reduceat(each, firsts) for each in (*by_run, ticks))), start)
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
    Arms are numbered as in `Evidence`, and the teachers follow those.
    """

    def __init__(self, records: Records) -> None:
        self.records, self.arms = records, len(records.keys) + 1
        self.with_teachers = self.arms + len(records.teachers)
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
        self.unreported = cells[reported.stop :], arm[reported.stop :]
        self.cells = self.every_attribute.having(records.personalized)
        self.moment = self.cells.moments()
        ripe, self.delays = arrived_shares(self.cells)
        ripe = ripe if records.silence_counts else np.ones(len(ripe))
        self.pending = self._by_arm(arm, cells.pulls) - self._by_arm(self.arm, self.cells.pulls * ripe)
        self._count(ripe)

    def _of_present_arms(self, cells: Cells) -> tuple[Cells, Indices]:
        """Drops the cells from before their arm's reset. Also returns each remaining cell's arm index."""
        keys = np.concatenate([self.records.keys, [-1, *self.records.teachers]])
        order = np.argsort(keys)
        place, found = locate(keys[order], cells.arm.astype(np.int64))
        return cells if found.all() else cells[found], order[place]

    def _by_arm(self, arm: Indices, values: Floats) -> Floats:
        return sum_by(arm, values, self.arms)[: self.arms]

    def _counted(self, cells: Cells, arm: Indices) -> Floats:
        opening, pulls, amount = self.records.opening, cells.pulls, cells.amount
        counted = np.array([*(self._by_arm(arm, pulls * amount**n) for n in (0, 1, 2)), np.zeros(self.arms)])
        counted[:3, :-1] += opening.pulls, opening.total_reward, opening.squares
        if self.records.continuous:
            np.maximum.at(counted[3], arm[arm < self.arms], amount[arm < self.arms])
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
        others = (0, self.with_teachers - len(opening.pulls))
        own = zip(
            (pulls, reward, reward * amount), (start.pulls, start.total_reward, start.squares), strict=True
        )
        totals = ArmStats(*(sum_by(arm, new, self.with_teachers) + np.pad(old, others) for new, old in own))
        self.needs_fit = bool(totals.total_reward.any() or self.unweighed)
        if self.records.continuous:
            losses = -reward[reward < 0].sum() > _SIGNED_SHARE * np.abs(reward).sum()
            signed = bool(losses or totals.total_reward.min() < 0)
            self.scale = self.records.scale or Scale.continuous(totals, signed)
        else:
            self.scale = Scale.binary(totals)
        trials, successes = self.scale.as_trials(totals.pulls, totals.total_reward)
        self.rate = float(usual_rate(trials.sum(), successes.sum()))
        self.signal = _signal(trials[: self.arms - 1], np.array(self.rate))
        # A recent decision without a reward may yet get one, so it weighs less. This matters at high rates.
        worth = self.scale.worth.take(arm, mode="clip") * (1 - self.rate) / (1 - ripe * self.rate)
        self.trials, self.successes = Scale(self.scale.low, self.scale.span, worth).as_trials(pulls, reward)
        self.scale = Scale(self.scale.low, self.scale.span, self.scale.worth[: self.arms])
        self.opening = self.scale.as_trials(np.append(opening.pulls, 0), np.append(opening.total_reward, 0))

    @cached_property
    def fitted(self) -> Fitted | None:
        cells, counts = self.cells, Counts(self.arm, self.with_teachers, self.trials, self.successes)
        records, own = self.records, slice(len(self.arm))
        texts = (*records.features, "", *records.teachers.values()) if records.features else ()
        offers = OfferFeatures.read(texts)
        if offers.names and self.opening[0].any():
            cells, counts, own = self._after_opening(counts)
        if not (differ(cells) or offers.names) or not counts.trials.any():
            return None
        fitted = learn_effects(cells, counts, offers, self.arms, self.scale)
        return replace(fitted, odds=fitted.odds[own], offsets=fitted.offsets[own])

    def _after_opening(self, counts: Counts) -> tuple[Cells, Counts, slice]:
        """Puts the opening balances first, since they teach what features are worth. Also gives the rest."""
        (trials, successes), arm = self.opening, np.flatnonzero(self.opening[0])
        kept = np.minimum(_MOST_OPENING_TRIALS / trials[arm], 1)
        # With next to no pulls, they take no part in what the average visitor is.
        opening = Cells.of(time=-1, arm=arm, stratum=_OPENING_STRATUM, pulls=1e-9)
        trials, successes = np.hstack([np.array([trials[arm], successes[arm]]) * kept, counts[2:]])
        cells = Cells.joined([opening, self.cells], self.cells.names)
        return (
            cells,
            Counts(np.append(arm, counts.arm), counts.arms, trials, successes),
            slice(len(arm), None),
        )

    @cached_property
    def by_features(self) -> Floats:
        """What its features add to each arm's log-odds, and the variance of that."""
        known = np.zeros((2, self.arms))
        if self.fitted and (features := self.fitted.effects.features):
            known[:, :-1] = features.of_offers(features.levels[:, :-1])
        return known

    @property
    def start(self) -> tuple[float, Floats, float]:
        """This run's part of the tracker's `Start`."""
        spread = self.fitted.arm_spread if self.fitted and self.fitted.effects.features else np.nan
        return self.rate, self.by_features[0], spread**2

    @cached_property
    def breaks(self) -> tuple[tuple[Break, ...], Mask]:
        """The arms that are broken or suspected, and the cells of an arm that was so then."""
        now, active, (silent, arm) = self.records.now, self.records.active, self.unreported
        if now is None or active is None or not len(self.cells):
            return (), np.zeros(len(self.arm), dtype=bool)
        trials, arrived = self.trials, self.delays.arrived_by(np.minimum(now - silent.time, QUICK_REWARDS))
        if fitted := self.fitted:
            trials = trials * expit(fitted.odds + fitted.offsets) / expit(fitted.odds)
        due = silent.pulls * arrived * (self.scale.worth * self.recent[0]).take(arm, mode="clip")
        reported = self.cells.time, self.cells.pulls, trials, self.successes.clip(0)
        cells = Watched(
            np.append(self.arm, arm), *np.hstack([reported, (silent.time, silent.pulls, due, 0 * due)])
        )
        is_quick = bool(self.delays.arrived_by(QUICK_REWARDS) >= _QUICK_SHARE)
        breaks, is_down = find_breaks(cells, active, self.records.lists, is_quick=is_quick)
        return breaks, is_down[: len(self.arm)]

    @cached_property
    def recent(self) -> Floats:
        """See `Evidence.recent`."""
        if self.fitted is None:
            return np.array([np.ones(self.arms), np.zeros(self.arms)])
        newest = slice(len(self.arm) * 4 // 5, None)
        before, gained, trials, successes = (
            self._by_arm(self.arm[newest], values[newest])
            for values in (self.trials, self.successes, *self.alike)
        )
        return np.array([trials + 1, successes - gained]) / (before + 1)

    def _tracked(self, kept: Mask | bool = True) -> Moments:
        """The `alike` counts of these cells, without the teachers'."""
        kept = kept & (self.arm < self.arms)
        return Moments(
            self.moment, np.minimum(self.arm, self.arms - 1), *(each * kept for each in self.alike)
        )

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
        steps = in_steps(self._tracked(~self.breaks[1]), ticks, self.arms, self.rate)
        steps.trials[0], steps.successes[0] = self.opening
        steps.ticks[1:2] += _AFTER_OPENING * self.opening[0].any()
        return steps

    def shifts(self) -> Shifts:
        times = self.cells.time[np.diff(self.moment, prepend=-1) > 0]
        shape, (moment, arm, *alike) = (len(times), self.arms), self._tracked()
        trials, successes = (table(moment, arm, counts, shape) for counts in alike)
        return find_shifts(trials, successes, times)

    def evidence(self, odds: Floats, information: Floats, with_shifts: bool) -> Evidence:
        steps, fitted, (breaks, _) = self.steps, self.fitted, self.breaks
        if fitted and fitted.effects.features:
            # The features' uncertainty counts as far as an arm's own data have not replaced their prediction.
            borrowed = np.minimum(1 / information / fitted.arm_spread**2, 1)
            information = 1 / (1 / information + borrowed**2 * self.by_features[1])
        for each in (each for each in breaks if not each.is_suspect):
            odds[each.arm] = log_odds(np.array(each.rate), np.ones(()))
            information[each.arm] = each.trials * each.rate * (1 - each.rate)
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
            recent=self.recent,
            prior_weight=information / np.maximum(past, information),
            average=fitted.average(odds) if fitted else np.zeros(self.arms),
            effects=fitted.effects if fitted else None,
            delays=self.delays,
            shifts=self.shifts() if with_shifts else Shifts(*np.zeros((3, self.arms))),
            unweighed=self.unweighed,
            breaks=breaks,
        )
