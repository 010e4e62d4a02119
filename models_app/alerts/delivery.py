"""Posts the queued alerts to the webhook, and watches for a stopped worker."""

import logging
import threading
import time
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q

from models_app.alerts import webhook
from models_app.alerts.announcements import announce_backlog, announce_deletions, announce_worker
from models_app.core import clock
from models_app.health.heartbeats import WORKER_SILENCE, worker_state
from models_app.models import Alert, AlgorithmModel

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=1)
LONGEST_PAUSE = timedelta(minutes=10)
#: How long an undelivered finding is kept. A winner or a finish is kept until it is sent or discarded.
FINDINGS_KEPT = timedelta(days=30)
_OF_FINDINGS = ("raised", "cleared")
#: How long other processes leave an alert alone while one is posting it.
_CLAIM = timedelta(seconds=4 * webhook.TIMEOUT_SECONDS)


def send_alerts() -> None:
    """The alerts sweep. It waits for the worker's first heartbeat, or it would report itself stopped."""
    if settings.ALERT_WEBHOOK_URL and worker_state().alive:
        watch_worker()


def watch_worker() -> None:
    """Queues the alerts that no model's refresh does, and sends the queue."""
    announce_backlog()
    announce_worker()
    announce_deletions()
    _deliver()


def start_watchdog() -> None:
    """A stopped worker cannot report itself, so each web process checks on it from a thread."""
    if settings.ALERT_WEBHOOK_URL:
        threading.Thread(target=_watch_forever, name="watchdog", daemon=True).start()


def _watch_forever() -> None:
    while True:
        time.sleep(WORKER_SILENCE.total_seconds())
        try:
            watch_worker()
        except Exception:
            logger.exception("Could not check on the worker.")
        finally:
            connection.close()


def _deliver() -> None:
    """Sends alerts in order, and stops at one that must wait or that another process is sending."""
    deadline = time.monotonic() + webhook.TIMEOUT_SECONDS
    while time.monotonic() < deadline and (alert := _claim_next()):
        failure = (
            None if _is_withdrawn(alert) else webhook.post(str(settings.ALERT_WEBHOOK_URL), alert.payload)
        )
        with transaction.atomic():
            if failure:
                Alert.objects.filter(pk=alert.pk).update(
                    problem=failure.problem,
                    refused=failure.refused,
                    next_attempt_at=_retry_at(alert, failure),
                )
                old = Alert.objects.filter(created_at__lt=clock.utcnow() - FINDINGS_KEPT)
                old.filter(payload__event__in=_OF_FINDINGS).delete()
            else:
                Alert.objects.filter(pk__in=[alert.pk, *_outdated_by(alert)]).delete()


def _claim_next() -> Alert | None:
    now = clock.utcnow()
    # A refused alert leaves the line until it is due again. Any other keeps its place while it waits.
    in_line = Q(refused=False, next_attempt_at__isnull=False) | Q(next_attempt_at__lte=now)
    alert = Alert.objects.filter(in_line).order_by("id").first()
    if alert is None:
        return None
    unclaimed = Alert.objects.filter(pk=alert.pk, attempts=alert.attempts, next_attempt_at__lte=now)
    with transaction.atomic():
        is_mine = unclaimed.update(attempts=alert.attempts + 1, next_attempt_at=now + _CLAIM, refused=False)
    return alert if is_mine else None


def _is_withdrawn(alert: Alert) -> bool:
    """Whether a finish that failed to be delivered has since been taken back. Its receiver may publish it."""
    about = alert.payload
    if about["event"] != "finished" or not alert.attempts:
        return False
    return AlgorithmModel.objects.filter(key=about["modelKey"], shipped_offer=None).exists()


def _retry_at(alert: Alert, failure: webhook.Failure) -> datetime | None:
    now = clock.utcnow()
    if failure.final or now - alert.created_at > GIVE_UP_AFTER:
        return None
    return now + min(timedelta(seconds=2 ** min(alert.attempts, 10)), LONGEST_PAUSE)


def _outdated_by(delivered: Alert) -> list[int]:
    """Earlier alerts on the same subject. Sent now, they would overwrite newer news with older."""
    earlier = Alert.objects.filter(id__lt=delivered.pk, payload__code=delivered.payload["code"])
    return [alert.pk for alert in earlier if _subject(alert) == _subject(delivered)]


def _subject(alert: Alert) -> tuple[str | None, str | None]:
    """A model can have one finding for each offer, but only one winner and one result."""
    about = alert.payload
    return about["modelKey"], about["offerId"] if about["event"] in _OF_FINDINGS else None
