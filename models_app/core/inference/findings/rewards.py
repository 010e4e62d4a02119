"""Amounts that a model ignores, and amounts that are too large to believe."""

from collections.abc import Iterator

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.inference.findings.base import MOST_ARMS, Finding, History, Repair
from models_app.core.inference.periods.summary import PeriodSum, PeriodSummary
from models_app.core.inference.standing import Standing
from models_app.core.wording import amount, named

_FEWEST_ORDERS = 5
_CLEARLY_RICHER = 3.0  # standard deviations
#: An outlier is at least this part of its arm's total, and this many times the model's other rewards.
_LARGE_PART, _TIMES_USUAL = 0.25, 30


def amounts_ignored(history: History) -> Iterator[Finding]:
    """The arm that succeeds most often clearly earns less than another."""
    standing = history.standing
    # Personalised arms have different visitors, who may well spend differently.
    if history.samples.orders is None or standing.personalized:
        return
    successes, orders, amounts, squares = history.samples.orders
    # Amounts that are too small to square have no variance to judge them by.
    known = standing.active & (orders >= _FEWEST_ORDERS) & (squares > 0) & (standing.means > 0)
    arms = np.flatnonzero(known)
    if len(arms) < 2:
        return
    rate = standing.means[arms]
    earned = rate * amounts[arms] / successes[arms]
    # The variance of each logarithm, from both the number of orders and their sizes.
    variance = squares[arms] / amounts[arms] ** 2
    leader = int(rate.argmax())
    lead = np.log(earned / earned[leader]) / np.sqrt(variance + variance[leader])
    richest = int(lead.argmax())
    if lead[richest] >= _CLEARLY_RICHER * history.strictness("amounts_ignored"):
        names = named(standing.offers[arms[leader]]), named(standing.offers[arms[richest]])
        yield Finding(
            "amounts_ignored",
            "warning",
            "Amounts are ignored",
            f"This model counts successes, and {names[0]} has the highest rate. By their conversionValue, "
            f"though, {names[1]} earns {amount(earned[richest])} a decision and {names[0]} only "
            f"{amount(earned[leader])}. If the amounts are what matters, use a model whose rewardType is "
            "continuous.",
            repair=Repair("new_model", "Make a revenue model", {"goal": "revenue"}),
        )


def outlier_suspects(standing: Standing, total: PeriodSummary) -> Indices:
    """The arms that could hold an outlier: no reward is larger than the root of their summed squares."""
    if not standing.continuous:
        return np.zeros(0, dtype=np.intp)
    counts = total.select(standing.keys)
    bound = np.sqrt(counts[PeriodSum.SQUARES])
    rest = max(abs(counts[PeriodSum.REWARD].sum()) - bound.max(initial=0), 0)
    arms = np.flatnonzero(standing.active & _is_outlier(standing, counts, bound, rest))
    return arms[np.argsort(-bound[arms])][:MOST_ARMS]


def outlier_reward(history: History) -> Iterator[Finding]:
    standing = history.standing
    counts = history.total.select(standing.keys)
    for arm, recommendation_id, reward in history.samples.largest:
        rest = abs(counts[PeriodSum.REWARD].sum() - reward)
        if _is_outlier(standing, counts, np.full(len(standing.keys), abs(reward)), rest)[arm]:
            offer, total = standing.offers[arm], standing.stats.total_reward[arm]
            yield Finding(
                "outlier_reward",
                "warning",
                "One reward outweighs the rest",
                f"The decision {recommendation_id} earned {amount(reward)}, while the other "
                f"{standing.stats.pulls[arm] - 1:,.0f} pulls of {named(offer)} earned "
                f"{amount(total - reward)} together. If it is a mistake, a test or a one-off, retract it.",
                offer,
                Repair("retract", "Retract this decision", {"recommendationIds": [recommendation_id]}),
            )


def _is_outlier(standing: Standing, counts: Floats, size: Floats, rest: float) -> Mask:
    """For each arm, whether a reward of this size is an outlier. `rest` is the ledger's total without it."""
    others = (counts[PeriodSum.PULLS] - counts[PeriodSum.FAILURES]).sum() - 1
    if others >= _FEWEST_ORDERS:
        least = _TIMES_USUAL * rest / others
    else:
        # There are too few rewards to say what is usual, so an outlier must exceed the whole opening balance.
        least = abs(standing.opening[1].sum()) or np.inf
    return (size > least) & (size >= _LARGE_PART * np.abs(standing.stats.total_reward))
