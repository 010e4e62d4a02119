"""Head-to-head sums for decisions in which each visitor had their own chances of each arm.

An arm that goes to the keener visitors earns more without being better. Counting each decision 1/propensity
times (Horvitz and Thompson's estimate) gives every arm the same visitors again.
"""

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.inference.periods.decisions import PeriodDecisions

# Learning moves an arm's propensity a little at a time. Personalising makes it jump between visitors.
_JUMP, _SHARE_OF_JUMPS, _FEWEST_JUMPS = np.log(1.1), 0.02, 8


def differ_by_visitor(d: PeriodDecisions) -> bool:
    """Whether the propensities show that the model was personalised then, whatever it is now."""
    scored = np.flatnonzero(d.propensity > 0)
    cell = (d.offered * len(d.keys) + d.arm)[scored]
    order = cell.argsort(kind="stable")
    steps = np.diff(np.log(d.propensity[scored[order]]))[np.diff(cell[order]) == 0]
    return bool(np.count_nonzero(np.abs(steps) > _JUMP) > max(_SHARE_OF_JUMPS * len(steps), _FEWEST_JUMPS))


def weighted_sums(d: PeriodDecisions, contenders: Indices) -> Floats:
    """The sums of `pairs.head_to_head`, for these arms against all, from the decisions that were scored."""
    # Decisions that are due count as failures for now, or the latest would all be successes.
    usable = (d.counted | d.due) & (d.propensity > 0)
    sums = np.zeros((4, len(contenders), len(d.keys)))
    if not usable.any():
        return sums
    surprise = d.reward - d.reward[usable][0]  # large amounts would cancel badly
    surprise -= surprise[usable].mean()
    noise = float(np.mean(surprise[usable] ** 2))
    inverse = np.divide(1, d.propensity, out=np.zeros(len(usable)), where=usable)
    terms = usable, inverse, inverse**2, surprise * inverse, (surprise * inverse) ** 2
    for row, arm in enumerate(contenders):
        served: Mask = d.arm == arm
        eligible = d.eligible[d.offered, arm]
        ours = np.array([d.by_eligible_arm(term * served) for term in terms])
        theirs = np.array([d.by_arm(term * eligible) for term in terms])
        met = d.by_eligible_arm(usable & eligible)
        for sign, side, other in ((1, ours, theirs), (-1, theirs, ours)):
            sums[:, row] += _one_side(sign, side, other[0], met, noise)
        sums[:, row, arm] = 0
    return sums


def _one_side(sign: int, side: Floats, their_pulls: Floats, met: Floats, noise: float) -> Floats:
    """One arm's part of the sums. `met` counts the decisions in which both arms were eligible."""
    pulls, visitors, squared_weights, surprise, squared_surprise = side
    # A period counts for about what it would unweighted. A decision's own draw is left out of that, or
    # the weight would favour the arm that was served.
    ours, theirs = np.maximum(pulls, 1), their_pulls + 1
    scale = ours * theirs / (ours + theirs) / np.maximum(met, 1)
    # Visitors who happened never to get the arm are missing from its sums, and that is doubt too.
    pooled = noise * np.maximum(squared_weights, (met - visitors) ** 2)
    return np.array(
        [sign * scale * surprise, scale**2 * pooled, scale**2 * squared_surprise, scale * met / 2]
    )
