"""One visitor who accounts for much of an offer's counts."""

from collections.abc import Iterator

import numpy as np

from models_app.core.arms import Floats
from models_app.core.inference.findings.base import Finding, HeavyVisitor, History, Repair
from models_app.core.wording import counted, named

_LARGE_SHARE = 1 / 3
_FEWEST_DECISIONS, _FEWEST_REWARDS = 50, 10


def heavy_visitor(history: History) -> Iterator[Finding]:
    """Names the heaviest visitor only. The next shows once that one is retracted."""
    standing, visitors = history.standing, history.samples.heavy_visitors
    if not visitors:
        return
    shares = np.array([_shares(history, visitor) for visitor in visitors])
    if shares.max() < _LARGE_SHARE * history.strictness("heavy_visitor"):
        return
    at, of_reward, arm = map(int, np.unravel_index(shares.argmax(), shares.shape))
    visitor = visitors[at]
    if visitor.address is None:
        who, values = "customer", {"customerIds": [visitor.customer_id]}
        innocent = "If many people share that id, send each one's own, or none."
    else:
        who, values = "browser address", {"browserAddresses": [visitor.address]}
        innocent = "If it is your own proxy's address, name that in KAIREON_TRUSTED_PROXIES."
    effect = (
        "The estimates and finishing set them aside, but this policy chooses by the counts, which hold them."
        if standing.textbook
        else "They are in the counts, but the policy, the estimates and finishing set them aside."
    )
    yield Finding(
        "heavy_visitor",
        "critical" if standing.textbook else "warning",
        "One visitor outweighs the others",
        f"One {who} made {counted(visitor.decisions.sum(), 'decision')}, with {shares.max():.0%} of the "
        f"{'reward' if of_reward else 'decisions'} of {named(standing.offers[arm])}. {effect} "
        f"If it is a bot or a test, retract them. {innocent}",
        repair=Repair("retract", f"Retract this {who}", values),
    )


def _shares(history: History, visitor: HeavyVisitor) -> Floats:
    """The visitor's share of each active arm's decisions, and of its reward. 0 where they have few."""
    standing = history.standing
    totals = standing.learned.served if standing.learned else standing.stats
    own = np.abs([visitor.decisions, visitor.reward])
    whole = np.maximum(np.abs([totals.pulls, totals.total_reward]), own)
    enough = np.array([visitor.decisions >= _FEWEST_DECISIONS, visitor.rewarded >= _FEWEST_REWARDS])
    return np.divide(own, whole, out=np.zeros(own.shape), where=enough & standing.active & (own > 0))
