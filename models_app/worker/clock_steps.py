"""Recovers from a system clock that was set back.

Kaireon assumes that every machine's clock is within `LEEWAY` of the others', and does not run backwards. If
one is set back further, the leases and retry times that were stored lie in the future, and work would wait
for them. This sweep moves those times back too. Only `health/heartbeats.py` also allows for such a step,
because it must notice a dead worker, which runs no sweep.

A decision made before the step waits that much longer for its silence.
After a step back of more than a model's retention, its new decisions count, but are missing from the charts
and the verdict until the clock reaches the periods that are not sealed.
"""

from datetime import timedelta

from django.db.models import Q

from models_app.alerts.delivery import LONGEST_PAUSE
from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.db.batches import in_batches
from models_app.learning.lease import TERM
from models_app.models import Alert, Diagnosis, Fit, Heartbeat, Job
from models_app.models.history import RepairRun
from models_app.repairs.runner import ABANDONED_AFTER

LEEWAY = timedelta(seconds=10)


def follow_the_clock() -> None:
    """Moves each stored time to the latest that it could be now. A live worker keeps its leases."""
    now, micros = clock.utcnow(), clock.now()
    is_ahead = Q(diagnosed_at__gt=now + LEEWAY) | Q(rests_until__gt=clock.to_micros(now + LEEWAY))
    for batch in in_batches(list(Diagnosis.objects.filter(is_ahead).values_list("model_id", flat=True))):
        Fit.objects.filter(model__in=batch, segmented_at__gt=micros).update(segmented_at=micros)
        note_change(*batch)  # their timers are ahead too, and a refresh sets new ones
        Diagnosis.objects.filter(model__in=batch).update(diagnosed_at=now, rests_until=0)
    for rows, field, longest in (
        (Heartbeat.objects.all(), "at", timedelta()),
        (Job.objects.filter(state=Job.State.RUNNING), "alive_at", timedelta()),
        (Diagnosis.objects.filter(lease__isnull=False), "leased_until", timedelta(microseconds=TERM)),
        (RepairRun.objects.all(), "started_at", timedelta()),
        (RepairRun.objects.all(), "resume_at", timedelta(microseconds=ABANDONED_AFTER)),
        (Alert.objects.all(), "next_attempt_at", LONGEST_PAUSE),
    ):
        future = rows.filter(**{f"{field}__gt": now + longest + LEEWAY})
        if future.exists():  # so that an ordinary run writes nothing
            future.update(**{field: now + longest})
