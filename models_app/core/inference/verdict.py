"""Whether one arm has beaten every other, by a rule that may be consulted at any time."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from models_app.core.arms import Floats, Indices
from models_app.core.inference.comparing import Measured, pair_differences
from models_app.core.inference.customers import Clustering, clustering
from models_app.core.inference.difference import ERROR_RATE, MIXTURE_WEIGHT, Difference, boundary
from models_app.core.inference.findings.evidence import clear_shifts
from models_app.core.inference.periods.metrics import Metrics, MetricSums
from models_app.core.inference.periods.pairs import (
    WEIGHT,
    Pairs,
    head_to_head,
)
from models_app.core.inference.standing import Standing
from models_app.core.metrics import REWARD
from models_app.core.policies import Policy
from models_app.core.wording import counted, gap, named, roughly

_FEWEST_TO_FORECAST = 10
_HOPELESS = 1e12
_MORE_EXPLORATION = 0.1


class Nearest(NamedTuple):
    """The arm that is nearest to winning, and its lead over its hardest rival as a share of what it needs."""

    offer_id: str
    rival: str
    progress: float
    forecast: str  # a sentence on how many more decisions that takes, or blank


@dataclass(frozen=True)
class Verdict:
    """Whether a model has a winner. `note` gives the evidence, or says how far off a winner is.

    `depends_on` is the attribute that keeps any single offer from being best.
    """

    state: Literal["undecided", "winner"]
    offer_id: str | None
    note: str
    depends_on: str | None = None
    nearest: Nearest | None = None


def judge(
    standing: Standing, pairs: Pairs, metrics: Metrics | None = None, *, forecast: bool = False
) -> Verdict:
    """Names a winner if one arm has beaten every other active arm, on the objective or else the reward.

    For the reward, an opening balance counts as a period, unless it is known not to be like for like.
    """
    rivals, metrics = np.flatnonzero(standing.active), metrics or Metrics()
    if len(rivals) < 2:
        return _undecided("A winner needs at least two active arms to compare.")
    contenders = standing.contenders[standing.active[standing.contenders]]
    ours, theirs = standing.keys[contenders], standing.keys[rivals]
    opening = _opening_sums(standing, contenders, rivals)
    opening *= not (standing.opening_is_uneven or standing.objective)
    if standing.objective:
        parts = [
            (weight, Measured.of(each, metrics).between(ours, theirs, trusts_zeros=True))
            for each, weight in standing.objective
        ]
        found = Difference.weighted(parts)
    else:
        sums, reward = pairs.select(ours, theirs) + opening, metrics.get(REWARD) or MetricSums.empty()
        effect, freedom = clustering(reward, ours, theirs)
        nameless = opening[WEIGHT] / np.maximum(sums[WEIGHT], 1e-9)  # opening totals name no customers
        found = pair_differences(
            sums,
            Clustering(effect + (1 - effect) * nameless, freedom),
            continuous=standing.continuous,
            mixture_weight=mixture_weight(standing.policy, continuous=standing.continuous),
        )
    progress = found.value / found.reach
    progress[contenders[:, None] == rivals] = np.inf

    ties = standing.estimates if standing.objective else standing.means
    best = int(np.lexsort([ties[contenders], progress.min(axis=1)])[-1])
    closest = int(progress[best].argmin())
    arm, rival = int(contenders[best]), int(rivals[closest])
    lead, _, weight, noise = (float(each[best, closest]) for each in found)
    names = named(standing.offers[arm]), named(standing.offers[rival])
    better = standing.clearly_ahead_of(arm)
    if progress[best, closest] > 1:
        if better is not None:
            return _undecided(
                f"{names[0]} has done best so far, but {named(standing.offers[better])} earns more now."
            )
        if _has_lost_its_lead(standing, arm):
            return _undecided(f"{names[0]} has done best so far, but has since fallen against the others.")
        claim = "has beaten every other active arm."
        if 2 * opening[WEIGHT, best, closest] > weight:
            claim = "is clearly ahead in the opening totals, if the offers were shown side by side then."
        lead_over = f"It earned {gap(lead, standing.seeks_amounts)} more than {names[1]}"
        return Verdict(
            "winner", standing.offers[arm], f"{names[0]} {claim} {lead_over}, the hardest to rule out."
        )
    if weight < _FEWEST_TO_FORECAST:
        return _undecided(_why_unknown(standing, arm, rival))
    if better is not None and standing.stats.total_reward.any():
        ahead = named(standing.offers[better])
        return _undecided(f"{ahead} earns more than {names[0]} now, but a proof weighs their whole past too.")
    note = f"{names[0]} is not yet proven better than {names[1]}, where they were served side by side."
    # The forecast takes every visitor to have the same chances, and every decision to count.
    can_forecast = forecast and not (standing.personalized or standing.objective or standing.restricted.any())
    wait = _forecast(standing, arm, rival, lead, noise, weight) if can_forecast else ""
    nearest = Nearest(
        standing.offers[arm], standing.offers[rival], max(progress[best, closest].item(), 0), wait
    )
    return Verdict("undecided", None, f"{note} {wait}".rstrip(), nearest=nearest)


def mixture_weight(policy: Policy, *, continuous: bool) -> float:
    """A bandit soon stops serving its losers, so its verdict on a rate is made tightest for few successes."""
    return 0 if policy.seeks_reward and not continuous else MIXTURE_WEIGHT


def given_segments(verdict: Verdict, attribute: str, example: str, *, personalized: bool) -> Verdict:
    """Amends a verdict when `attribute` clearly changes which offer is best.

    A model that serves everyone alike may still have a winner. A personalised one would lose by shipping it.
    """
    note = f"The best offer depends on {attribute}: {example}."
    if verdict.state == "winner" and not personalized:
        return replace(verdict, note=f"{verdict.note} That is over all visitors. {note}")
    return Verdict("undecided", None, note, attribute)


def _has_lost_its_lead(standing: Standing, arm: int) -> bool:
    """Whether the arm has fallen and is no longer surely best, though its all-time sums still win."""
    if standing.learned is None or standing.learned.fit is None or standing.objective:
        return False
    if arm in standing.learned.breaks:
        return True
    evidence, indices = standing.learned.fit
    fallen = [
        shift.offer_id for shift in clear_shifts(standing, evidence.shifts, indices) if shift.factor < 1
    ]
    if standing.offers[arm] not in fallen:
        return False
    return bool(standing.learned.overall.probability_best(standing.active)[arm] < 1 - ERROR_RATE)


def _undecided(note: str) -> Verdict:
    return Verdict("undecided", None, note)


def _opening_sums(standing: Standing, contenders: Indices, rivals: Indices) -> Floats:
    pulls, rewards, squares = standing.opening
    if standing.continuous:
        opening = np.where(np.isnan(squares), 0, standing.opening)
    else:
        opening = np.array([pulls, rewards, rewards])
    return head_to_head(opening[:, contenders, None], opening[:, None, rivals])


def _why_unknown(standing: Standing, arm: int, rival: int) -> str:
    pulls, pair = standing.stats.pulls, [arm, rival]
    if standing.objective:
        names = f"{named(standing.offers[arm])} and {named(standing.offers[rival])}"
        return f"It is too early to say: {names} have too few values of the objective's metrics to compare."
    if not pulls[standing.active].any():
        return "No decision has been counted yet."
    if standing.opening_is_uneven and standing.opening[0, pair].any():
        return (
            "The imported totals are not like for like, since the offers were shown at different times or to "
            "different visitors. They need new decisions to be compared."
        )
    thinner = min(pair, key=lambda index: pulls[index])
    if pulls[thinner] < 4 * _FEWEST_TO_FORECAST:
        count = counted(pulls[thinner], "pull")
        name = named(standing.offers[thinner])
        if standing.described[thinner]:
            return f"Features give estimates, but a proof needs pulls of every offer: {name} has {count}."
        return f"It is too early to say: {name} has had {count}."
    names = f"{named(standing.offers[arm])} and {named(standing.offers[rival])}"
    if standing.continuous and np.isnan(standing.opening[2, pair]).any():
        return f"The opening totals do not say how much rewards vary, so {names} need new decisions."
    return f"Too few decisions in which {names} were served side by side have been compared so far."


def _forecast(standing: Standing, arm: int, rival: int, lead: float, noise: float, weight: float) -> str:
    """A sentence on how many more decisions it would take to separate the two arms, if their gap holds."""
    needed = _HOPELESS
    if lead > 0:
        weights = np.geomspace(weight, weight + _HOPELESS, 1000)
        mixture = mixture_weight(standing.policy, continuous=standing.continuous)
        enough = lead * weights > boundary(noise * weights, weights, standing.continuous, mixture)
        needed = float(weights[enough.argmax()] - weight) if enough.any() else _HOPELESS
    if needed >= _HOPELESS:
        return "So far it has no lead in those decisions. If that holds, there will be no winner."
    now = standing.probabilities[[arm, rival]]
    arms = standing.active.sum()
    if now.min() * _HOPELESS < needed:
        remedy = (
            "give it a weight"
            if standing.policy.keeps_customers
            else f"set minEpsilon to {_MORE_EXPLORATION}"
        )
        return f"One of them is no longer served, so they never will be: {remedy}."
    wait = needed * (1 / now).sum()
    size = gap(lead, standing.continuous)
    text = f"If their gap of {size} holds, that takes about {roughly(wait)} more decisions"
    bolder = needed * (1 / np.maximum(now * (1 - _MORE_EXPLORATION), _MORE_EXPLORATION / arms)).sum()
    even = needed * 2 * arms
    if wait < 2 * even or not standing.policy.seeks_reward:
        return f"{text}."
    sooner = f"about {roughly(bolder)} with minEpsilon {_MORE_EXPLORATION}, and " if 2 * bolder < wait else ""
    return f"{text}. More exploration is the remedy: {sooner}about {roughly(even)} with an even split."
