"""Decisions that are not pulls yet: the latest counted now, and older ones as the last diagnosis saw them."""

from typing import NamedTuple

import numpy as np
from django.db.models import Count, Q

from models_app.core import clock
from models_app.core.arms import Floats
from models_app.core.inference.periods.decisions import arm_keys
from models_app.health.assessments import Assessment
from models_app.models import AlgorithmModel, SilenceBacklog
from models_app.models.counting import not_excluded

#: The most decisions that one look counts, so that it takes no longer after a larger burst.
MOST_COUNTED = 20_000


class Awaiting(NamedTuple):
    by_arm: Floats
    still_counting: bool  # there may be more, among decisions that the worker has yet to read


def count_awaiting(assessment: Assessment) -> Awaiting:
    model, diagnosis = assessment.arms.model, assessment.diagnosis
    unread = Q(id__gte=diagnosis.awaiting_before) if diagnosis.awaiting_before else Q()
    where, still_counting = _where_to_look(model, unread)
    decisions = model.decisions.filter(where, not_excluded(), settled=False)
    if model.settings.require_impression:
        decisions = decisions.filter(impressed=True)
    counts = decisions.values_list("arm_id", "epoch").annotate(count=Count("settled", filter=unread))
    latest = {int(arm_keys(arm_id, epoch)): count for arm_id, epoch, count in counts}
    keys = assessment.arms.standing.keys.tolist()
    by_arm = [latest.get(key, 0) + diagnosis.awaiting.get(str(key), 0) for key in keys]
    return Awaiting(np.array(by_arm, dtype=float), still_counting)


def _where_to_look(model: AlgorithmModel, unread: Q) -> tuple[Q, bool]:
    """At most MOST_COUNTED decisions that an index finds, and whether others may be awaiting too."""
    ids = model.decisions.filter(unread).order_by("-id").values_list("id", flat=True)
    edge = next(iter(ids[MOST_COUNTED : MOST_COUNTED + 1]), None)
    if edge is None:
        return unread, False
    # Where silence counts, each awaiting decision has a wait. So none is missed if no older wait is left.
    backlog = SilenceBacklog.objects.filter(model=model)
    all_have_waits = model.settings.reward_wait_seconds is not None and not backlog.exists()
    older = model.waits.filter(millisecond__lte=clock.instant_of(edge.hex) // 1000)
    return Q(id__gt=edge), not all_have_waits or older.exists()
