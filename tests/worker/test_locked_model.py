"""The worker passes over a model that stays locked, and goes on to the others."""

from datetime import timedelta

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from models_app.catalog.locks import ShortWait
from models_app.models import AlgorithmModel, Diagnosis, Fit, Snapshot, Tally
from models_app.models.history import RepairRun
from models_app.repairs.resuming import resume_repairs
from tests.refreshing import run_worker
from tests.support import wait_out_silence

pytestmark = [
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock for all models"),
    pytest.mark.django_db(transaction=True),
]


def while_locked(work):
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SELECT 1 FROM models_app_algorithmmodel WHERE key = 'locked' FOR UPDATE")
        work()


def keys(rows):
    return sorted(rows.values_list("model__key", flat=True))


def test_a_refresh_passes_a_locked_model_and_comes_back_to_it(api, monkeypatch, caplog):
    monkeypatch.setattr("models_app.worker.schedule._SHORT_WAIT", ShortWait(0.05))
    long_ago = (timezone.now() - timedelta(days=9)).replace(hour=12)
    for key in ("locked", "other"):
        api.create(key=key)
        for start in (long_ago, long_ago + timedelta(minutes=1)):
            Tally.objects.create(model=AlgorithmModel.objects.get(key=key), start=start, recorded=1)
    diagnosed, folded = Diagnosis.objects.exclude(diagnosed_at=None), Tally.objects.filter(recorded=2)
    made = [Fit.objects, diagnosed, Snapshot.objects, folded]

    while_locked(run_worker)
    assert (list(map(keys, made)), caplog.text) == ([["other"]] * 4, "")

    run_worker()
    assert list(map(keys, made)) == [["locked", "other"]] * 4


def test_a_long_repair_of_a_locked_model_holds_up_no_other(api, monkeypatch, caplog):
    monkeypatch.setattr("models_app.repairs.resuming._SHORT_WAIT", ShortWait(0.05))
    for key in ("locked", "other"):
        api.create(key=key, rewardWaitSeconds=None)
        api.score(key)
        api.patch(model=key, config={"rewardWaitSeconds": 10})
    wait_out_silence()

    while_locked(resume_repairs)
    assert (keys(RepairRun.objects), caplog.text) == (["locked"], "")

    resume_repairs()
    assert keys(RepairRun.objects) == []
