"""Why an arm's like-for-like estimate is not its plain mean, in words for Model Health."""

import numpy as np

from models_app.core import clock
from models_app.core.wording import amount
from models_app.health.insights import Insights

#: A mean and an estimate need explaining when they are this far apart, as a share of the larger.
_NOTICEABLE = 0.1
#: Eligible sets, or slots, count as different when their odds of a reward differ by this factor.
_UNLIKE = 1.2
FEW_REWARDS = 30
_OVER_TIME = "Rates have moved over time. Its mean mixes the past in, and the estimate is for now."


def reasons(insights: Insights) -> list[str]:
    """For each arm, the likeliest reason why its estimate and its mean differ. Blank if they agree."""
    if insights.arms.standing.objective:  # the estimate is then not of the reward at all
        return [""] * len(insights.arms.rows)
    standing, shifted = insights.arms.standing, {shift.offer_id: shift for shift in insights.shifts}
    shared, beyond_cap, found = _shared_reason(insights), insights.beyond_cap, []
    aside = insights.arms.learned.set_aside
    priors = standing.stats.prior_alpha + standing.stats.prior_beta + np.zeros(len(standing.keys))
    for arm, row in enumerate(insights.arms.rows):
        mean, estimate = standing.means[arm], insights.estimates[arm]
        gap = mean - estimate
        if not row.pulls and standing.described[arm]:
            reason = "It has no pulls yet, so the estimate goes by its features."
        elif not row.pulls or abs(gap) <= _NOTICEABLE * max(abs(mean), abs(estimate)):
            reason = ""
        elif (
            aside.pulls[arm] > _NOTICEABLE * row.pulls
            or abs(aside.total_reward[arm]) > abs(gap) * row.pulls / 2
        ):
            reason = "Its mean includes the decisions of a heavy visitor. The estimate sets them aside."
        elif gap > 0 and row.waiting > _NOTICEABLE * row.pulls:
            reason = "Its mean leaves out the decisions that are still waiting. The estimate includes them."
        elif insights.cap and beyond_cap[arm] / row.pulls / gap > 0.5:
            reason = (
                f"Its mean has a very large reward in it. The estimate counts at most {amount(insights.cap)}."
            )
        elif gap > 0 and arm in insights.arms.learned.breaks:
            reason = "Its rewards have fallen sharply. The estimate is for now."
        elif (shift := shifted.get(row.offer_id)) and (shift.factor < 1) == (gap > 0):
            reason = f"It has {'fallen' if gap > 0 else 'risen'} against the others. The estimate is for now."
        elif priors[arm] > _NOTICEABLE * row.pulls:
            reason = "The estimate includes its prior."
        elif rewards_seen(row.pulls, row.total_reward, standing.stats.squares[arm]) < FEW_REWARDS:
            others = "offers with its features" if standing.described[arm] else "the other arms"
            reason = f"It has had few rewards, so the estimate also leans on how {others} do."
        else:
            reason = shared or ("" if gap > 0 else _waiting(insights)) or _OVER_TIME
        found.append(reason)
    return found


def rewards_seen(pulls: int, total: float, squares: float) -> float:
    """The effective number of rewards: the successes, or fewer if a few large amounts dominate."""
    return min(total * total / squares, pulls) if squares else 0


def _shared_reason(insights: Insights) -> str:
    if insights.arms.standing.personalized:
        return "Its mean is for the visitors whom it was chosen for. The estimate is for all of them."
    if _are_unlike(insights.stratum_levels):
        return "The arms were eligible for different visitors or times. The estimate evens that out."
    if _are_unlike(insights.slot_visibility):
        return "Some slots earn more than others. The estimate gives every arm the same slots."
    return ""


def _are_unlike(levels: list[float]) -> bool:
    return bool(levels) and max(levels) > _UNLIKE * min(levels)


def _waiting(insights: Insights) -> str:
    age = (clock.utcnow() - insights.arms.model.created_at).total_seconds()
    if (insights.delays.within(0.9) or 0) > _NOTICEABLE * age:
        return "Some of its rewards are probably still on their way. The estimate allows for them."
    return ""
