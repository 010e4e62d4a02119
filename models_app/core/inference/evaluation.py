"""What another policy would have earned, estimated from logged decisions and their propensities.

Each logged reward is weighted by the other policy's chance of serving that offer over the logged chance.
IPS divides the weighted sum by the number of decisions. Self-normalised IPS (SNIPS) divides it by the
sum of the weights, which trades a small bias for much less variance.
"""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from models_app.core.inference.intervals import Z95

MIN_EFFECTIVE_SIZE = 100
MIN_EFFECTIVE_EVENTS = 10


class Logged(NamedTuple):
    offer: str
    propensity: float
    reward: float
    eligible: Set[str]
    rank: int | None = None  # in its list


@dataclass(frozen=True)
class Target:
    """The policy to evaluate: always `offer`, or with None an even split over the eligible offers."""

    offer: str | None = None

    @classmethod
    def parse(cls, spec: str) -> "Target":
        kind, _, offer = spec.partition(":")
        if spec != "uniform" and not (kind == "offer" and offer):
            raise ValueError(f"The policy must be uniform or offer:ID, not {spec!r}.")
        return cls(offer or None)

    def probability(self, decision: Logged) -> float | None:
        """The chance of serving the logged offer, or None where this policy had nothing to serve."""
        if self.offer is None:
            return 1 / len(decision.eligible)
        return float(decision.offer == self.offer) if self.offer in decision.eligible else None


@dataclass(frozen=True)
class Estimate:
    """An off-policy estimate. `snips` and its 95% `interval` are None if no logged choice fits the policy."""

    rows: int
    observed: float
    ips: float
    snips: float | None
    interval: tuple[float, float] | None
    effective_sample_size: float
    warnings: tuple[str, ...]

    @property
    def reliable(self) -> bool:
        return not self.warnings


def evaluate(log: Iterable[Logged], target: Target) -> Estimate | None:
    """Estimates `target`'s mean reward in one pass over the log. None if it applies to no decision.

    >>> both = {"a", "b"}
    >>> evaluate([Logged("a", 0.8, 0, both), Logged("b", 0.2, 1, both)], Target()).snips
    0.8
    """
    rows, bounded = 0, True
    r = w = ww = wr = wwr = wwrr = 0.0  # sums, each named by its factors: weight and reward
    for decision in log:
        chance = target.probability(decision)
        if chance is None:
            continue
        weight, reward = chance / decision.propensity, decision.reward
        rows += 1
        bounded = bounded and 0 <= reward <= 1
        r += reward
        w += weight
        ww += weight * weight
        wr += weight * reward
        wwr += weight * weight * reward
        wwrr += (weight * reward) ** 2
    if not rows:
        return None
    if not w:
        return Estimate(rows, r / rows, 0.0, None, None, 0.0, ("The log never served this offer.",))
    snips, size = wr / w, w * w / ww
    variance = max(wwrr - 2 * snips * wwr + snips * snips * ww, 0.0) / (w * w)
    # How many equal rewards would carry as much information as the weighted ones. For rates, the rarer of
    # successes and failures sets the precision.
    events = size * min(snips, 1 - snips) if bounded else (wr * wr / wwrr if wwrr else 0.0)
    if not bounded and variance > snips * snips:  # Gains and losses cancel, so their sum says nothing.
        events = size
    interval = _interval(snips, variance, size, bounded)
    return Estimate(rows, r / rows, wr / rows, snips, interval, size, _warnings(rows, w, ww, events))


def _interval(mean: float, variance: float, size: float, bounded: bool) -> tuple[float, float]:
    """The delta method's interval, widened for rates to Wilson's on the effective sample size.

    The delta method alone is far too narrow when the few heavy decisions happened to earn nothing.
    """
    low, high = mean - Z95 * math.sqrt(variance), mean + Z95 * math.sqrt(variance)
    if not bounded:
        return low, high
    centre = (size * mean + Z95 * Z95 / 2) / (size + Z95 * Z95)
    half = Z95 * math.sqrt(max(size * mean * (1 - mean), 0.0) + Z95 * Z95 / 4) / (size + Z95 * Z95)
    return max(min(low, centre - half), 0.0), min(max(high, centre + half), 1.0)


def _warnings(rows: int, w: float, ww: float, events: float) -> tuple[str, ...]:
    warnings = []
    size, mean = w * w / ww, w / rows
    if size < MIN_EFFECTIVE_SIZE:
        warnings.append(
            f"The {rows:,} decisions are worth only {size:,.0f} under this policy, and "
            f"{MIN_EFFECTIVE_SIZE} are needed. Collect more, or explore more."
        )
    elif events < MIN_EFFECTIVE_EVENTS:
        warnings.append(
            f"After weighting, the estimate rests on only {events:.1f} successes (or failures), and "
            f"{MIN_EFFECTIVE_EVENTS} are needed. Collect more decisions, or explore more."
        )
    # True propensities that cover the policy give weights that average 1.
    error = math.sqrt(max(ww / rows - mean * mean, 0.0) / rows)
    if abs(mean - 1) > max(4 * error, 0.02):
        warnings.append(
            f"The weights average {mean:.2f} and should average 1. Either the log had almost no chance of "
            "serving some offers, or its propensities or eligible offers are wrong."
        )
    return tuple(warnings)
