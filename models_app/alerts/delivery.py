"""Posts the queued alerts to the webhook, and watches for a stopped worker."""

import logging
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db import connection, transaction

from models_app.alerts import webhook
from models_app.alerts.announcements import announce_backlog, announce_deletions, announce_worker
from models_app.core import clock
from models_app.health.heartbeats import WORKER_SILENCE, worker_state
from models_app.models import Alert

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=1)
LONGEST_PAUSE = timedelta(minutes=10)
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
    while time.monotonic() < deadline and (alert := Alert.objects.order_by("id").first()):
        mine, now = Alert.objects.filter(pk=alert.pk), clock.utcnow()
        if alert.next_attempt_at > now:
            return
        with transaction.atomic():
            if not mine.filter(attempts=alert.attempts).update(
                attempts=alert.attempts + 1, next_attempt_at=now + _CLAIM
            ):
                return
        is_done = webhook.post(str(settings.ALERT_WEBHOOK_URL), alert.payload)
        finished = is_done or now - alert.created_at > GIVE_UP_AFTER
        with transaction.atomic():
            if not finished:
                pause = min(timedelta(seconds=2 ** min(alert.attempts, 10)), LONGEST_PAUSE)
                mine.update(next_attempt_at=clock.utcnow() + pause)
                return
            mine.delete()
