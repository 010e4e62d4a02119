"""Recovers from a system clock that was set back.

Kaireon assumes that every machine's clock is within `LEEWAY` of the others', and does not run backwards. If
one is set back further, the leases and retry times that were stored lie in the future, and work would wait
for them. This sweep is the one place that allows for that, by moving those times back too.
"""

from datetime import timedelta

from models_app.alerts.delivery import LONGEST_PAUSE
from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.db.batches import in_batches
from models_app.learning.lease import TERM
from models_app.models import Alert, Diagnosis, Job
from models_app.models.history import RepairRun
from models_app.repairs.runner import ABANDONED_AFTER

LEEWAY = timedelta(seconds=10)


def follow_the_clock() -> None:
    """Moves each stored time to the latest that it could be now. A live worker keeps its leases."""
    now = clock.utcnow()
    ahead = list(Diagnosis.objects.filter(diagnosed_at__gt=now + LEEWAY).values_list("model_id", flat=True))
    for batch in in_batches(ahead):
        Diagnosis.objects.filter(model__in=batch).update(diagnosed_at=now, rests_until=0)
        note_change(*batch)
    for rows, field, longest in (
        (Job.objects.filter(state=Job.State.RUNNING), "alive_at", timedelta()),
        (Diagnosis.objects.filter(lease__isnull=False), "leased_until", timedelta(microseconds=TERM)),
        (RepairRun.objects.all(), "started_at", timedelta()),
        (RepairRun.objects.all(), "resume_at", timedelta(microseconds=ABANDONED_AFTER)),
        (Alert.objects.all(), "next_attempt_at", LONGEST_PAUSE),
    ):
        future = rows.filter(**{f"{field}__gt": now + longest + LEEWAY})
        if future.exists():  # so that an ordinary run writes nothing
            future.update(**{field: now + longest})
