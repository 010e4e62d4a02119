"""One period's decisions as arrays, and their division into strata that were served alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.clock import SECOND

Keys = NDArray[np.int64]

_EPOCHS = 2**20
#: A period is split into runs where an arm's share of traffic changes by this many standard deviations.
_SHIFT = 3.3
_SHORTEST = 8
_COMMON_SET = 20


def arm_keys(arm_ids: ArrayLike, epochs: ArrayLike) -> Keys:
    """Packs each arm's id and epoch into one key. A reset starts a new epoch, so older sums stop matching."""
    return np.asarray(arm_ids, dtype=np.int64) * _EPOCHS + np.asarray(epochs, dtype=np.int64) % _EPOCHS


def arm_ids(keys: Keys) -> Keys:
    return keys // _EPOCHS


def epochs_of(keys: Keys) -> Keys:
    return keys % _EPOCHS


def locate(keys: Keys, wanted: Keys) -> tuple[Indices, Mask]:
    """The indices in sorted `keys` of the wanted keys that it has, and a mask of those in `wanted`."""
    indices = np.searchsorted(keys, wanted)
    found = indices < len(keys)
    found[found] = keys[indices[found]] == wanted[found]
    return indices[found], found


def period_size(arms: int) -> int:
    """Decisions in a full period: few enough to follow drift, and enough for many arms to meet."""
    return min(max(25 * arms, 500), 2000)


@dataclass(frozen=True)
class PeriodDecisions:
    """A period's decisions in order, without those made while paused.

    `arm` indexes `keys`, which is sorted. `offered` indexes the rows of `eligible`, a mask over `keys`.
    A decision that an outcome created, with no score call, has a NaN propensity and every arm eligible.
    """

    keys: Keys
    eligible: Mask
    time: Floats  # microseconds
    arm: Indices
    offered: Indices
    choices: Floats  # how many arms were eligible
    propensity: Floats
    epsilon: Floats
    reward: Floats
    counted: Mask  # it is a pull
    due: Mask  # it will be a pull when its wait is over
    awaiting: Mask  # due, or waiting for an outcome with no time limit
    responded: Mask  # it had an outcome other than an impression
    retracted: Mask
    personalized: bool = False  # the arms' chances may have depended on who the visitor was
    slot: Indices | int = 0  # the position in a ranked list, from 0
    holdout: Floats | None = None  # 1 in the control group, 0 outside it, NaN if there was none
    set_aside: Mask | np.bool = np.False_  # it is a heavy visitor's
    drawn_by_customer: Mask | np.bool = np.False_  # its arm may have followed from its customer's id

    def as_drawn(self, above: Sequence[Sequence[int]]) -> "PeriodDecisions":
        """A copy in which each slot of a list is eligible only for the arms that were not ranked above it.

        Those are the arms that its propensity refers to. `above` has the ids to leave out, by decision.
        """
        kinds = list(zip(self.offered.tolist(), map(frozenset, above), strict=True))
        rows = {kind: row for row, kind in enumerate(dict.fromkeys(kinds))}
        ids, column = np.unique(arm_ids(self.keys), return_inverse=True)
        taken = np.zeros((len(rows), len(ids)), dtype=bool)
        for row, (_, arms) in enumerate(rows):
            taken[row, locate(ids, np.fromiter(arms, np.int64))[0]] = True
        return replace(
            self,
            eligible=self.eligible[[offered for offered, _ in rows]] & ~taken[:, column],
            offered=np.array([rows[kind] for kind in kinds]),
            choices=self.choices - self.slot,
        )

    @property
    def known(self) -> Mask:
        """The pulls and the waiting decisions. Among pulls alone, the newest would all be successes."""
        return self.counted | self.due

    @property
    def teaching(self) -> Mask:
        """The known decisions that arms are compared on."""
        return self.known & ~self.set_aside

    def measuring(self, values: Floats, counted: Mask, *, among: Mask) -> "PeriodDecisions":
        """The same decisions with a metric's values as their rewards. Only those `counted` have a value.

        `among` are those that could have had one.
        """
        propensity = self.propensity
        if self.personalized and (answered := counted.sum()) not in (0, among.sum()):
            # An arm that is rated more often must not count for more, so that chance joins its propensity.
            usual = answered / among.sum()
            propensity = (
                propensity * ((self.by_arm(counted) + 2) / (usual * self.by_arm(among) + 2))[self.arm]
            )
        other = replace(
            self, reward=values, counted=counted, due=np.zeros_like(counted), propensity=propensity
        )
        vars(other)["runs"] = self.runs  # slow to find, and the same for any metric
        return other

    def by_arm(self, values: ArrayLike) -> Floats:
        return np.bincount(self.arm, np.asarray(values, dtype=float), len(self.keys)).astype(float)

    def by_eligible_arm(self, values: ArrayLike) -> Floats:
        """For each arm, the sum over the decisions in which it was eligible."""
        by_set = np.bincount(self.offered, np.asarray(values, dtype=float), len(self.eligible))
        return np.asarray(np.einsum("s,sk->k", by_set, self.eligible))

    @cached_property
    def runs(self) -> Indices:
        """Each decision's run: a stretch of one slot in which the arms' shares of traffic were steady.

        Arms compared across a shift in both the allocation and the rates show Simpson's paradox.
        """
        runs, slots = np.zeros(len(self.arm), dtype=np.intp), np.broadcast_to(self.slot, self.arm.shape)
        if not self._is_an_upload():
            for order, slot in enumerate(np.unique(slots)):
                runs[slots == slot] = runs.max() + (order > 0) + _runs(self.arm[slots == slot])
        return runs

    def _is_an_upload(self) -> bool:
        """Whether these came from a file of outcomes sorted by offer, whose order says nothing about time."""
        if not np.isnan(self.propensity).all() or self.time[-1] - self.time[0] > 60 * SECOND:
            return False
        return bool(np.count_nonzero(np.diff(self.arm)) < len(np.unique(self.arm)))

    def strata(self) -> Indices:
        """Numbers the groups of decisions within which each arm had a steady chance of being served.

        Each common eligible set is a group. Rare ones are pooled by their size and their most served
        arm, which is all that an ε-greedy propensity depends on.
        """
        runs = self.runs
        if len(self.eligible) == 1:
            return runs
        share = self.by_arm(np.ones(len(self.arm))) / (self.by_eligible_arm(np.ones(len(self.arm))) + 1)
        ranked = np.argsort(-share)
        favourite = self.eligible[:, ranked].argmax(axis=1)
        common = np.bincount(self.offered)[self.offered] >= _COMMON_SET
        pool = self.choices.astype(np.intp) * len(self.keys) + favourite[self.offered]
        group = np.where(common, -1 - self.offered, pool)
        return np.unique(group * len(self.arm) + runs, return_inverse=True)[1]


def _runs(arm: Indices) -> Indices:
    starts, spans = np.zeros(len(arm), dtype=np.intp), [(0, len(arm))]
    while spans:
        first, stop = spans.pop()
        if cut := _shift(arm[first:stop]):
            starts[first + cut] = 1
            spans += [(first, first + cut), (first + cut, stop)]
    return starts.cumsum()


def _shift(arm: Indices) -> int:
    """Where the share of a much-served arm changes most clearly, or 0 if none does."""
    size = len(arm)
    if size < 2 * _SHORTEST:
        return 0
    served = np.bincount(arm)
    top = np.argsort(served)[-3:]
    share = served[top, None] / size
    before = np.arange(1, size)
    excess = (arm[:-1] == top[:, None]).cumsum(axis=1) - share * before
    # The added 1 keeps a few explorations that happen to fall together from passing for a shift.
    score = (excess**2 / (share * (1 - share) * (before * (size - before) / size) + 1)).max(axis=0)
    return int(score.argmax()) + 1 if score.max() > _SHIFT**2 else 0
