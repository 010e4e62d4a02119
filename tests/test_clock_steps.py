"""Each test leaves something behind an hour ahead of the clock, as a step back does."""

from datetime import timedelta

import pytest
from django.utils import timezone

from models_app import jobs
from models_app.alerts.delivery import LONGEST_PAUSE
from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.learning.lease import Lease, LeaseLost
from models_app.models import Alert, Job
from models_app.worker.clock_steps import follow_the_clock

pytestmark = pytest.mark.django_db
HOUR = 3600


def test_a_dead_sweeps_lease_lasts_one_term_and_a_live_one_keeps_it(api):
    api.create()
    model = get_model("m")
    with clock.shifted(HOUR):
        Lease.take(model)
    follow_the_clock()
    with pytest.raises(LeaseLost):
        Lease.take(model)
    with clock.shifted(31):
        Lease.take(model)


def test_a_dead_workers_job_is_taken_up_after_the_usual_wait(monkeypatch):
    ahead = timezone.now() + timedelta(seconds=HOUR)
    Job.objects.create(actor="tests", state=Job.State.RUNNING, handler="act", alive_at=ahead, attempts=1)
    follow_the_clock()
    assert not jobs.run_next_job({"act": lambda job: 1})
    monkeypatch.setattr(jobs, "_PRESUMED_DEAD", timedelta())
    assert jobs.run_next_job({"act": lambda job: 1})


def test_an_alert_waits_no_longer_than_the_longest_pause():
    ahead = clock.utcnow() + timedelta(seconds=HOUR)
    Alert.objects.create(payload={}, created_at=ahead, next_attempt_at=ahead)
    follow_the_clock()
    assert Alert.objects.get().next_attempt_at <= clock.utcnow() + LONGEST_PAUSE


def test_a_period_that_comes_round_again_gets_a_snapshot_again(api, settings):
    settings.SNAPSHOT_SECONDS = 86_400
    api.create()
    with clock.shifted(86_400):
        snapshot_changed_models()
    follow_the_clock()
    api.respond(api.score())
    with clock.shifted(86_400):
        snapshot_changed_models()
    assert [snapshot["totalPulls"] for snapshot in api.get("snapshots")["data"]] == [1, 0]
