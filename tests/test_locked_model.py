"""A model that stays locked is left out of each sweep, which goes on to the others."""

from datetime import timedelta

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from models_app.catalog.locks import ShortWait
from models_app.models import AlgorithmModel, Diagnosis, Fit, Retraction, Snapshot, Tally
from models_app.worker.housekeeping import tidy

pytestmark = [
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock for all models"),
    pytest.mark.django_db(transaction=True),
]


@pytest.mark.parametrize(
    ("sweep", "made"),
    [
        (fit_models, Fit.objects.all()),
        (diagnose_models, Diagnosis.objects.exclude(diagnosed_at=None)),
        (snapshot_changed_models, Snapshot.objects.all()),
        (finish_retractions, Retraction.objects.filter(state="applied")),
        (tidy, Tally.objects.filter(recorded=2)),
    ],
)
def test_a_sweep_passes_a_locked_model_and_comes_back_to_it(api, monkeypatch, caplog, sweep, made):
    monkeypatch.setattr("models_app.catalog.turns._short_wait", lambda sweep: ShortWait(0.05))
    long_ago = (timezone.now() - timedelta(days=9)).replace(hour=12)
    for key in ("locked", "other"):
        api.create(key=key)
        Retraction.objects.create(model=AlgorithmModel.objects.get(key=key))
        Retraction.objects.update(touched_at=long_ago)
        for start in (long_ago, long_ago + timedelta(minutes=1)):
            Tally.objects.create(model=AlgorithmModel.objects.get(key=key), start=start, recorded=1)

    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SELECT 1 FROM models_app_algorithmmodel WHERE key = 'locked' FOR UPDATE")
        sweep()
    assert ([row.model.key for row in made.all()], caplog.text) == (["other"], "")

    sweep()
    assert made.filter(model__key="locked").exists()
