"""Too much exploration, or too little. These checks need only the settings and the arms."""

import math
from collections.abc import Iterator

import numpy as np

from models_app.core.arms import Indices
from models_app.core.inference.findings.base import MOST_ARMS, Finding, Repair
from models_app.core.inference.standing import Standing
from models_app.core.policies.epsilon_greedy import EpsilonGreedy
from models_app.core.wording import amount, counted, named, roughly

_BARELY_KNOWN = 30
_FAIRLY_KNOWN = 100
_ESTABLISHED = 1_000
#: Enough exploration for no arm to count as starved, and too little for `epsilon_high`.
_FAIR_EPSILON = 0.15


def epsilon_high(standing: Standing) -> Iterator[Finding]:
    if standing.epsilon < 0.2 or standing.total_pulls < 10_000 or standing.active.sum() < 2:
        return
    pulled = standing.active & (standing.stats.pulls > 0)
    means = standing.means[pulled] if pulled.any() else np.zeros(1)
    cost = standing.epsilon * (means.max() - means.mean())
    share = f", or {cost / means.max():.1%} of what the best arm would earn" if means.max() > 0 else ""
    unit = "in reward" if standing.continuous else "successes"
    values = {"epsilon": 0.05} if isinstance(standing.policy, EpsilonGreedy) else {}
    if standing.policy.min_epsilon > 0.05 or not values:
        values["minEpsilon"] = 0.05
    yield Finding(
        "epsilon_high",
        "warning",
        "Exploration is costing reward",
        f"After {standing.total_pulls:,} pulls, {standing.epsilon:.0%} of decisions are still random. That "
        f"costs about {amount(1000 * cost)} {unit} per 1,000 decisions{share}. "
        f"Lower {' and '.join(values)} to 0.05.",
        repair=Repair("config", "Explore 5% of the time", values),
    )


def exploration_collapsed(standing: Standing) -> Iterator[Finding]:
    if not isinstance(standing.policy, EpsilonGreedy) or standing.epsilon > 0.01:
        return
    arms = _neglected(standing, _FAIRLY_KNOWN) if standing.epsilon < 0.005 else _starved(standing)
    if not len(arms):
        return
    arm = arms[0]
    pulls, chance = standing.stats.pulls[arm], standing.probabilities[arm]
    outlook = "It will never be served again"
    if chance > 0:
        outlook = (
            f"Reaching {_FAIRLY_KNOWN} will take about {roughly((_FAIRLY_KNOWN - pulls) / chance)} decisions"
        )
    others = f" The same goes for {counted(len(arms) - 1, 'other arm')}." if len(arms) > 1 else ""
    values = {"minEpsilon": 0.05} | ({"epsilon": 0.05} if standing.policy.epsilon < 0.05 else {})
    yield Finding(
        "exploration_collapsed",
        "warning",
        "Exploration has all but stopped",
        f"ε is {standing.epsilon:.2g} while {named(standing.offers[arm])} has only {counted(pulls, 'pull')} "
        f"and could still be the best arm. {outlook}.{others} Raise {' and '.join(values)} to 0.05.",
        standing.offers[arm],
        Repair("config", "Explore 5% of the time", values),
    )


def decay_too_fast(standing: Standing, *, decided: bool) -> Iterator[Finding]:
    policy, arms = standing.policy, int(standing.active.sum())
    if not isinstance(policy, EpsilonGreedy) or decided or arms < 2 or standing.total_pulls < _FAIRLY_KNOWN:
        return
    if standing.epsilon >= policy.epsilon / 4 or standing.epsilon > 0.02:
        return
    # ε has fallen to a tenth after 9 / decayRate pulls. Its integral up to there is what was explored.
    each = policy.epsilon * math.log(10) / policy.decay_rate / arms
    if each >= 20 or standing.stats.pulls[standing.active].min() >= _ESTABLISHED:
        return
    # Suggest a decay that would leave ε at half its start now, and give each arm several hundred pulls.
    slower = float(f"{min(1 / standing.total_pulls, policy.decay_rate * each / 500):.1g}")
    yield Finding(
        "decay_too_fast",
        "warning",
        "Exploration decayed too early",
        f"decayRate {policy.decay_rate:g} takes nine tenths off ε within "
        f"{counted(9 / policy.decay_rate, 'pull')}, which explores each of the {arms:,} arms about "
        f"{amount(each)} times. The model has had {standing.total_pulls:,} pulls and has no winner. Lower "
        f"decayRate to {slower:g}.",
        repair=Repair("config", "Slow the decay", {"decayRate": slower}),
    )


def starved_arm(standing: Standing) -> Iterator[Finding]:
    """One finding for all starved arms. Its offer is the least known of them."""
    arms = _starved(standing)
    if len(arms) == 1:
        yield _one_starved(standing, arms[0])
    elif len(arms):
        names = ", ".join(named(standing.offers[arm]) for arm in arms[:MOST_ARMS])
        more = f" and {len(arms) - MOST_ARMS:,} more" if len(arms) > MOST_ARMS else ""
        settings = ["minEpsilon", "epsilon"] if isinstance(standing.policy, EpsilonGreedy) else ["minEpsilon"]
        yield Finding(
            "starved_arm",
            "warning",
            f"{len(arms):,} arms are starved",
            f"{names}{more} have at most {counted(standing.stats.pulls[arms].max(), 'pull')} each, too few "
            f"to rule them out, and together get {standing.probabilities[arms].sum():.2%} of decisions. "
            f"Raise {' and '.join(settings)} to {_FAIR_EPSILON} to give them a fair trial, or retire them.",
            standing.offers[arms[0]],
            Repair("config", "Give them a fair trial", dict.fromkeys(settings, _FAIR_EPSILON)),
        )


def _one_starved(standing: Standing, arm: int) -> Finding:
    offer = standing.offers[arm]
    # Suggest a prior a little above the leader's rate, weak enough for 100 pulls to overrule.
    values: dict[str, object] = {"offerId": offer}
    if not standing.continuous:
        best = standing.means[standing.active & (standing.stats.pulls >= _BARELY_KNOWN)].max(initial=0)
        hope = min(max(1.2 * float(best), 0.001), 0.99)
        values["prior"] = {"alpha": round(100 * hope, 2), "beta": round(100 * (1 - hope), 2)}
    return Finding(
        "starved_arm",
        "warning",
        "An arm is starved",
        f"{named(offer)} has {standing.stats.pulls[arm]:,.0f} of {standing.total_pulls:,} pulls, too few to "
        f"rule it out, and gets {standing.probabilities[arm]:.2%} of decisions. Restart it with a hopeful "
        "score to give it a fair trial, or retire it.",
        offer,
        Repair("reset_offer", "Give it a fair trial", values),
    )


def _starved(standing: Standing) -> Indices:
    return _neglected(standing, min(_BARELY_KNOWN, standing.total_pulls / 1000))


def _neglected(standing: Standing, fewer_than: float) -> Indices:
    """Active arms with few pulls that are seldom served and could yet be best, least known first."""
    pulls = standing.stats.pulls
    few = standing.active & (pulls < fewer_than)
    known = standing.active & ~few
    if standing.total_pulls < _ESTABLISHED or not few.any() or not known.any():
        return np.zeros(0, dtype=np.intp)
    if standing.policy.reads_belief:  # it has judged these by what their like earn
        few &= ~standing.described
    few &= ~standing.restricted  # their pulls are few on purpose
    ruled_out = standing.intervals()[1] < standing.means[known].max()
    if (few := few & ~ruled_out).any():
        few &= standing.probabilities < 0.1 / standing.active.sum()
    arms = np.flatnonzero(few)
    return arms[np.argsort(pulls[arms], kind="stable")]
