"""Sweeps that build periods, diagnose models and send alerts."""

from django.conf import settings

from models_app.services.alerts import announce_findings, send_alerts
from models_app.services.insight import diagnose_models
from models_app.tasks.sweep import sweep


@sweep(every=settings.SNAPSHOT_SECONDS)
def diagnose() -> None:
    diagnose_models()
    announce_findings()


@sweep(every=min(settings.SNAPSHOT_SECONDS, 5))
def alerts() -> None:
    send_alerts()
