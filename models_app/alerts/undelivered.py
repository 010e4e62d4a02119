"""The alerts that the webhook has not accepted, and what an operator can do about them."""

from django.db import transaction
from django.db.models import QuerySet

from models_app.catalog.audit import audit
from models_app.core import clock
from models_app.core.wording import counted
from models_app.models import Alert


def undelivered() -> QuerySet[Alert]:
    """Those that have failed, and any that wait behind them. Empty while every post succeeds."""
    first_failed = Alert.objects.exclude(problem="").order_by("id").values("id")[:1]
    return Alert.objects.filter(id__gte=first_failed).order_by("-id")


def send_again(*, alerts: QuerySet[Alert], actor: str) -> int:
    """Makes these due at once, including any that were given up on. Returns how many there were."""
    with transaction.atomic():
        if count := alerts.update(next_attempt_at=clock.utcnow()):
            audit(None, actor, "resend-alerts", f"Queued {counted(count, 'undelivered alert')} again.")
    return count


def discard(*, alerts: QuerySet[Alert], actor: str) -> int:
    with transaction.atomic():
        if count := alerts.delete()[0]:
            audit(None, actor, "discard-alerts", f"Discarded {counted(count, 'undelivered alert')}.")
    return count
