"""How far a test is along its planned length. A decision counts once its outcome has had time to come."""

from django.db.models import Count, Max, Min

from models_app.core import clock
from models_app.core.inference.findings.base import LEAST_GAP
from models_app.learning.period_queries import first_id_at
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel

#: A mailing's rewards are over once it has had a few, and then none for twenty times their mean gap.
_FEWEST_REWARDS, _QUIET_GAPS, _LEAST_QUIET = 5, 20, 10 * clock.SECOND


def decisions_answered(arms: ModelArms, length: int | None) -> tuple[int, int | None]:
    """The decisions that count towards `length`, and when time alone may add to them.

    These are the pulls, except where outcomes come long after the wait: a mailing, or a model that has had no
    reward at all. Such decisions are awaited for at most the attribution window.
    """
    model, now = arms.model, clock.now()
    pulls = arms.learned.decisions_made - sum(row.waiting for row in arms.rows)
    if length is None or pulls < length:
        return pulls, None
    window = model.settings.rules().attribution
    if pulls >= LEAST_GAP and not model.tallies.filter(rewarded__gt=0).exists():
        first = model.decisions.order_by("id").values_list("id", flat=True).first()
        if first and not model.pruned_before and (until := clock.instant_of(first.hex) + window) > now:
            return 0, until
    times = []
    for mailing in model.assigned_lists.filter(at__gt=now - window).order_by("-at"):
        start = clock.to_micros(mailing.at)
        if (until := min(_quiet_at(model, start) or start + window, start + window)) <= now:
            break
        pulls -= mailing.rows
        times.append(until)
    return max(pulls, 0), min(times, default=None)


def _quiet_at(model: AlgorithmModel, start: int) -> int | None:
    """When the rewards of the decisions since `start` are over, if no more come. None if too few have."""
    rewards = model.outcomes.filter(
        received_at__gte=start, decision_id__gte=first_id_at(start), decision__reward__gt=0, worth__gt=0
    )
    count, first, last = rewards.aggregate(Count("id"), Min("received_at"), Max("received_at")).values()
    if count < _FEWEST_REWARDS:
        return None
    first, last = clock.to_micros(first), clock.to_micros(last)
    return last + max(_QUIET_GAPS * (last - first) // (count - 1), _LEAST_QUIET)
