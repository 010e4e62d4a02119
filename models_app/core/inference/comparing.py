"""Arms' means and differences on one metric, from a period's sums."""

from dataclasses import dataclass

import numpy as np

from models_app.core.arms import Floats
from models_app.core.inference.customers import Clustering, clustering
from models_app.core.inference.difference import MIXTURE_WEIGHT, Difference
from models_app.core.inference.intervals import student, wilson
from models_app.core.inference.periods.decisions import Keys
from models_app.core.inference.periods.metrics import (
    DECISIONS,
    LEVEL,
    LEVEL_VARIANCE,
    NONZERO,
    Metrics,
    MetricSums,
)
from models_app.core.inference.periods.pairs import LEAD, OWN_VARIANCE, POOLED_VARIANCE, WEIGHT
from models_app.core.inference.standing import Standing
from models_app.core.metrics import Metric

#: A difference needs this much weight, or twice as many decisions of each arm. One of amounts also needs
#: this many that are not 0, since only those show how much they vary.
_LEAST_WEIGHT, _FEWEST_AMOUNTS = 5, 10
#: A mean is compared with a limit only from this many decisions on.
_FEWEST_FOR_A_LIMIT = 30
#: Values that are all the same leave rounding errors, which must not pass for a gap without variance.
_ROUNDING = 1e-13


def pair_differences(
    pairs: Floats,
    by_customer: Clustering,
    *,
    continuous: bool,
    decisions: Floats | float = np.inf,
    mixture_weight: float = MIXTURE_WEIGHT,
) -> Difference:
    """The differences within pairs of arms, from their head-to-head sums.

    The larger of the two variances is used, so that one huge order cannot decide a comparison.
    """
    effect, freedom = by_customer
    variance = np.maximum(pairs[POOLED_VARIANCE], pairs[OWN_VARIANCE]) * effect
    return Difference.of(
        pairs[LEAD],
        variance,
        pairs[WEIGHT],
        continuous=continuous,
        decisions=decisions / effect,
        freedom=freedom,
        mixture_weight=mixture_weight,
    )


@dataclass(frozen=True)
class Measured:
    """One metric's sums, and what they say about any arms, which are given by their keys."""

    metric: Metric
    sums: MetricSums

    @classmethod
    def of(cls, metric: Metric, metrics: Metrics) -> "Measured":
        return cls(metric, metrics.sums_of(metric.key) or MetricSums.empty())

    @property
    def continuous(self) -> bool:
        return self.metric.kind != "rate"

    def means(self, keys: Keys) -> tuple[Floats, Floats]:
        """Each arm's decisions and plain mean, which is 0 without any."""
        count, total, *_ = self.sums.totals.select(keys)
        return count, total / np.maximum(count, 1)

    def arrived(self, standing: Standing) -> Floats:
        """By arm, the share of the metric's total that has surely come, going by the reward's delays."""
        if not self.metric.covers_every_decision:  # a decision that has yet to get its value is left out
            return np.ones(len(standing.keys))
        has_any = self.sums.totals.rows[NONZERO].any() or standing.stats.total_reward.any()
        return standing.arrived(self.sums.since) * has_any

    def mean_intervals(self, keys: Keys) -> tuple[Floats, Floats]:
        """Each arm's 95% interval, as (low, high). NaN while the spread of amounts is unknown."""
        count, total, squares, _ = self.sums.totals.select(keys) / clustering(self.sums, keys).effect
        return student(count, total, squares) if self.continuous else wilson(count, total)

    def between(self, ours: Keys, theirs: Keys, *, trusts_zeros: bool = False) -> Difference:
        """Each of `ours` minus each of `theirs`, like for like. `ours` must be contenders.

        With `trusts_zeros`, two arms whose measure has always been 0, as a free model's cost is, are equal.
        """
        both = self.sums.totals.select(ours)[..., None] + self.sums.totals.select(theirs)[:, None]
        pairs = self.sums.pairs.select(ours, theirs)
        found = pair_differences(
            pairs, clustering(self.sums, ours, theirs), continuous=self.continuous, decisions=both[DECISIONS]
        )
        is_varied = (both[NONZERO] >= _FEWEST_AMOUNTS) | (not self.continuous)
        if trusts_zeros and self.metric.kind == "measure":
            is_varied |= (both[NONZERO] == 0) & (found.weight >= _FEWEST_FOR_A_LIMIT)
        return found.only_where((found.weight >= _LEAST_WEIGHT) & is_varied)

    def against(self, keys: Keys, baseline: int) -> tuple[Difference, Floats]:
        """Each arm minus the one at `baseline`, and the baseline's mean while the two were compared."""
        value, reach, weight, noise = (row[0] for row in self.between(keys[[baseline]], keys))
        level = self.sums.pairs.select(keys[[baseline]], keys)[LEVEL, 0] / np.maximum(weight, 1e-9)
        return Difference(0 - value, reach, weight, noise), level

    def harm_beyond(self, keys: Keys, baseline: int, share: float, arrived: Floats) -> Difference:
        """By how much each arm is worse than the baseline, beyond this share of the baseline's mean."""
        found, level = self.against(keys, baseline)
        own = keys[[baseline]]
        # The allowance rests on the baseline's mean, which is uncertain too, and errs against the difference.
        growth = np.maximum((1 + self.metric.harm * share * np.sign(level)) ** 2 - 1, 0)
        doubt = self.sums.pairs.select(own, keys)[LEVEL_VARIANCE, 0] / np.maximum(found.weight, 1e-9)
        extra = growth * doubt * self._noise(own) * clustering(self.sums, own).effect
        reach = found.reach * np.sqrt(1 + extra / np.maximum(found.noise, 1e-300))
        line = self._line_so_far(level + self.metric.harm * share * np.abs(level), arrived)
        return found._replace(value=self.metric.harm * (level + found.value - line), reach=reach)

    def harm_past(self, keys: Keys, limit: float, arrived: Floats) -> Difference:
        """By how much each arm's mean is on the wrong side of a limit."""
        count, mean = self.means(keys)
        noise = self._noise(keys) if self.continuous else np.maximum(self._noise(keys), limit * (1 - limit))
        limit_now = self._line_so_far(np.full(len(keys), limit), arrived)
        effect, freedom = clustering(self.sums, keys)
        lead = self.metric.harm * (mean - limit_now) * count
        if self.continuous:  # as for two arms, the variance is the one that holds if the mean is at the limit
            noise = noise + (mean - limit_now) ** 2 + _ROUNDING * mean**2
        found = Difference.of(
            lead, noise * count * effect, count, continuous=self.continuous, freedom=freedom
        )
        is_varied = self.sums.totals.select(keys)[NONZERO] >= _FEWEST_AMOUNTS * (self.metric.kind == "amount")
        return found.only_where((count >= _FEWEST_FOR_A_LIMIT) & is_varied)

    def _line_so_far(self, line: Floats, arrived: Floats) -> Floats:
        """What an arm's mean must keep to, given the share of its outcomes that have had time to come.

        It is not blamed for the rest, where they would help it.
        """
        return np.where(
            self.metric.covers_every_decision & (self.metric.harm * line < 0), line * arrived, line
        )

    def _noise(self, keys: Keys) -> Floats:
        """The variance of one decision's value, by arm."""
        count, total, squares, _ = self.sums.totals.select(keys)
        return np.maximum(squares - total**2 / np.maximum(count, 1), 0) / np.maximum(count - 1, 1)
