"""After the system's clock is set back, stored times lie in the future, and work would wait for them."""

from datetime import timedelta

from django.db.models import QuerySet

from models_app.catalog.visits import CLOCK_LEEWAY
from models_app.core import clock
from models_app.health.alerts import LONGEST_PAUSE
from models_app.health.lease import TERM
from models_app.models import Alert, Diagnosis, Job, Snapshot

_LEEWAY = timedelta(microseconds=CLOCK_LEEWAY)


def follow_the_clock() -> None:
    """Moves each such time to the latest that it could be now. A live worker's claims stay its own."""
    now = clock.utcnow()
    for rows, field, ahead in (
        (Job.objects.filter(state=Job.State.RUNNING), "alive_at", timedelta()),
        (Diagnosis.objects.filter(lease__isnull=False), "leased_until", timedelta(microseconds=TERM)),
        (Diagnosis.objects.all(), "diagnosed_at", timedelta()),
        (Alert.objects.all(), "next_attempt_at", LONGEST_PAUSE),
    ):
        _update(rows.filter(**{f"{field}__gt": now + ahead + _LEEWAY}), **{field: now + ahead})
    # A period has one snapshot, and these periods are about to come round again.
    later = clock.to_micros(now + _LEEWAY) // 1000
    _update(Snapshot.objects.filter(slot__gt=later), slot=None)


def _update(rows: QuerySet, **values: object) -> None:
    if rows.exists():  # so that an ordinary run writes nothing
        rows.update(**values)
