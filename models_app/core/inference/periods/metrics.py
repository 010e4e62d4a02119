"""A period's sums for every metric. They are stored, since retention deletes the outcomes behind them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import msgpack

from models_app.core.arms import Floats, Indices
from models_app.core.inference.periods.decisions import Keys, PeriodDecisions
from models_app.core.inference.periods.pairs import WEIGHT, Pairs
from models_app.core.inference.periods.sides import BUCKETS, Sides
from models_app.core.inference.periods.summary import ByArm, pairs_from_bytes, pairs_to_bytes, spread
from models_app.core.metrics import REWARD, Metric

#: The rows of `MetricSums.totals`. The first three are also the sums of each bucket in `customers`.
DECISIONS, TOTAL, SQUARES, NONZERO = range(4)
#: A metric's pairs have two more sums than the reward's: the weight times the contender's mean, which is the
#: level that a difference is relative to, and that level's variance for a noise of 1.
LEVEL, LEVEL_VARIANCE = 4, 5
_PAIR_SUMS = 6
#: The key of a metric that is 0 for every decision. It is stored only where the reward leaves some out.
ZERO = "zero"


@dataclass(frozen=True)
class MetricSums:
    """One metric's sums.

    `customers` has the contenders' decisions that named a customer, in hash buckets as `Sides` has them.
    `sides` is kept only for a metric in the objective.
    """

    since: int  # the time of the first decision that it covers
    totals: ByArm
    pairs: Pairs
    customers: ByArm
    sides: Sides | None = None

    @classmethod
    def of(cls, d: PeriodDecisions, pairs: Pairs, buckets: Indices) -> "MetricSums":
        """Sums `d.reward`, whose `pairs` are given. `buckets` is -1 for a decision without a customer."""
        terms = np.array([d.teaching * each for each in (1.0, d.reward, d.reward**2, d.reward != 0)])
        totals = np.array([d.by_arm(term) for term in terms])
        count, total = spread(d.keys, totals[:SQUARES], pairs.contenders)[..., None]
        share = pairs.sums[WEIGHT] / np.maximum(count, 1)
        with_levels = np.concatenate([pairs.sums, [share * total, share * pairs.sums[WEIGHT]]])
        named = (buckets >= 0) & np.isin(d.keys, pairs.contenders)[d.arm]
        arms, arm = np.unique(d.arm[named], return_inverse=True)
        cell, cells = buckets[named] * len(arms) + arm, BUCKETS * len(arms)
        customers = np.array([np.bincount(cell, term[named], cells) for term in terms[:NONZERO]], dtype=float)
        return cls(
            int(d.time[0]),
            ByArm(d.keys, totals).without_blanks(),
            replace(pairs, sums=with_levels),
            ByArm(d.keys[arms], customers.reshape(NONZERO * BUCKETS, len(arms))),
        )

    @classmethod
    def empty(cls, since: int = 0) -> "MetricSums":
        return cls(since, ByArm.empty(NONZERO + 1), Pairs.empty(_PAIR_SUMS), ByArm.empty(NONZERO * BUCKETS))

    @classmethod
    def total(cls, parts: Sequence["MetricSums"], contenders: Keys, rivals: Keys) -> "MetricSums":
        sides = [part.sides for part in parts if part.sides]
        return cls(
            min(part.since for part in parts),
            ByArm.total([part.totals for part in parts]),
            Pairs.total((part.pairs for part in parts), contenders, rivals, _PAIR_SUMS),
            ByArm.total([part.customers for part in parts], contenders),
            Sides.total(sides, max(each.since for each in sides)) if sides else None,
        )

    def zeroed(self) -> "MetricSums":
        """The sums of a metric that is 0 for each of the same decisions."""
        totals, pairs, customers = self.totals.rows.copy(), 0 * self.pairs.sums, self.customers.rows.copy()
        totals[TOTAL:] = customers[TOTAL * BUCKETS :] = 0
        pairs[[WEIGHT, LEVEL_VARIANCE]] = self.pairs.sums[[WEIGHT, LEVEL_VARIANCE]]
        return MetricSums(
            self.since,
            self.totals._replace(rows=totals),
            replace(self.pairs, sums=pairs),
            self.customers._replace(rows=customers),
        )

    def rekeyed(self, new_keys: Callable[[Keys], Keys]) -> "MetricSums":
        totals, customers = self.totals.rekeyed(new_keys), self.customers.rekeyed(new_keys)
        return replace(self, totals=totals, pairs=self.pairs.rekeyed(new_keys), customers=customers)

    def customer_buckets(self, keys: Keys) -> Floats:
        """These arms' decisions, totals and squares, each by bucket and arm."""
        return self.customers.select(keys).reshape(NONZERO, BUCKETS, len(keys))


class Metrics(dict[str, MetricSums]):
    """A period's sums by `Metric.key`, and the reward's. Metrics that are equal share one `MetricSums`.

    In most models the rate of clicks is the reward, and then costs nothing to sum, store or roll up.
    """

    def sums_of(self, key: str) -> MetricSums | None:
        """None for a metric that was defined after these decisions had been pruned."""
        if key in self or REWARD not in self:
            return self.get(key)
        if key == ZERO:
            return self[REWARD].zeroed()
        if (metric := Metric.from_key(key)) is None:
            return None
        # A period has an automatic metric's sums only if it had such an outcome.
        return MetricSums.empty(self[REWARD].since) if metric.kind == "measure" else self.sums_of(ZERO)

    @classmethod
    def total(cls, parts: Sequence["Metrics"], contenders: Keys, rivals: Keys) -> "Metrics":
        total, done = cls(), dict[tuple[int, ...], MetricSums]()
        for key in dict.fromkeys(key for part in parts for key in part):
            sums = list(filter(None, (part.sums_of(key) for part in parts)))
            # The same objects add up to the same sums. So do zeros where the others had no reward.
            alike = tuple(
                id(part.get(key) or (part[REWARD] if part._is_unrewarded(key) else key)) for part in parts
            )
            if alike not in done:
                done[alike] = MetricSums.total(sums, contenders, rivals)
            total[key] = done[alike]
        return total

    def _is_unrewarded(self, key: str) -> bool:
        """Whether this automatic rate, of which the period had no outcome, has just the reward's sums."""
        metric = None if ZERO in self or key == ZERO else Metric.from_key(key)
        return bool(metric and metric.kind == "rate" and not self[REWARD].totals.rows[NONZERO].any())

    def rekeyed(self, new_keys: Callable[[Keys], Keys]) -> "Metrics":
        rekeyed = {id(sums): sums.rekeyed(new_keys) for sums in self.values()}
        return Metrics((key, rekeyed[id(sums)]) for key, sums in self.items())

    def to_bytes(self) -> bytes:
        distinct = {id(sums): sums for sums in self.values()}.values()
        return msgpack.encode(
            [
                (
                    [key for key in self if self[key] is sums],
                    sums.since,
                    sums.totals.to_bytes(),
                    pairs_to_bytes(sums.pairs),
                    sums.customers.to_bytes(),
                    sums.sides and sums.sides.to_bytes(),
                )
                for sums in distinct
            ]
        )

    @classmethod
    def from_bytes(cls, data: bytes | memoryview | None, only: str | None = None) -> "Metrics":
        """With `only`, it unpacks no more than `sums_of` needs for that key."""
        metrics = cls()
        for keys, since, totals, pairs, customers, sides in msgpack.decode(data) if data else ():
            if only and {only, REWARD, ZERO}.isdisjoint(keys):
                continue
            sums = MetricSums(
                since,
                ByArm.from_bytes(totals),
                pairs_from_bytes(pairs, _PAIR_SUMS),
                ByArm.from_bytes(customers),
                sides and Sides.from_bytes(sides),
            )
            metrics.update(dict.fromkeys(keys, sums))
        return metrics
