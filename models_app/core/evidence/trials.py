"""What a fit starts from, and its first stages: cells become trials and successes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.evidence.cap import find_cap
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.delays import arrived_shares
from models_app.core.evidence.evidence import Unweighed
from models_app.core.evidence.scale import Scale, usual_rate
from models_app.core.evidence.sums import sum_by
from models_app.core.inference.periods.decisions import Keys, locate

#: If losses are more than this share of all amounts, effects on the reward add instead of multiplying.
_SIGNED_SHARE = 0.05
#: The newest decisions that show whether a heavy visitor is still there.
_NEWEST = 500


class Teacher(NamedTuple):
    """A long-retired arm, which only teaches what features are worth: its JSON, and its opening balance."""

    features: str
    pulls: float
    reward: float
    squares: float


@dataclass(frozen=True)
class Records:
    """What one model has to learn from. Arms follow the sorted `keys`.

    `cells` covers its whole past. `visitors` is the newest part of that with attributes, and if it is given,
    the rates are learned from it instead. `opening` has the opening balances and the priors. Without
    `silence_counts`, the fit makes no allowance for rewards that may still arrive. `lists` has the times,
    in seconds and in order, at which assigned lists began.

    `features` has each arm's JSON, or nothing if no arm has any. `teachers` are by key. Given `now`, the
    `active` arms are watched for breaks.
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
    teachers: Mapping[int, Teacher] = field(default_factory=dict)
    now: float | None = None
    active: Mask | None = None

    @property
    def numbered(self) -> Keys:
        """The keys as a fit numbers them: the arms', one that stands for unseen arms, and the teachers'."""
        return np.concatenate([self.keys, [-1, *self.teachers]])


def arms_of(cells: Cells, keys: Keys) -> tuple[Cells, Indices]:
    """Drops the cells of other arms, as from before a reset. Also gives each cell's index in `keys`."""
    order = np.argsort(keys)
    place, found = locate(keys[order], cells.arm.astype(np.int64))
    return cells if found.all() else cells[found], order[place]


def with_priors(stats: ArmStats) -> ArmStats:
    weight = stats.prior_alpha + stats.prior_beta
    squares = stats.squares + 2 * stats.prior_alpha**2 / np.maximum(weight, 1)
    return ArmStats(
        stats.pulls + weight,
        stats.total_reward + stats.prior_alpha,
        squares,
        stats.prior_alpha,
        stats.prior_beta,
    )


def signal_of(trials: Floats, rate: Floats) -> Floats:
    """See `Belief`."""
    return trials.mean(axis=-1, keepdims=True) * rate / (1 - rate)


class Trials:
    """One model's cells as trials and successes.

    Rewards are capped, and a recent decision counts as part of a trial, since its reward may still come.
    Arms are numbered as in `Evidence`, and the teachers follow those.
    """

    def __init__(self, records: Records) -> None:
        self.records, self.arms = records, len(records.keys) + 1
        self.with_teachers = self.arms + len(records.teachers)
        cells, arm = arms_of(records.cells, records.numbered)
        self.cap = find_cap(cells, records.cap) if records.continuous else np.inf
        self.counted, self.excess = self._counted(cells, arm), np.zeros((2, self.arms))
        if self.cap < np.inf:
            amount, kept = cells.amount, np.clip(cells.amount, -self.cap, self.cap)
            self.excess[:] = [self.by_arm(arm, cells.pulls * (amount**n - kept**n)) for n in (1, 2)]
        self.unweighed = self._unweighed(cells, arm)
        if records.visitors is not None:
            cells, arm = arms_of(records.visitors, records.numbered)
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
        self.pending = self.by_arm(arm, cells.pulls) - self.by_arm(self.arm, self.cells.pulls * ripe)
        self._count(ripe)

    def by_arm(self, arm: Indices, values: Floats) -> Floats:
        return sum_by(arm, values, self.arms)[: self.arms]

    def _counted(self, cells: Cells, arm: Indices) -> Floats:
        opening, pulls, amount = self.records.opening, cells.pulls, cells.amount
        counted = np.array([*(self.by_arm(arm, pulls * amount**n) for n in (0, 1, 2)), np.zeros(self.arms)])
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
            self.by_arm(arm, pulls),
            self.by_arm(arm, cells.reward * ~cells.teaching),
            self.by_arm(arm, pulls * cells.amount**2),
            float(pulls[newest].sum() / cells.pulls[newest].sum()),
        )

    def _count(self, ripe: Floats) -> None:
        cells, arm, opening = self.cells, self.arm, self.records.opening
        amount = np.clip(cells.amount, -self.cap, self.cap)
        pulls, reward = cells.pulls * ripe, cells.pulls * amount
        start = with_priors(opening)
        # The opening balances of the unseen arm and the teachers follow the arms' own.
        later = np.array([(0, 0, 0), *(each[1:] for each in self.records.teachers.values())]).T
        before = np.hstack([(start.pulls, start.total_reward, start.squares), later])
        totals = ArmStats(
            *before + [sum_by(arm, each, self.with_teachers) for each in (pulls, reward, reward * amount)]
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
        self.signal = signal_of(trials[: self.arms - 1], np.array(self.rate))
        # A recent decision without a reward may yet get one, so it weighs less. This matters at high rates.
        worth = self.scale.worth[arm] * (1 - self.rate) / (1 - ripe * self.rate)
        self.trials, self.successes = Scale(self.scale.low, self.scale.span, worth).as_trials(pulls, reward)
        self.opening = self.scale.as_trials(*np.hstack([(opening.pulls, opening.total_reward), later[:2]]))
        self.scale = Scale(self.scale.low, self.scale.span, self.scale.worth[: self.arms])
