"""A period's sums for every metric. They are stored, since retention deletes the outcomes behind them.

A metric gives each decision a number. The reward is the first. Each outcome name adds a rate, which is 1 for
a decision that has such an outcome, and an amount, which sums those outcomes' conversion values.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import msgpack

from models_app.core.accounting import REFUND
from models_app.core.arms import Floats
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions
from models_app.core.inference.periods.pairs import WEIGHT, Pairs
from models_app.core.inference.periods.summary import (
    pack,
    pairs_from_bytes,
    pairs_to_bytes,
    rekey,
    spread,
    unpack,
)

REWARD = "reward"


class MetricOutcome(NamedTuple):
    decision: int  # its index in the period
    name: str
    conversion_value: float | None


def metric_values(decisions: int, outcomes: Iterable[MetricOutcome]) -> dict[str, Floats]:
    """Each decision's value, for every metric that these outcomes give.

    >>> values = metric_values(2, [MetricOutcome(1, "refund", 5.0), MetricOutcome(1, "refund", 2.0)])
    >>> {name: each.tolist() for name, each in values.items()}
    {'rate:refund': [0.0, 1.0], 'amount:refund': [0.0, -7.0]}
    """
    values: dict[str, Floats] = defaultdict(lambda: np.zeros(decisions))
    for decision, name, amount in outcomes:
        values[f"rate:{name}"][decision] = 1
        if amount is not None:
            values[f"amount:{name}"][decision] += -amount if name == REFUND else amount
    return dict(values)


@dataclass(frozen=True)
class MetricSums:
    """One metric's sums. `totals` has the count, the sum and the squares for each arm in `pairs.rivals`."""

    totals: Floats
    pairs: Pairs

    @classmethod
    def of(cls, d: PeriodDecisions, pairs: Pairs) -> "MetricSums":
        totals = np.array([d.by_arm(d.teaching * d.reward**power) for power in range(3)])
        return cls(spread(d.keys, totals, pairs.rivals), pairs)

    def zeroed(self) -> "MetricSums":
        """The sums of a metric that is 0 for each of the same decisions."""
        totals, sums = np.zeros_like(self.totals), np.zeros_like(self.pairs.sums)
        totals[0], sums[WEIGHT] = self.totals[0], self.pairs.sums[WEIGHT]
        return MetricSums(totals, replace(self.pairs, sums=sums))


class Metrics(dict[str, MetricSums]):
    """A period's sums by metric name. A metric that is missing was 0 for every decision."""

    @classmethod
    def of(cls, d: PeriodDecisions, reward_pairs: Pairs, values: Mapping[str, Floats]) -> "Metrics":
        metrics = cls({REWARD: MetricSums.of(d, reward_pairs)})
        for name, each in values.items():
            if np.array_equal(each, d.reward):  # as the rate of clicks usually is
                metrics[name] = metrics[REWARD]
            else:
                measured = d.with_reward(each)
                metrics[name] = MetricSums.of(measured, Pairs.of(measured, reward_pairs.contenders))
        return metrics

    @classmethod
    def total(cls, parts: Sequence["Metrics"], contenders: Keys, rivals: Keys) -> "Metrics":
        total = cls()
        for name in dict.fromkeys(name for part in parts for name in part):
            sums = [part.get(name) or part[REWARD].zeroed() for part in parts]
            totals = np.sum([spread(each.pairs.rivals, each.totals, rivals) for each in sums], axis=0)
            total[name] = MetricSums(totals, Pairs.total((each.pairs for each in sums), contenders, rivals))
        return total

    def rekeyed(self, new_keys: Callable[[Keys], Keys]) -> "Metrics":
        return Metrics(
            (
                name,
                MetricSums(rekey(each.pairs.rivals, each.totals, new_keys)[1], each.pairs.rekeyed(new_keys)),
            )
            for name, each in self.items()
        )

    def to_bytes(self) -> bytes:
        return msgpack.encode({name: (pack(m.totals), pairs_to_bytes(m.pairs)) for name, m in self.items()})

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "Metrics":
        return cls(
            (name, MetricSums(unpack(totals).reshape(3, -1), pairs_from_bytes(pairs)))
            for name, (totals, pairs) in msgpack.decode(data).items()
        )
