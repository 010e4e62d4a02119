"""Each test leaves something behind an hour ahead of the clock, as a step back does."""

from datetime import timedelta

import pytest
from django.utils import timezone

from models_app import jobs
from models_app.alerts.delivery import LONGEST_PAUSE
from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.learning.lease import Lease, LeaseLost
from models_app.models import Alert, Due, Fit, Job
from models_app.worker.clock_steps import follow_the_clock
from models_app.worker.refresh import DAILY
from models_app.worker.schedule import refresh_due_models
from tests.support import pass_time

pytestmark = pytest.mark.django_db
HOUR = 3600


def test_a_dead_workers_lease_lasts_one_term_and_a_live_one_keeps_it(api):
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


def test_a_model_is_refreshed_and_gets_its_snapshots_as_before(api, settings):
    settings.SNAPSHOT_SECONDS = 60
    api.create()
    with clock.shifted(HOUR):
        refresh_due_models()
    api.respond(api.score())
    assert refresh_due_models() == 0
    follow_the_clock()
    assert refresh_due_models() == 1
    assert api.get("timeseries")["data"]
    pass_time(61)
    assert refresh_due_models() == 1
    assert sorted(snapshot["totalPulls"] for snapshot in api.get("snapshots")["data"]) == [0, 1]


def test_a_rest_ends_although_the_last_diagnosis_is_not_ahead(api, settings):
    settings.SNAPSHOT_SECONDS = 2 * HOUR
    api.create()
    refresh_due_models()
    with clock.shifted(HOUR):
        api.patch(name="New")
        assert refresh_due_models() == 1
    api.score()
    follow_the_clock()
    assert refresh_due_models() == 1


def test_a_timer_that_was_set_ahead_is_set_again(api):
    api.create()
    with clock.shifted(HOUR):
        refresh_due_models()
    follow_the_clock()
    assert refresh_due_models() == 1
    assert Due.objects.get().at <= clock.now() + DAILY


def test_the_search_for_segments_does_not_rest_until_the_old_time(api):
    api.create()
    with clock.shifted(HOUR):
        refresh_due_models()
    follow_the_clock()
    assert Fit.objects.get().segmented_at <= clock.now()
