"""The worker's part, run on request."""

from models_app.models import Diagnosis
from models_app.worker.refresh import refresh
from models_app.worker.schedule import refresh_due_models


def refresh_health(model):
    """Brings one model fully up to date, findings included."""
    refresh(model, diagnose_now=True)


def run_worker():
    """One run of the refresh sweep, as if every model had finished its rest. Returns how many it refreshed."""
    Diagnosis.objects.update(rests_until=0)
    return refresh_due_models(seconds=60)
