from datetime import timedelta

import pytest
from django.utils import timezone

from models_app.health.heartbeats import worker_state
from models_app.health.report import model_health
from models_app.models import Heartbeat, Job
from models_app.tasks import SWEEPS, note_sweep
from models_app.worker.clock_steps import follow_the_clock
from tests.simulated import bandit


@pytest.fixture(autouse=True)
def worker(db):
    note_sweep("refresh")


def last_ran(ago, **which):
    Heartbeat.objects.filter(**which).update(at=timezone.now() - ago)


def test_a_stopped_worker_is_the_first_finding():
    model = bandit(arms={"a": {"pulls": 3000}})
    assert [finding.code for finding in model_health(model).findings] == ["no_rewards"]
    last_ran(timedelta(minutes=1))
    assert [finding.code for finding in model_health(model).findings] == ["worker_stopped", "no_rewards"]


def test_a_worker_that_has_never_run_is_given_a_moment_to_start():
    Heartbeat.objects.all().delete()
    model = bandit()
    assert model_health(model).findings == []
    model.created_at -= timedelta(minutes=1)
    assert "has never run" in model_health(model).findings[0].message


def test_every_sweep_is_watched_from_the_first_sign_of_life():
    watched = set(Heartbeat.objects.values_list("sweep", flat=True))
    assert watched == {sweep.name for sweep in SWEEPS}


@pytest.mark.parametrize("sweep", [sweep.name for sweep in SWEEPS])
def test_live_sweeps_do_not_hide_a_dead_one(sweep):
    last_ran(timedelta(days=1), sweep=sweep)
    state = worker_state()
    assert (state.alive, state.running, list(state.stalled)) == (True, False, [sweep])
    assert f"The sweep {sweep} has not succeeded since" in state.finding.message
    note_sweep(sweep)
    assert worker_state().running


def test_a_rare_sweep_is_not_dead_between_its_runs():
    last_ran(timedelta(minutes=6), sweep="housekeeping")
    assert worker_state().running


def test_the_jobs_sweep_is_alive_for_as_long_as_its_job_is():
    last_ran(timedelta(hours=3), sweep="jobs")
    Job.objects.create(state="running", alive_at=timezone.now())
    assert worker_state().running
    Job.objects.update(alive_at=timezone.now() - timedelta(minutes=2))
    assert not worker_state().runs("jobs")


def test_a_heartbeat_from_the_future_is_no_sign_of_life():
    last_ran(timedelta(hours=-1))
    assert not worker_state().alive
    assert "ahead of this machine's clock" in worker_state().finding.message
    follow_the_clock()
    assert worker_state().running
