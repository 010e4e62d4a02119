"""Chooses which arms to test for a break, and lays out their timelines for `breaks.py`.

The most rewarded arms are watched one by one. So are the arms that share a much-served value of a feature,
since one broken image takes down every combination that has it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.breaks import Timeline, find_alarms, find_fall
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.delays import QUICK_REWARDS
from models_app.core.evidence.features import FeatureEffects
from models_app.core.evidence.sums import sum_by

_MOST_ARMS, _MOST_VALUES = 10, 12
#: Arms' delays are those of the rewards last received: this many, or this few if those are slower.
_LATEST_REWARDS = (40, 8)
#: Traffic can test a suspect if this share of its rewards is quick.
_QUICK_SHARE = 0.2
#: A moment is a campaign if it has more decisions than this, and this many times those of a busy moment.
_LARGE, _TIMES_BUSY = 500, 4
#: Arms compete for the kinds of visitor of whom they get at least this part of their usual share.
_COMPETING = 0.5


@dataclass(frozen=True)
class Break:
    """Arms that have fallen: one, or all with a value of `feature`.

    Rates are on the fit's `Scale`, and times in seconds.
    """

    arms: Indices  # the most rewarded first
    feature: str
    since: float
    before: float
    trials: float  # since then
    successes: float
    confirmed_at: float  # 0 while it is only suspected
    is_suspect: bool  # not confirmed yet, or with a reward that may mean that it is mended

    @property
    def rate(self) -> float:
        return min((self.successes + 0.5) / self.trials, self.before)


class Watched(NamedTuple):
    """All of a model's cells, also the newest that have no outcome yet, with more about each."""

    cells: Cells
    arm: Indices
    trials: Floats  # like for like, once all rewards have had time
    successes: Floats
    kinds: Sequence[Indices]  # of visitor: the level of each attribute, and the eligible set


class Watch:
    def __init__(self, watched: Watched, active: Mask, lists: Sequence[float], now: float) -> None:
        """`active` covers every arm that has cells. `lists` has the times at which assigned lists began."""
        self.cells, self.arm, self.trials, self.successes, self.kinds = watched
        starts = np.diff(self.cells.time, prepend=-np.inf) > 0
        self.active, self.moment, self.times = active, starts.cumsum() - 1, self.cells.time[starts]
        # The newest outcome shows how far slow rewards have been reported. Quick ones need no such sign.
        self.ages = np.maximum(
            np.minimum(now - self.times, QUICK_REWARDS), self.cells.heard.max() - self.times
        )
        is_rewarded = sum_by(self.moment, self.successes) > 0
        is_campaign = self._is_campaign(is_rewarded, lists)
        self.is_reported = is_rewarded | ~is_campaign
        self.after_campaign = bool(is_campaign[self.is_reported][-1])
        self.all_trials = sum_by(self.moment, self.trials) * self.is_reported
        paid = np.flatnonzero(self.successes)
        self.paid = paid[np.argsort(-self.cells.heard[paid], kind="stable")]
        self.earned = sum_by(self.arm, self.successes, len(active)) * active
        #: The cells that were served while their arm was broken, or is suspected to have been.
        self.is_down = np.zeros(len(self.arm), dtype=bool)

    def breaks(self, features: FeatureEffects | None) -> tuple[Break, ...]:
        """A value's break explains its arms' silence, so that their other values are not blamed for it."""
        leaders = np.argsort(-self.earned)[: min(np.count_nonzero(self.earned), _MOST_ARMS)]
        alone = [
            arms for arms in leaders[:, None] == np.arange(len(self.active)) if self._alarm(arms[self.arm])
        ]
        fallen = np.any([np.zeros_like(self.active), *alone], axis=0)
        found, explained = [self._test(arms, arms[self.arm], fallen) for arms in alone], np.zeros_like(fallen)
        values = [(self._alarm(self._shared(arms)), name, arms) for name, arms in self._values(features)]
        for alarm, name, arms in sorted(values, key=lambda each: -each[0]):
            cells = self._shared(arms) & ~(explained[self.arm] & self.is_down) if alarm else None
            if cells is not None and (wider := self._test(arms, cells, fallen | arms, name)):
                found.append(wider)
                explained |= arms
        return tuple(each for each in found if each)

    def _shared(self, arms: Mask) -> Mask:
        """The cells of arms that share a value, but not the silence of their leader, which may be its own."""
        is_leader = self.arm == (self.earned * arms).argmax()
        last = self.moment[is_leader & (self.successes > 0)].max()
        return arms[self.arm] & ~(is_leader & (self.moment > last))

    def _values(self, features: FeatureEffects | None) -> Iterator[tuple[str, Mask]]:
        """The most rewarded values that several active arms share."""
        if features is None:
            return
        levels = np.pad(features.levels, ((0, 0), (0, len(self.active) - features.levels.shape[1])))
        values = [
            (earned, at, level)
            for at, row in enumerate(levels)
            for level, earned in enumerate(sum_by(row, self.earned) * (np.bincount(row, self.active) > 1))
            if earned and level > 1  # not those that lack the feature, or have a rare value
        ]
        for _, at, level in sorted(values, reverse=True)[:_MOST_VALUES]:
            yield features.factors[at].name, (levels[at] == level) & self.active

    def _alarm(self, cells: Mask) -> float:
        own, _ = self._timeline(cells)
        return float(find_alarms(own, self.all_trials).evidence.max(initial=0))

    def _test(self, arms: Mask, cells: Mask, fallen: Mask, feature: str = "") -> Break | None:
        """`fallen` has these arms and any others with an alarm, which cannot show that tracking works."""
        if not (self.active & ~fallen).any():
            return None
        (own, is_quick), (others, _) = (
            self._timeline(cells),
            self._timeline(~fallen[self.arm] & self._rivalled(cells)),
        )
        may_suspect = is_quick and not self.after_campaign
        # A value had its lead from its leader, whose silence is left out.
        fall, is_down = find_fall(
            own, others, self.all_trials, may_suspect=may_suspect, most_lead=1 if feature else np.inf
        )
        self.is_down |= arms[self.arm] & is_down[self.moment]
        if fall is None:
            return None
        members = np.flatnonzero(arms)
        return Break(
            arms=members[np.argsort(-self.earned[members], kind="stable")],
            feature=feature,
            since=float(self.times[fall.moment]),
            before=fall.before,
            trials=float(fall.after.trials.sum()),
            successes=float(fall.after.successes.sum()),
            confirmed_at=0.0 if fall.confirmed_in is None else float(self.times[fall.confirmed_in]),
            is_suspect=fall.is_suspect,
        )

    def _timeline(self, cells: Mask) -> tuple[Timeline, bool]:
        """These cells' successes, and the trials whose rewards are due. Also whether rewards are quick.

        It goes by their own latest delays, so that an offer which has become slow to pay is not broken.
        """
        latest = self.paid[cells[self.paid]] if cells[self.paid].any() else self.paid
        due = np.minimum(*(self._due(latest, rewards) for rewards in _LATEST_REWARDS))
        trials, successes = (sum_by(self.moment, each * cells) for each in (self.trials, self.successes))
        return Timeline(trials * due[:-1] * self.is_reported, successes), bool(due[-1] >= _QUICK_SHARE)

    def _due(self, paid: Indices, rewards: int) -> Floats:
        """The share of the first `rewards` that came within each moment's age. Last, that of quick ones."""
        paid = paid[: self.cells.pulls[paid[:rewards]].cumsum().searchsorted(rewards) + 1]
        paid = paid[np.argsort(self.cells.delay[paid])]
        arrived = np.append(0, self.cells.pulls[paid].cumsum() / self.cells.pulls[paid].sum())
        return arrived[self.cells.delay[paid].searchsorted(np.append(self.ages, QUICK_REWARDS), "right")]

    def _rivalled(self, own: Mask) -> Mask:
        """The cells of the visitors for whom these arms competed while they earned.

        If tracking fails for one kind of visitor, the arms that serve another kind prove nothing.
        """
        earned = (self.successes * own).cumsum()
        first, last = self.moment[earned.searchsorted(np.array([0.4, 0.9]) * earned[-1])]
        then = self.cells.pulls * (first <= self.moment) * (self.moment <= last)
        rivalled = np.ones(len(own), dtype=bool)
        for kind in self.kinds:
            ours, everyone = sum_by(kind, then * own), sum_by(kind, then)
            share = ours / np.maximum(everyone, 1)
            rivalled &= ((share >= _COMPETING * np.average(share, weights=ours + 1e-9)) | (everyone == 0))[
                kind
            ]
        return rivalled

    def _is_campaign(self, is_rewarded: Mask, lists: Sequence[float]) -> Mask:
        """An assigned list, or a burst far larger than usual. Until it has a reward, it is not reported."""
        decisions = sum_by(self.moment, self.cells.pulls)
        busy = np.sort(decisions[is_rewarded])[is_rewarded.sum() * 9 // 10]
        is_listed = np.diff(np.searchsorted(lists, self.times, "right"), prepend=0) > 0
        return is_listed | (decisions > max(_LARGE, _TIMES_BUSY * busy))
