"""Queues an alert for each finding that is raised or cleared, each winner and each finish."""

from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import transaction

from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.health.assessments import Assessment
from models_app.health.heartbeats import worker_state
from models_app.models import Alert, AlgorithmModel, AnnouncedFindings

#: These name the least known arms, which take turns while the trouble stays the same.
_ONE_A_MODEL = ("exploration_collapsed", "starved_arm")
_WORKER = "worker"

Open = dict[str, dict[str, Any]]


def announce_findings(assessment: Assessment) -> None:
    """Call it under the model's lease, so that an older assessment cannot follow a newer one."""
    if not settings.ALERT_WEBHOOK_URL:
        return
    model = assessment.arms.model
    announce_winner(assessment)
    found: Open = {}
    for finding in assessment.findings:
        offer = "" if finding.code in _ONE_A_MODEL else finding.offer_id or ""
        found.setdefault(f"{model.pk}/{finding.code}/{offer}", _describe(model, finding))
    _announce(_announced(str(model.pk), model), found)


def announce_worker() -> None:
    known, finding = _announced(_WORKER), worker_state().finding
    _announce(known, {"worker": _describe(None, finding)} if finding else {})


def announce_deletions() -> None:
    """Clears the open findings of models that have been deleted."""
    for deleted in AnnouncedFindings.objects.filter(model=None).exclude(scope=_WORKER):
        _announce(deleted, {})
        deleted.delete()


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


def _announce(known: AnnouncedFindings, now: Open) -> None:
    """Queues the differences from what was last announced.

    `known` must be read before `now`. Then, of two processes that race, only the first queues anything.
    """
    before = known.findings
    if now.keys() == before.keys():
        return
    events = [_payload("cleared", found) for key, found in before.items() if key not in now]
    events += [_payload("raised", found) for key, found in now.items() if key not in before]
    with transaction.atomic():
        if known.model_id and not lock_models(ids=[known.model_id]):
            return
        first = AnnouncedFindings(scope=known.scope, model_id=known.model_id)
        AnnouncedFindings.objects.bulk_create([first] if not known.version else [], ignore_conflicts=True)
        unchanged = AnnouncedFindings.objects.filter(scope=known.scope, version=known.version)
        if unchanged.update(version=known.version + 1, findings=now):
            _queue(events)


def _queue(events: list[dict[str, Any]]) -> None:
    at = clock.utcnow()
    Alert.objects.bulk_create(Alert(payload=event, created_at=at, next_attempt_at=at) for event in events)


def _payload(event: str, found: dict[str, Any]) -> dict[str, Any]:
    return {"id": str(uuid4()), "event": event, **found}
