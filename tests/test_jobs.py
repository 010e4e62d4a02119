import os
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from models_app import jobs
from models_app.errors import Invalid
from models_app.models import Job, JobChunk
from tests.servers import eventually

pytestmark = pytest.mark.django_db


def act(job):
    match job.arguments["act"]:
        case "refuse":
            raise Invalid("The file has no offer column.")
        case "break":
            raise RuntimeError("a private detail")
        case "lose the database":
            raise OperationalError("database is locked")
        case "return a set":
            return {1}
        case "report":
            job.progress = 0.5
            eventually(lambda: Job.objects.get(pk=job.pk).progress == 0.5)
    return job.arguments


HANDLERS = {"act": act}


def queued(what="succeed"):
    job = jobs.create_job(actor="tests", arguments={"act": what})
    jobs.queue_job(job, "act")
    return job


def run(job):
    assert jobs.run_next_job(HANDLERS)
    job.refresh_from_db()
    return job


def age(job, **span):
    past = timezone.now() - timedelta(**span)
    Job.objects.filter(pk=job.pk).update(created_at=past, alive_at=past)


def test_a_job_runs_once_it_is_queued_and_only_once():
    job = jobs.create_job(actor="tests", arguments={"file": "a.csv", "act": "succeed"})
    assert not jobs.run_next_job(HANDLERS)
    jobs.queue_job(job, "act")
    assert (run(job).state, job.progress, job.result) == ("done", 1, {"file": "a.csv", "act": "succeed"})
    jobs.queue_job(job, "act")
    assert not jobs.run_next_job(HANDLERS)


def test_the_oldest_job_runs_first():
    first, second = queued(), queued()
    assert run(first).state == "done"
    assert Job.objects.get(pk=second.pk).state == "queued"


@pytest.mark.parametrize(
    ("what", "error"), [("refuse", "no offer column"), ("break", "log"), ("return a set", "log")]
)
def test_a_failure_is_reported_and_not_tried_again(what, error):
    job = run(queued(what))
    assert (job.state, error in job.error, "private" in job.error) == ("failed", True, False)
    age(job, minutes=5)
    assert not jobs.run_next_job(HANDLERS)


def test_a_job_that_was_cut_short_is_taken_up_again_three_times():
    job = queued("lose the database")
    for _ in range(3):
        with pytest.raises(OperationalError):
            jobs.run_next_job(HANDLERS)
        assert not jobs.run_next_job(HANDLERS)
        age(job, minutes=2)
    assert (run(job).state, "each time" in job.error) == ("failed", True)


@pytest.mark.django_db(transaction=True)
def test_progress_is_visible_while_the_job_runs():
    assert run(queued("report")).state == "done"


@pytest.mark.parametrize("size", [0, jobs.CHUNK_BYTES, 2 * jobs.CHUNK_BYTES + 1])
def test_a_file_reads_back_as_it_was_last_written(size):
    job, data = jobs.create_job(actor="tests"), os.urandom(size)
    jobs.write_file(job, "input", [b"replaced"])
    jobs.write_file(job, "output", [b"another"])
    jobs.write_file(job, "input", [data[:10], data[10:]])
    assert b"".join(jobs.read_file(job, "input")) == data


def test_jobs_and_their_files_go_after_a_day_unless_they_are_running():
    old, running, recent = (jobs.create_job(actor="tests") for _ in range(3))
    for job, hours in [(old, 25), (running, 25), (recent, 23)]:
        jobs.write_file(job, "input", [b"customer"])
        age(job, hours=hours)
    Job.objects.filter(pk=running.pk).update(state="running", alive_at=timezone.now())
    jobs.forget_old_jobs()
    assert set(Job.objects.all()) == {chunk.job for chunk in JobChunk.objects.all()} == {running, recent}
