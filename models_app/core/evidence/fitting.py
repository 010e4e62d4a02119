"""Fits a model's cells, and returns its `Evidence`.

Plain means can favour an arm for reasons that are not its own. The stages correct for those in turn: huge
rewards, rewards that have not arrived yet, unequal visitors and offers, arms that break, and rates that move
over time.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from models_app.core.arms import Floats, Mask
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.effect_fit import Fitted, differ, learn_effects
from models_app.core.evidence.evidence import Evidence
from models_app.core.evidence.features import OfferFeatures
from models_app.core.evidence.regression import Counts
from models_app.core.evidence.scale import log_odds, rebase_counts
from models_app.core.evidence.shifts import Shifts, find_shifts
from models_app.core.evidence.steps import Moments, in_steps
from models_app.core.evidence.sums import sum_by, table
from models_app.core.evidence.tracking import Start, Steps, ticks_of, track
from models_app.core.evidence.trials import Records, Trials
from models_app.core.evidence.watching import Break, Watch, Watched

#: The time assumed between an opening balance and the first decision, in the ticks of `tracking.py`.
_AFTER_OPENING = 10.0
#: In the regression, an opening balance has its own stratum. Its trials are limited, to keep floats exact.
_OPENING_STRATUM, _MOST_OPENING_TRIALS = -1, 1e7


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


class Prepared(Trials):
    """One model's later stages, up to the filter and on from its result."""

    @cached_property
    def fitted(self) -> Fitted | None:
        cells, counts = self.cells, Counts(self.arm, self.with_teachers, self.trials, self.successes)
        records, own = self.records, slice(len(self.arm))
        teachers = (each.features for each in records.teachers.values())
        texts = (*records.features, "", *teachers) if records.features else ()
        offers = OfferFeatures.read(texts)
        if offers.names and self.opening[0].any():
            cells, counts, own = self._after_opening(counts)
        if not (differ(cells) or offers.names) or not counts.trials.any():
            return None
        fitted = learn_effects(cells, counts, offers, self.arms, self.scale)
        return replace(fitted, odds=fitted.odds[own], offsets=fitted.offsets[own], drift=fitted.drift[own])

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
        if now is None or active is None or not (self.successes > 0).any():
            return (), np.zeros(len(self.arm), dtype=bool)
        cells, arm = Cells.joined([self.cells, silent], self.cells.names), np.append(self.arm, arm)
        alike, kinds = (
            self.recent[0].take(arm, mode="clip"),
            [np.unique(cells.stratum, return_inverse=True)[1]],
        )
        if fitted := self.fitted:
            alike[: len(self.arm)] = expit(fitted.odds + fitted.offsets) / expit(fitted.odds + fitted.drift)
            kinds += list(fitted.effects.levels(cells.attributes))
        trials = cells.pulls * alike * self.scale.worth.take(arm, mode="clip")
        watched = Watched(cells, arm, trials, np.pad(self.successes.clip(0), (0, len(silent))), kinds)
        watch = Watch(watched, np.pad(active, (0, self.with_teachers - len(active))), self.records.lists, now)
        return watch.breaks(fitted.effects.features if fitted else None), watch.is_down[: len(self.arm)]

    @cached_property
    def recent(self) -> Floats:
        """See `Evidence.recent`."""
        if self.fitted is None:
            return np.array([np.ones(self.arms), np.zeros(self.arms)])
        newest = slice(len(self.arm) * 4 // 5, None)
        before, gained, trials, successes = (
            self.by_arm(self.arm[newest], values[newest])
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
        steps.trials[0], steps.successes[0] = (each[: self.arms] for each in self.opening)
        steps.ticks[1:2] += _AFTER_OPENING * steps.trials[0].any()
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
            odds[each.arms] = log_odds(np.array(each.rate), np.ones(()))
            information[each.arms] = each.trials * each.rate * (1 - each.rate)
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
