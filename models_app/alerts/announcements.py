"""Queues an alert when a finding is raised, changes severity or clears, and for each winner and finish."""

from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import transaction

from models_app.catalog.due import note_change
from models_app.catalog.locks import lock_models
from models_app.core import clock
from models_app.core.inference.findings import Finding
from models_app.health.assessments import Assessment
from models_app.health.heartbeats import worker_state
from models_app.models import Alert, AlgorithmModel, AnnouncedFindings, Diagnosis

#: These findings name whichever arms have the fewest pulls, which keeps changing. So each is announced once
#: for the model, and not for each offer.
_ONE_A_MODEL = ("exploration_collapsed", "starved_arm")
#: These findings' severity rests on a share, which can hover at its threshold. So they are announced as
#: milder no sooner than this after their last alert.
_WAVERING, _SETTLING = ("outcomes_rejected", "outcomes_unmatched"), 600 * clock.SECOND
_WORKER = "worker"
#: The field of a stored finding that says when it was announced. It is not posted.
_AT = "announcedAt"

#: Open findings as the webhook gets them, each under a key that identifies it from one refresh to the next.
Open = dict[str, dict[str, Any]]


def announce_findings(assessment: Assessment) -> None:
    """Queues alerts for what has changed. Call it under the model's lease, which keeps them in order."""
    if not settings.ALERT_WEBHOOK_URL:
        return
    model = assessment.arms.model
    announce_winner(assessment)
    found: Open = {}
    for finding in assessment.findings:
        found.setdefault(_key(model, finding), _describe(model, finding))
    known = _announced(str(model.pk), model)
    # A failed assessment cannot tell that a finding has cleared, nor can one moment of a flickering one.
    flickering = assessment.flickering
    kept = {
        key: each
        for key, each in known.findings.items()
        if not assessment.is_whole or each["code"] in flickering
    }
    _announce(known, kept | found)


def announce_backlog() -> None:
    """When a webhook is first set, has every model refreshed, so that idle ones announce their findings."""
    if not AnnouncedFindings.objects.filter(scope=_WORKER).exists():
        with transaction.atomic():
            AnnouncedFindings.objects.bulk_create([AnnouncedFindings(scope=_WORKER)], ignore_conflicts=True)
            note_change(*Diagnosis.objects.values_list("model_id", flat=True))


def announce_worker() -> None:
    known, finding = _announced(_WORKER), worker_state().finding
    _announce(known, {"worker": _describe(None, finding)} if finding else {})


def announce_deletions() -> None:
    """Clears the open findings of models that have been deleted."""
    for deleted in AnnouncedFindings.objects.filter(model=None).exclude(scope=_WORKER):
        _announce(deleted, {})
        deleted.delete()


def announce_winner(assessment: Assessment) -> None:
    """Announces a winner once, even if the verdict then wavers. After a reset, it is announced again."""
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
    """Call it in the transaction that finishes the model, so that the alert is queued exactly once."""
    if settings.ALERT_WEBHOOK_URL:
        news = _news("finished", model, model.shipped_offer, "The test has finished", message)
        _queue([news | content | {"shippedBySegment": model.ships_by_segment, "result": model.result}])


def _key(model: AlgorithmModel, finding: Finding) -> str:
    offer = "" if finding.code in _ONE_A_MODEL else finding.offer_id or ""
    return f"{model.pk}/{finding.code}/{offer}"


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
    """An alert about a winner or a finish. It has a finding's fields, so receivers need only one format."""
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

    If two processes race, the version in `known` lets only the first queue anything.
    """
    before = known.findings
    news = {key: found for key, found in now.items() if key not in before or _is_news(before[key], found)}
    stored = {
        key: before[key] if key not in news and _AT in before[key] else found | {_AT: clock.now()}
        for key, found in now.items()
    }
    if stored == before:
        return
    events = [
        _payload("cleared", found | {"message": f"This has cleared. It was raised with: {found['message']}"})
        for key, found in before.items()
        if key not in now
    ]
    events += [_payload("raised", found) for found in news.values()]
    with transaction.atomic():
        if known.model_id and not lock_models(ids=[known.model_id]):
            return
        first = AnnouncedFindings(scope=known.scope, model_id=known.model_id)
        AnnouncedFindings.objects.bulk_create([first] if not known.version else [], ignore_conflicts=True)
        unchanged = AnnouncedFindings.objects.filter(scope=known.scope, version=known.version)
        if unchanged.update(version=known.version + 1, findings=stored):
            _queue(events)


def _is_news(announced: dict[str, Any], found: dict[str, Any]) -> bool:
    """Whether an open finding's severity has changed.

    An earlier version's record has no time, and may be long out of date. Only a rise from it is news.
    """
    if found["severity"] == announced["severity"]:
        return False
    if found["severity"] == "critical":
        return True
    return _AT in announced and (found["code"] not in _WAVERING or clock.now() - announced[_AT] >= _SETTLING)


def _queue(events: list[dict[str, Any]]) -> None:
    at = clock.utcnow()
    Alert.objects.bulk_create(Alert(payload=event, created_at=at, next_attempt_at=at) for event in events)


def _payload(event: str, found: dict[str, Any]) -> dict[str, Any]:
    return {"id": str(uuid4()), "event": event, **{name: found[name] for name in found if name != _AT}}
