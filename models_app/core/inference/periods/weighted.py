"""Head-to-head sums for decisions in which each visitor had their own chances of each arm.

An arm that goes to the keener visitors earns more without being better. Counting each decision 1/propensity
times (Horvitz and Thompson's estimate) gives every arm the same visitors again.
"""

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.inference.periods.decisions import PeriodDecisions

# Learning moves the chances a little at a time. Personalising makes them jump from visitor to visitor.
_JUMP, _SHARE_OF_JUMPS, _FEWEST_JUMPS = 1.1, 0.02, 8


def differ_by_visitor(d: PeriodDecisions) -> bool:
    """Whether the propensities show that the model was personalised then, whatever it is now.

    Of two decisions in a row with the same chances, one arm has the same propensity in both, and two
    arms' propensities add up to at most 1.
    """
    scored = np.flatnonzero(d.propensity > 0)
    scored = scored[d.offered[scored].argsort(kind="stable")]
    first, second = d.propensity[scored[:-1]], d.propensity[scored[1:]]
    same_arm = np.diff(d.arm[scored]) == 0
    jumps = np.where(same_arm, np.maximum(first / second, second / first), first + second) > _JUMP
    jumps &= np.diff(d.offered[scored]) == 0
    return bool(jumps.sum() > max(_SHARE_OF_JUMPS * len(scored), _FEWEST_JUMPS))


def weighted_sums(d: PeriodDecisions, contenders: Indices) -> Floats:
    """The sums of `pairs.head_to_head`, for these arms against all, from the decisions that were scored."""
    usable = d.teaching & (d.propensity > 0)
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
    # Scale the period to about the weight that it would have without propensities. The scale must not depend
    # on which arm a decision drew, or it would favour that arm, so that decision counts for both.
    ours, theirs = np.maximum(pulls, 1), their_pulls + 1
    scale = ours * theirs / (ours + theirs) / np.maximum(met, 1)
    # If the weights fall short of `met`, some kinds of visitor never got the arm, which adds to the variance.
    pooled = noise * np.maximum(squared_weights, (met - visitors) ** 2)
    return np.array(
        [sign * scale * surprise, scale**2 * pooled, scale**2 * squared_surprise, scale * met / 2]
    )
