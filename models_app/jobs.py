"""Long jobs. A page queues a row, and a worker finds it there, so no job depends on the broker."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import Q
from django.utils import timezone

from models_app.db import OUTAGES
from models_app.db.batches import delete_in_batches
from models_app.errors import KaireonError
from models_app.models import Job, JobChunk

#: Takes the job, returns its result as JSON, and may set `job.progress` (0 to 1) as often as it likes.
#: It runs again if its worker was killed, so it must be safe to repeat.
Handler = Callable[[Job], Any]

CHUNK_BYTES = 256 * 1024
KEPT = timedelta(days=1)
_PRESUMED_DEAD = timedelta(seconds=60)
_ATTEMPTS = 3
logger = logging.getLogger(__name__)


def create_job(*, actor: str, arguments: dict[str, Any] | None = None) -> Job:
    """Creates a job as a draft, which can be given files before it is queued."""
    with transaction.atomic():
        return Job.objects.create(actor=actor, arguments=arguments or {})


def queue_job(job: Job, handler: str) -> None:
    """Queues a draft. Doing so twice, as a double click does, queues it once."""
    with transaction.atomic():
        Job.objects.filter(pk=job.pk, state=Job.State.DRAFT).update(state=Job.State.QUEUED, handler=handler)
    job.refresh_from_db()


def write_file(job: Job, name: str, pieces: Iterable[bytes]) -> None:
    """Stores a file with a job, replacing any of that name."""
    delete_in_batches(job.chunks.filter(name=name))
    buffer = bytearray()
    for piece in pieces:
        buffer += piece
        while len(buffer) >= CHUNK_BYTES:
            _write_chunk(job, name, buffer)
    _write_chunk(job, name, buffer)


@transaction.atomic
def _write_chunk(job: Job, name: str, buffer: bytearray) -> None:
    JobChunk.objects.create(job=job, name=name, data=bytes(buffer[:CHUNK_BYTES]))
    del buffer[:CHUNK_BYTES]


def read_file(job: Job, name: str) -> Iterator[bytes]:
    for chunk_id in list(job.chunks.filter(name=name).order_by("id").values_list("id", flat=True)):
        yield bytes(JobChunk.objects.values_list("data", flat=True).get(pk=chunk_id))


def run_next_job(handlers: Mapping[str, Handler]) -> bool:
    """Runs the oldest waiting job, if there is one."""
    job = _claim()
    if job is None:
        return False
    try:
        if job.attempts > _ATTEMPTS:
            raise KaireonError("job_failed", "The worker stopped each time it tried this job.")
        with _reporting_progress(job):
            result = handlers[job.handler](job)
        _end(job, state=Job.State.DONE, progress=1, result=result)
    except KaireonError as error:
        _end(job, state=Job.State.FAILED, error=error.message)
    except OUTAGES:
        raise  # the database is down or busy: the job stays claimed, and is retried once it is stale
    except Exception:
        logger.exception("Job %s failed.", job.pk)
        text = "The job failed unexpectedly. The worker's log has the cause."
        _end(job, state=Job.State.FAILED, error=text)
    return True


@transaction.atomic
def _end(job: Job, **outcome: Any) -> None:
    Job.objects.filter(pk=job.pk, attempts=job.attempts).update(alive_at=timezone.now(), **outcome)


def _claim() -> Job | None:
    abandoned = Q(state=Job.State.RUNNING, alive_at__lt=timezone.now() - _PRESUMED_DEAD)
    for job in Job.objects.filter(Q(state=Job.State.QUEUED) | abandoned).order_by("created_at")[:5]:
        with transaction.atomic():
            unclaimed = Job.objects.filter(pk=job.pk, state=job.state, attempts=job.attempts)
            if unclaimed.update(state=Job.State.RUNNING, attempts=job.attempts + 1, alive_at=timezone.now()):
                job.refresh_from_db()
                return job
    return None


@contextmanager
def _reporting_progress(job: Job) -> Iterator[None]:
    """Saves the job's progress each second, from a connection outside the handler's transactions."""
    finished = threading.Event()

    def report() -> None:
        while not finished.wait(1):
            with suppress(DatabaseError, InterfaceError), transaction.atomic():
                Job.objects.filter(pk=job.pk).update(progress=job.progress, alive_at=timezone.now())
            connection.close_if_unusable_or_obsolete()
        connection.close()

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def forget_old_jobs() -> None:
    """Deletes day-old jobs with their files, which can hold customer ids."""
    limit = timezone.now() - KEPT
    for job in Job.objects.filter(created_at__lt=limit).exclude(alive_at__gte=limit):
        delete_in_batches(job.chunks.all())
        job.delete()
