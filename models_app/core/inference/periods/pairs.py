"""Head-to-head sums for pairs of arms, from decisions that either could have been served in.

Arms are compared within strata, because totals can mislead. If A gets 90/900 and then 2/100, while B gets
11/100 and then 27/900, A's total is more than twice B's, yet B did better both times.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats, Mask
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions, locate
from models_app.core.inference.periods.weighted import weighted_sums

#: The first axis of the sums. `LEAD` is Mantel and Haenszel's statistic: the reward that an arm earned
#: beyond its share. Two estimates of its variance follow, and `WEIGHT` turns it into a difference of means.
LEAD, POOLED_VARIANCE, OWN_VARIANCE, WEIGHT = range(4)


def contender_count(arms: int) -> int:
    """How many arms are compared with every other: all of up to 32, and then the most promising few."""
    return min(arms, max(3, 1024 // max(arms, 1)))


def head_to_head(ours: Floats, theirs: Floats) -> Floats:
    """The four sums for two arms in one stratum. Each argument has an arm's pulls, rewards and squares."""
    (n1, s1, q1), (n2, s2, q2) = ours, theirs
    total = np.maximum(n1 + n2, 2)
    mean = (s1 + s2) / total
    spread1 = np.maximum(q1 - mean * (2 * s1 - n1 * mean), 0)
    spread2 = np.maximum(q2 - mean * (2 * s2 - n2 * mean), 0)
    weight = n1 * n2 / total
    pooled = weight * (spread1 + spread2) / (total - 1)
    own = (n2 * n2 * spread1 + n1 * n1 * spread2) / (total * total)
    # Rewards that are all the same leave rounding errors, which must not pass for a lead without variance.
    pooled += weight * 1e-13 * mean * mean
    return np.array([(s1 * n2 - s2 * n1) / total, pooled, own, weight]) * (weight > 0)


@dataclass(frozen=True)
class Pairs:
    """`sums[:, i, j]` compares the arm `contenders[i]` with `rivals[j]`. Both hold sorted arm keys."""

    contenders: Keys
    rivals: Keys
    sums: Floats

    @classmethod
    def empty(cls, sums: int = 4) -> "Pairs":
        nobody = np.zeros(0, dtype=np.int64)
        return cls(nobody, nobody, np.zeros((sums, 0, 0)))

    @classmethod
    def of(cls, decisions: PeriodDecisions, contenders: Keys) -> "Pairs":
        if not decisions.personalized:
            return cls._by_strata(decisions, decisions.teaching, contenders)
        indices, _ = locate(decisions.keys, contenders)
        scored = cls(decisions.keys[indices], decisions.keys, weighted_sums(decisions, indices))
        unscored = cls._by_strata(decisions, decisions.teaching & np.isnan(decisions.propensity), contenders)
        return cls.total([scored, unscored], scored.contenders, scored.rivals)

    @classmethod
    def _by_strata(cls, decisions: PeriodDecisions, counted: Mask, contenders: Keys) -> "Pairs":
        if not counted.any():
            return cls.empty()
        pulled, arm = np.unique(decisions.arm[counted], return_inverse=True)
        rivals = decisions.keys[pulled]
        # A cell is one arm in one stratum.
        cell = decisions.strata()[counted] * len(rivals) + arm
        order = cell.argsort(kind="stable")
        cells, firsts = np.unique(cell[order], return_index=True)
        stratum, cell_arm = np.divmod(cells, len(rivals))
        reward = decisions.reward[counted][order]
        reward = reward - reward[0]  # only differences matter, and large amounts would cancel badly
        eligible = decisions.eligible[:, pulled][decisions.offered[counted][order]]

        indices, _ = locate(rivals, contenders)
        row = np.full(len(rivals), -1)
        row[indices] = np.arange(len(indices))
        ours, theirs = np.nonzero(
            (row[cell_arm] >= 0)[:, None] & (stratum[:, None] == stratum) & (cell_arm[:, None] != cell_arm)
        )
        sides = np.empty((2, 3, len(ours)))
        for power in range(3):
            # Each cell's total over those of its decisions in which each rival was eligible.
            totals = np.add.reduceat(eligible * (reward**power)[:, None], firsts)
            sides[:, power] = totals[ours, cell_arm[theirs]], totals[theirs, cell_arm[ours]]
        pair = row[cell_arm[ours]] * len(rivals) + cell_arm[theirs]
        sums = [np.bincount(pair, part, len(indices) * len(rivals)) for part in head_to_head(*sides)]
        return cls(rivals[indices], rivals, np.array(sums, dtype=float).reshape(4, len(indices), len(rivals)))

    @classmethod
    def total(cls, parts: Iterable["Pairs"], contenders: Keys, rivals: Keys, rows: int = 4) -> "Pairs":
        """The sum of the parts, for these arms only. Each part has that many `rows` of sums."""
        sums = np.zeros((rows, len(contenders), len(rivals)))
        for part in parts:
            sums += part.select(contenders, rivals)
        return cls(contenders, rivals, sums)

    def rekeyed(self, new_keys: Callable[[Keys], Keys]) -> "Pairs":
        """A copy with each arm key replaced. The sums of keys that become equal are added."""
        contenders, rows = np.unique(new_keys(self.contenders), return_inverse=True)
        rivals, columns = np.unique(new_keys(self.rivals), return_inverse=True)
        sums = np.zeros((len(self.sums), len(contenders), len(rivals)))
        for total, part in zip(sums, self.sums, strict=True):
            np.add.at(total, (rows[:, None], columns), part)
        return Pairs(contenders, rivals, sums)

    def select(self, contenders: Keys, rivals: Keys) -> Floats:
        """The sums for these arms, with zeros for pairs that have not met."""
        if np.array_equal(self.contenders, contenders) and np.array_equal(self.rivals, rivals):
            return self.sums.copy()
        rows, has_row = locate(self.contenders, contenders)
        columns, has_column = locate(self.rivals, rivals)
        sums = np.zeros((len(self.sums), len(contenders), len(rivals)))
        sums[:, np.flatnonzero(has_row)[:, None], has_column.nonzero()[0]] = self.sums[
            :, rows[:, None], columns
        ]
        return sums
