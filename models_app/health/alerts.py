"""Tells the webhook of findings, winners and finishes. Messages wait in the database until it takes them."""

import logging
import threading
import time
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import connection, transaction

from models_app.catalog.locks import lock_models
from models_app.catalog.turns import NEXT_RUN, Turn
from models_app.catalog.visits import visit_models, within_a_period
from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.health import webhook
from models_app.health.assessments import Assessment, assess
from models_app.health.worker import WORKER_SILENCE, worker_state
from models_app.models import Alert, AlgorithmModel, AnnouncedFindings

logger = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=1)
_CLAIM = timedelta(seconds=4 * webhook.TIMEOUT_SECONDS)
LONGEST_PAUSE = timedelta(minutes=10)
#: These name the least known arms, which take turns while the trouble stays the same.
_ONE_A_MODEL = ("exploration_collapsed", "starved_arm")
_WORKER = "worker"

Open = dict[str, dict[str, Any]]


def announce_findings(*, seconds: float = 10) -> None:
    if settings.ALERT_WEBHOOK_URL:
        for deleted in AnnouncedFindings.objects.filter(model=None).exclude(scope=_WORKER):
            _announce(deleted, {})
            deleted.delete()
        visit_models("announce", _visit, seconds=within_a_period(seconds))


def announce_winner(assessment: Assessment) -> None:
    """Once, even if the verdict then wavers. After a reset, a winner is news again."""
    model, verdict = assessment.arms.model, assessment.verdict
    mark = f"{assessment.arms.last_reset}/{verdict.offer_id}"
    is_news = verdict.state == "winner" and model.announced_winner != mark and model.status != "archived"
    if settings.ALERT_WEBHOOK_URL and is_news:
        with transaction.atomic():
            lock_models(ids=[model.pk])
            unaware = AlgorithmModel.objects.filter(pk=model.pk).exclude(announced_winner=mark)
            if unaware.update(announced_winner=mark):
                _queue([_news("winner", model, verdict.offer_id, "There is a winner", verdict.note)])


def announce_finish(model: AlgorithmModel, message: str, content: dict[str, Any]) -> None:
    """Call it in the transaction that finishes the model, so that it is told exactly once."""
    if settings.ALERT_WEBHOOK_URL:
        news = _news("finished", model, model.shipped_offer, "The test has finished", message)
        _queue([news | content | {"shippedBySegment": model.ships_by_segment, "result": model.result}])


def send_alerts() -> None:
    """For the worker, which may not have noted its first sweep yet and must not call itself stopped."""
    if settings.ALERT_WEBHOOK_URL and worker_state().alive:
        watch_worker()


def watch_worker() -> None:
    _announce(_announced(_WORKER), _worker_findings())
    _deliver()


def start_watchdog() -> None:
    """A stopped worker cannot say so. Each web process watches it from a thread."""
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


def _visit(model: AlgorithmModel, _deadline: float) -> Turn:
    known = _announced(str(model.pk), model)
    (assessment,) = assess([model])
    announce_winner(assessment)
    found: Open = {}
    for finding in assessment.findings:
        offer = "" if finding.code in _ONE_A_MODEL else finding.offer_id or ""
        found.setdefault(f"{model.pk}/{finding.code}/{offer}", _describe(model, finding))
    return Turn(1, assessment.outdated_at if _announce(known, found) else NEXT_RUN)


def _worker_findings() -> Open:
    finding = worker_state().finding
    return {"worker": _describe(None, finding)} if finding else {}


def _describe(model: AlgorithmModel | None, finding: Finding) -> dict[str, Any]:
    return {
        "modelKey": model and model.key,
        "code": finding.code,
        "severity": finding.severity,
        "offerId": finding.offer_id,
        "title": finding.title,
        "message": finding.message,
        "url": _link(model),
    }


def _news(
    event: str, model: AlgorithmModel, offer_id: str | None, title: str, message: str
) -> dict[str, Any]:
    """With a finding's fields, so that one reader serves every event."""
    about = {"modelKey": model.key, "code": event, "severity": "info", "offerId": offer_id}
    return _payload(event, about | {"title": title, "message": message, "url": _link(model)})


def _link(model: AlgorithmModel | None) -> str | None:
    path = model.get_absolute_url() if model else "/"
    return settings.PUBLIC_URL.rstrip("/") + path if settings.PUBLIC_URL else None


def _announced(scope: str, model: AlgorithmModel | None = None) -> AnnouncedFindings:
    return AnnouncedFindings.objects.filter(scope=scope).first() or AnnouncedFindings(
        scope=scope, model=model
    )


def _announce(known: AnnouncedFindings, now: Open) -> bool:
    """Queues the differences from what was last announced.

    `known` must be read before `now`. Then a sweep that has been overtaken changes nothing, and gets False.
    """
    before = known.findings
    if now.keys() == before.keys():
        return True
    events = [_payload("cleared", found) for key, found in before.items() if key not in now]
    events += [_payload("raised", found) for key, found in now.items() if key not in before]
    with transaction.atomic():
        if known.model_id and not lock_models(ids=[known.model_id]):
            return False
        first = AnnouncedFindings(scope=known.scope, model_id=known.model_id)
        AnnouncedFindings.objects.bulk_create([first] if not known.version else [], ignore_conflicts=True)
        unchanged = AnnouncedFindings.objects.filter(scope=known.scope, version=known.version)
        if not unchanged.update(version=known.version + 1, findings=now):
            return False
        _queue(events)
    return True


def _queue(events: list[dict[str, Any]]) -> None:
    at = clock.utcnow()
    Alert.objects.bulk_create(Alert(payload=event, created_at=at, next_attempt_at=at) for event in events)


def _payload(event: str, found: dict[str, Any]) -> dict[str, Any]:
    return {"id": str(uuid4()), "event": event, **found}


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
