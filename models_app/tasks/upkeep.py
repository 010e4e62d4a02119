"""The sweeps that keep the ledger's totals, its history and the jobs moving."""

from django.conf import settings

from kaireon.celery import JOBS
from models_app.services.housekeeping import tidy
from models_app.services.jobs import run_next_job
from models_app.services.retractions import finish_retractions
from models_app.services.silence import count_silence
from models_app.services.snapshots import snapshot_changed_models
from models_app.tasks.sweep import sweep


@sweep(every=1)
def silence() -> None:
    count_silence()


@sweep(every=settings.SNAPSHOT_SECONDS)
def snapshots() -> None:
    snapshot_changed_models()


@sweep(every=5)
def retractions() -> None:
    finish_retractions()


@sweep(every=300)
def housekeeping() -> None:
    tidy()


@sweep(every=1, queue=JOBS, at_once=2)
def jobs() -> None:
    while run_next_job():
        pass
