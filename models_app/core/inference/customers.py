"""Takes the customer as the unit, where customers come back.

A customer's decisions resemble each other, so a sum over them varies more than their number suggests. The
factor is Kish's design effect. It is read off hash buckets, which never divide a customer's decisions.
"""

from typing import NamedTuple

import numpy as np

from models_app.core.arms import Floats
from models_app.core.inference.periods.decisions import Keys, locate
from models_app.core.inference.periods.metrics import MetricSums
from models_app.core.inference.periods.sides import BUCKETS

#: Buckets measure a design effect roughly. One below this may be chance, and is taken as 1.
_CLEAR_EFFECT = 1 + 2.5 * np.sqrt(2 / BUCKETS)
#: Customers in fewer buckets than this are too few to measure an effect by.
_FEWEST_BUCKETS = 10


class Clustering(NamedTuple):
    """The factor on a variance, and the degrees of freedom that it was estimated with."""

    effect: Floats
    freedom: Floats


def clustering(sums: MetricSums, ours: Keys, theirs: Keys | None = None) -> Clustering:
    """For the difference of each of `ours` from each of `theirs`. Without those, for each arm's own mean.

    Only contenders have buckets. Against any other arm, one of `ours` is given its own effect.
    """
    keys = sums.customers.keys
    shape = (len(ours),) if theirs is None else (len(ours), len(theirs))
    if not len(keys):
        return Clustering(np.ones(shape), np.full(shape, np.inf))

    def positions(wanted: Keys) -> np.ndarray:
        """In the table of pairs, whose last row and column stand for no arm."""
        indices, found = locate(keys, wanted)
        at = np.full(len(wanted), len(keys))
        at[found] = indices
        return at

    cell = (positions(ours), -1) if theirs is None else (positions(ours)[:, None], positions(theirs))
    return Clustering(*(table[cell] for table in _by_pair(sums, keys)))


def _by_pair(sums: MetricSums, keys: Keys) -> Clustering:
    count, total, squares = sums.customer_buckets(keys)
    decisions, all_total, all_squares, _ = sums.totals.select(keys)
    decisions, named = np.maximum(decisions, 1), count.sum(axis=0)
    mean = total.sum(axis=0) / np.maximum(named, 1)
    spread, all_spread = squares.sum(axis=0) - named * mean**2, all_squares - all_total**2 / decisions
    seen = _effect(total - mean * count, spread, all_spread + 1e-12 * all_squares, decisions)
    # The effect if a customer always did the same. It shows who comes back even before they have done much.
    worst = _effect(count - named / BUCKETS, named, decisions, decisions)
    buckets = np.append(np.count_nonzero(count, axis=0), BUCKETS)
    buckets = np.minimum.outer(buckets, buckets)
    is_measured = (buckets >= _FEWEST_BUCKETS) & (np.maximum(seen, worst) > _CLEAR_EFFECT)
    # A few customers, such as a test script's, are taken as all there are. That holds for an arm's own mean,
    # and for a difference unless the two arms had different ones.
    is_assumed = (buckets < _FEWEST_BUCKETS) & (worst > _CLEAR_EFFECT)
    is_assumed[-1] = is_assumed[:, -1] = False
    effect = np.select([is_measured, is_assumed], [np.maximum(seen, 1), worst], 1.0)
    return Clustering(effect, np.where(is_measured, buckets - 1.0, np.inf))


def _effect(residuals: Floats, named_spread: Floats, spread: Floats, decisions: Floats) -> Floats:
    """By pair of arms, the variance of the difference of their means by bucket, over that by decision."""
    moves = np.pad(residuals / decisions, ((0, 0), (0, 1)))
    named, plain = (np.append(each / decisions**2, 0) for each in (named_spread, spread))
    shared = moves.T @ moves
    own = np.diag(shared) - named
    return 1 + (np.add.outer(own, own) - 2 * shared) / np.maximum(np.add.outer(plain, plain), 1e-300)
