"""`World`: one run's simulated visitors, rates and reward delays, independent of the policy under test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices, Mask


class Visitors(NamedTuple):
    """One period's visitors. Arrays have a row for each group of identical visitors, and a column per arm."""

    counts: Indices
    rates: Floats  # the chance of a success
    eligible: Mask
    attributes: Indices  # a column for each attribute, whose values are numbered


class Rewards(NamedTuple):
    """A period's successes, as parallel arrays. `group` is a row of `Visitors`, and `delay` is in periods."""

    group: Indices
    slot: Indices
    arm: Indices
    amount: Floats
    delay: Indices


class Orders(NamedTuple):
    """Log-normal amounts. With `giant_at`, the worst arm also gets one order of `giant` in that period."""

    means: Floats
    spread: float
    giant_at: int | None = None
    giant: float = 30_000


@dataclass(frozen=True)
class World:
    """`visitors(period)` always gives the same visitors, whatever was served before.

    `arrived[n]` is the share of successes that are reported within n periods after their own.
    `visibility` has the chance that each slot of a list is seen.
    `features` has a row for each arm and a column for each feature, whose values are numbered.
    """

    periods: int
    visitors: Callable[[int], Visitors]
    arrived: Floats | None = None
    orders: Orders | None = None
    visibility: Sequence[float] = (1.0,)
    features: Indices | None = None
    judged_from: int = 0  # the first period that counts towards the gain share
    #: The most periods between fits. The service fits every few seconds; fewer fits save a simulation time.
    fit_every: int = 2

    @property
    def needs_regression(self) -> bool:
        """Whether it has attributes or features, which make a fit several times as slow."""
        return bool(self.visitors(0).attributes.size) or self.features is not None

    def pay(self, period: int, visitors: Visitors, served: Indices, rng: np.random.Generator) -> Rewards:
        """Draws the successes of a period's decisions. `served` counts those by slot, group and arm."""
        successes = rng.binomial(served, np.multiply.outer(self.visibility, visitors.rates))
        cells = np.repeat(np.arange(successes.size), successes.ravel())
        slot, group, arm = np.unravel_index(cells, successes.shape)
        amount, delay = np.ones(len(arm)), np.zeros(len(arm), dtype=np.intp)
        if self.arrived is not None:
            delay = self.arrived.searchsorted(rng.random(len(arm)))
        if orders := self.orders:
            amount = orders.means[arm] * rng.lognormal(-(orders.spread**2) / 2, orders.spread, len(arm))
            if period == orders.giant_at:
                worst = self.means(visitors)[0].argmin()
                extra = (0, 0, worst, orders.giant, 0)
                return Rewards(*map(np.append, (group, slot, arm, amount, delay), extra))
        return Rewards(group, slot, arm, amount, delay)

    def means(self, visitors: Visitors) -> Floats:
        return visitors.rates if self.orders is None else visitors.rates * self.orders.means

    def earnings(self, visitors: Visitors, served: Indices) -> tuple[float, float, float]:
        """The expected total reward of what was served, of an even split, and of the best choices."""
        means, seen = self.means(visitors), np.asarray(self.visibility)
        even = (means * visitors.eligible).sum(axis=1) / visitors.eligible.sum(axis=1) * seen.sum()
        best = -np.sort(-means * visitors.eligible, axis=1)[:, : len(seen)] @ seen
        return float(seen @ (served * means).sum(axis=(1, 2))), visitors.counts @ even, visitors.counts @ best
