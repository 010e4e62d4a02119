"""How many decisions each policy needs to name a winner, when one offer is better than the equal others.

The policies play seeded runs on counts, in batches that grow with the run, so a billion decisions cost little
more than a thousand. The verdict's own sums and boundary say when each run ends. `benchmarks/experiments.py`
checks the short cuts against a simulation without them.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from models_app.core import wording
from models_app.core.arms import ArmStats, Floats, Mask
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.scale import Scale
from models_app.core.evidence.tracking import OWN, SETTLING, ticks_of
from models_app.core.inference.difference import boundary
from models_app.core.inference.periods.decisions import period_size
from models_app.core.inference.periods.pairs import (
    LEAD,
    OWN_VARIANCE,
    POOLED_VARIANCE,
    WEIGHT,
    contender_count,
    head_to_head,
)
from models_app.core.inference.verdict import mixture_weight
from models_app.core.policies import POLICIES, make_policy, unknown
from models_app.core.policies.auto import pooled_prior
from models_app.core.policies.thompson import Thompson
from models_app.core.posteriors import Beta
from models_app.errors import Invalid

MOST_OFFERS = 1000
#: A winner that takes more decisions or days than these is practically never named.
MOST_DECISIONS, MOST_DAYS = 10**9, 730
#: The shares of tests for which a length is given: the median, and four in five.
_SHARES = (0.5, 0.8)
_CELLS, _FEWEST_RUNS, _MOST_RUNS = 2000, 6, 500  # a cell is one offer in one run
_THOMPSON_PAIRS = 5  # of opposite draws
#: A batch is this share of the run so far: while the best offer is lost in the noise, and afterwards.
_EARLY_GROWTH, _GROWTH = 0.25, 0.05
_DECISIONS_A_LOOK = 250
#: Looks that are apart miss crossings, as if the boundary were this many of a step's deviations higher
#: (Siegmund's correction).
_OVERSHOOT = 0.5826


@dataclass(frozen=True)
class Length:
    """The decisions, and the whole days if the traffic is known. Both are None beyond `MOST_DECISIONS`."""

    decisions: int | None
    days: int | None

    @property
    def practical(self) -> bool:
        return self.decisions is not None and (self.days or 0) <= MOST_DAYS

    @property
    def time(self) -> str:
        if self.days is None:
            return ""
        return wording.counted(*((self.days, "day") if self.practical else (self.days / 365.25, "year")))

    @property
    def count(self) -> str:
        return (
            wording.roughly(self.decisions) if self.decisions else f"over {wording.roughly(MOST_DECISIONS)}"
        )

    def __str__(self) -> str:
        return f"{self.count} decisions" + (f" ({self.time})" if self.time else "")


@dataclass(frozen=True)
class Estimate:
    """By when half of one policy's tests, and four in five, have a winner."""

    policy: str
    median: Length
    four_in_five: Length

    def sentence(self, name: str) -> str:
        if not self.median.practical:
            return f"{name} practically never names a winner: a typical test needs {self.median}."
        return f"{name} names a winner within about {self.median} in half of such tests, and " + (
            f"within {self.four_in_five} in four of five."
            if self.four_in_five.practical
            else "practically never in one of five."
        )


@dataclass(frozen=True)
class Plan:
    """`estimates` are quickest first."""

    rate: float
    lift: float
    offers: int
    per_day: float | None
    estimates: list[Estimate]

    @property
    def premise(self) -> str:
        best, others = (f"{100 * rate:.6g}%" for rate in (self.rate * (1 + self.lift), self.rate))
        rivals = "the other" if self.offers == 2 else f"the other {self.offers - 1:,}"
        traffic = f", with {wording.amount(self.per_day)} decisions a day" if self.per_day else ""
        return f"One offer succeeds at {best} and {rivals} at {others}{traffic}."

    def as_json(self) -> dict[str, Any]:
        policies = [
            {
                "policy": each.policy,
                "median": vars(each.median),
                "fourInFive": vars(each.four_in_five),
                "practicallyNever": not each.median.practical,
            }
            for each in self.estimates
        ]
        asked = {"rate": self.rate, "lift": self.lift, "offers": self.offers, "perDay": self.per_day}
        return asked | {"policies": policies}


def plan(
    rate: float | str,
    lift: float | str,
    offers: int | str,
    per_day: float | str | None = None,
    policies: Sequence[str] = tuple(POLICIES),
) -> Plan:
    """Plans a test in which one offer has the rate `rate` × (1 + `lift`), and the others `rate`.

    Numbers may be given as they were typed. Each policy has its default settings.

    >>> plan("5%", "20%", 2, "1,000", ["fixed_split"]).premise
    'One offer succeeds at 6% and the other at 5%, with 1,000 decisions a day.'
    """
    rate, lift = _number("rate", rate, "0.05 or 5%"), _number("lift", lift, "0.2 or 20%")
    count = _number("offers", offers, "3", share=False)
    daily = None if per_day in (None, "") else _number("per_day", str(per_day), "2000", share=False)
    if not 0 < rate < 1:
        raise Invalid("must be above 0 and below 1. Write five percent as 0.05 or 5%.", field="rate")
    if lift <= 0:
        raise Invalid("must be above 0. It is how much better the best offer is, such as 20%.", field="lift")
    if (best := rate * (1 + lift)) > 1 + 1e-12:
        text = f"would give the best offer a rate of {100 * best:,.6g}%. Write twenty percent as 0.2 or 20%."
        raise Invalid(text, field="lift")
    if not (count.is_integer() and 2 <= count <= MOST_OFFERS):
        raise Invalid(f"must be a whole number from 2 to {MOST_OFFERS:,}.", field="offers")
    if daily is not None and daily < 1:
        raise Invalid("must be at least 1.", field="per_day")
    estimates = []
    for policy in policies:
        if policy not in POLICIES:
            raise Invalid(unknown("policy", policy, list(POLICIES)))
        needed = _decisions_needed(policy, rate, min(best, 1), int(count))
        estimates.append(Estimate(policy, *(_length(each, daily) for each in needed)))
    estimates.sort(key=lambda each: each.median.decisions or math.inf)
    return Plan(rate, lift, int(count), daily, estimates)


def _number(field: str, given: float | str, example: str, *, share: bool = True) -> float:
    """Reads a share, which may end in %, or else a count, which may have commas between its thousands."""
    text = str(given).strip()
    is_percentage = share and text.endswith("%")
    if not share and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(",", "")
    try:
        number = float(f"{text[:-1].rstrip()}e-2" if is_percentage else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise Invalid(f"must be a number, such as {example}.", field=field)
    return number


def _length(decisions: float, per_day: float | None) -> Length:
    if decisions > MOST_DECISIONS:
        return Length(None, None)
    rounded = math.ceil(float(f"{decisions:.2g}"))
    return Length(rounded, math.ceil(rounded / per_day) if per_day else None)


@lru_cache(maxsize=1024)
def _decisions_needed(name: str, rate: float, best: float, offers: int) -> tuple[float, ...]:
    """The decisions by which each of `_SHARES` of the runs has named the best offer, or infinity."""
    policy, rng = make_policy(name), np.random.default_rng(0)
    runs = int(np.clip(_CELLS // offers, _FEWEST_RUNS, _MOST_RUNS))
    rates = np.append(best, np.full(offers - 1, rate))
    totals, sums = np.zeros((2, runs, offers)), np.zeros((4, runs, offers - 1))
    made, ended = 0, list[float]()
    recent, size = np.zeros_like(totals), 0  # the counts and decisions of the period that is still open
    while made < MOST_DECISIONS and len(ended) <= _SHARES[-1] * runs:
        growth = _EARLY_GROWTH if made * (best - rate) ** 2 < offers * rate * (1 - rate) else _GROWTH
        batch = math.ceil(max(growth * made, offers, min(0.5 / best, MOST_DECISIONS)))
        stats = ArmStats(*totals)
        if policy.reads_belief:
            totals = totals * _remembered(totals[0], best, made, batch)
            stats = _belief(ArmStats(*totals), made / offers * best / max(1 - best, 1e-9))
        shares = (
            _thompson(policy, stats, rng) if isinstance(policy, Thompson) else policy.probabilities(stats)
        )
        served = rng.multinomial(batch, np.minimum(shares, 1))
        counts = np.array([served, rng.binomial(served, rates)], dtype=float)
        totals, recent, size = totals + counts, recent + counts, size + batch
        gained = _compared(recent, size, rng) * _contends(totals)[:, None]
        so_far = sums + gained
        if size >= period_size(offers):
            sums, recent, size = so_far, 0 * recent, 0
        unseen = _OVERSHOOT * (1 - math.sqrt(min(_DECISIONS_A_LOOK / batch, 1))) * np.sqrt(_variance(gained))
        needed = boundary(_variance(so_far), so_far[WEIGHT], False, mixture_weight(policy, continuous=False))
        named = (so_far[LEAD] + unseen > needed).all(axis=-1)
        ended += np.linspace(made, made + batch, named.sum() + 2)[1:-1].tolist()
        totals, sums, recent, made = totals[:, ~named], sums[:, ~named], recent[:, ~named], made + batch
    lengths = np.append(ended, np.full(runs - len(ended), np.inf))
    return tuple(np.quantile(lengths, _SHARES, method="higher").tolist())


def _remembered(pulls: Floats, rate: float, made: int, batch: int) -> Floats:
    """The part of each offer's counts that is left after a batch. It stands in for fits, which are too slow.

    A fit allows for drift, so it grows unsure of an offer that is seldom served, and has it served again.
    """
    noise, decisions = rate * (1 - rate), np.array([made, batch])
    age, ticks = ticks_of(decisions, decisions * noise, pulls.shape[-1])
    return np.asarray(1 / (1 + pulls * noise * min(OWN) ** 2 * ticks / (1 + age / SETTLING)))


def _belief(stats: ArmStats, signal: float) -> Belief:
    """As in a fit, offers are drawn towards a usual rate, in which the most served one has no great say."""
    say = 1 / np.sqrt(stats.pulls + 1)
    say *= stats.pulls.sum(axis=-1, keepdims=True) / ((say * stats.pulls).sum(axis=-1, keepdims=True) + 1e-9)
    rates = Beta.around(stats, *pooled_prior(ArmStats(say * stats.pulls, say * stats.total_reward)))
    return Belief(rates.alpha, rates.beta, np.array([signal]), Scale.binary(stats))


def _thompson(policy: Thompson, stats: ArmStats, rng: Generator) -> Floats:
    """Thompson's shares, nearly. Its own integrals are too slow here, and its draws too coarse.

    An offer's share is its mean chance of beating a few draws of the others. The most served gets the rest.
    """
    rates = Beta.of(stats)
    pulls = rates.alpha + rates.beta - 0.5
    # A Beta is close to a normal on this scale.
    centre, spread = np.arcsin(np.sqrt((rates.alpha - 0.25) / pulls)), 0.5 / np.sqrt(pulls)
    errors = spread * rng.standard_normal((_THOMPSON_PAIRS, *centre.shape))
    draws = centre + np.concatenate([errors, -errors])
    top = draws.max(axis=-1, keepdims=True)
    to_beat = np.where(draws < top, top, np.where(draws < top, draws, -np.inf).max(axis=-1, keepdims=True))
    most_served = np.arange(centre.shape[-1]) == spread.argmin(axis=-1)[:, None]
    shares = ndtr((centre - to_beat) / spread).mean(axis=0) * ~most_served
    shares += most_served * np.maximum(1 - shares.sum(axis=-1, keepdims=True), 0)
    shares /= shares.sum(axis=-1, keepdims=True)
    return np.asarray((1 - policy.min_epsilon) * shares + policy.min_epsilon / centre.shape[-1])


def _contends(totals: Floats) -> Mask:
    """Whether the first offer is compared at all. Among many, only the most promising few are."""
    pulls, successes = totals
    floor = (successes - 2 * np.sqrt(successes)) / (pulls + 1)
    return np.asarray((floor > floor[:, :1]).sum(axis=-1) < contender_count(pulls.shape[-1]))


def _variance(sums: Floats) -> Floats:
    return np.maximum(sums[POOLED_VARIANCE], sums[OWN_VARIANCE])


def _compared(counts: Floats, batch: int, rng: Generator) -> Floats:
    """What a batch adds to the sums of the first offer against each other one.

    The service compares offers within periods. Two that are seldom served often miss each other there, and so
    only a part of their decisions counts.
    """
    sides = counts[[0, 1, 1]]
    sums = head_to_head(sides[..., :1], sides[..., 1:])
    if (periods := batch / period_size(counts.shape[-1])) <= 1:
        return sums
    # Of n decisions that two offers have in a stratum, about n - 1 count. `sums` has paid for one stratum.
    both = counts[0, :, :1] + counts[0, :, 1:] + 1e-6
    part = np.minimum((both + periods * np.expm1(-both / periods)) / (both + np.expm1(-both) + 1e-12), 1)
    noise = np.sqrt(part * (1 - part) * _variance(sums)) * rng.standard_normal(part.shape)
    sums *= part
    sums[LEAD] += noise
    return sums
