"""How far a test is along its planned length. A decision counts once its outcome has had time to come."""

from models_app.core import clock
from models_app.core.inference.findings.base import LEAST_GAP
from models_app.finishing.mailings import Mailing, awaited_until, scored_mailing
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel

#: A mailing is looked for among this many decisions before the one that reached the length, and after it.
_BEFORE, _AFTER = 1000, 100


def decisions_answered(arms: ModelArms, length: int | None) -> tuple[int, int | None]:
    """The decisions that count towards `length`, and when time alone may add to them.

    These are the pulls, except where outcomes come long after the wait: a mailing, or a model that has had no
    reward at all. Such decisions are awaited for at most the attribution window.
    """
    model, now, made = arms.model, clock.now(), arms.learned.decisions_made
    pulls = max(made - sum(row.waiting for row in arms.rows), 0)
    if length is None or pulls < length:
        return pulls, None
    if pulls >= LEAST_GAP and (until := _held_until(model, beyond=made - length)) > now:
        return 0, until
    times, window = [], model.settings.rules().attribution
    for assigned in model.assigned_lists.filter(at__gt=now - window).order_by("-at"):
        sent = clock.to_micros(assigned.at)
        if (until := awaited_until(model, Mailing(sent, start=sent))) <= now:
            break
        pulls -= assigned.rows
        times.append(until)
    return max(pulls, 0), min(times, default=None)


def _held_until(model: AlgorithmModel, beyond: int) -> int:
    """Until when to await the decision that reached the length, or 0. `beyond` decisions followed it."""
    skipped = max(beyond - _AFTER, 0)
    ids = model.decisions.order_by("-id").values_list("id", flat=True)[skipped : beyond + _BEFORE]
    times = [clock.instant_of(id_.hex) for id_ in ids]
    if len(times) <= beyond - skipped:  # it has been pruned
        return 0
    if not model.tallies.filter(rewarded__gt=0).exists():
        return times[beyond - skipped] + model.settings.rules().attribution
    mailing = scored_mailing(model, times)
    return awaited_until(model, mailing) if mailing else 0
