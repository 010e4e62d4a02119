"""The worker's part, run on request."""

from models_app.models import Diagnosis, Level
from models_app.worker.refresh import refresh
from models_app.worker.schedule import refresh_due_models


def refresh_health(model):
    """Brings one model fully up to date, findings included."""
    refresh(model, diagnose_now=True)


def rebuild_everything(model):
    """Sums every period afresh from the ledger."""
    model.periods.filter(level=Level.DECISIONS).update(stale_since=1)
    refresh_health(model)


def run_worker(seconds=60):
    """One run of the refresh sweep, as if no model were resting. Returns how many it refreshed."""
    Diagnosis.objects.update(rests_until=0)
    return refresh_due_models(seconds=seconds)
