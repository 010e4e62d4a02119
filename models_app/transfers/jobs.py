"""Work on files that a page started. An upload is a draft job, and each run on it is a job of its own.

So a run that is refused can be tried with other columns, without uploading again.
"""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from django.db import transaction

from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress
from models_app.errors import KaireonError, NotFound
from models_app.jobs import create_job, queue_job, read_file, write_file
from models_app.models import Job, JobChunk
from models_app.tables.source import BLOCK, Source
from models_app.tables.table import Options
from models_app.tables.wording import as_data
from models_app.tables.writing import assigned_name
from models_app.transfers.assign import Assignment
from models_app.transfers.evaluation import evaluate_model
from models_app.transfers.exports import download
from models_app.transfers.operations import run

UPLOAD, OUTPUT = "upload", "output"


def store_upload(*, actor: str, options: Options, name: str, size: int, pieces: Iterable[bytes]) -> Job:
    job = create_job(actor=actor, arguments=options | {"name": name, "size": size})
    write_file(job, UPLOAD, pieces)
    return job


def _upload_is_gone() -> NotFound:
    cause = "The upload was deleted, as happens after a day or when a customer is erased."
    return NotFound("unknown_job", f"{cause} Upload it again.")


@contextmanager
def uploaded(upload: Job) -> Iterator[Source]:
    with tempfile.NamedTemporaryFile(prefix="kaireon-") as file:
        with suppress(JobChunk.DoesNotExist):
            file.writelines(read_file(upload, UPLOAD))
        # Files are deleted piece by piece, and what is left of one could pass for a whole table.
        if file.tell() != upload.arguments["size"]:
            raise _upload_is_gone()
        file.flush()
        yield Source(file.name)


def start(*, actor: str, options: Options, upload: Job | None = None, dry_run: bool = False) -> Job:
    arguments = options | {"upload": upload and str(upload.pk), "dryRun": dry_run}
    job = create_job(actor=actor, arguments=arguments)
    queue_job(job, "files")
    return job


def run_file_job(job: Job) -> dict[str, Any]:
    try:
        return _run(job)
    except KaireonError as error:  # It is kept as data too, so that the page can name its fields.
        with transaction.atomic():
            Job.objects.filter(pk=job.pk, attempts=job.attempts).update(result={"refusal": as_data(error)})
        raise


def _run(job: Job) -> dict[str, Any]:
    options, progress = job.arguments, partial(setattr, job, "progress")
    if options["kind"] == "export":
        return _export(job, progress)
    if options["upload"] is None:
        return evaluate_model(get_model(options["model"]), options["policy"], progress)
    upload = Job.objects.filter(pk=options["upload"]).first()
    if upload is None:
        raise _upload_is_gone()
    with uploaded(upload) as source:
        if options["kind"] == "assign" and not options["dryRun"]:
            return _assign(job, source, progress)
        return run(source, options, actor=job.actor, dry_run=options["dryRun"], progress=progress)


@contextmanager
def _output(job: Job) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        write_file(job, OUTPUT, iter(partial(file.read, BLOCK), b""))


def _export(job: Job, progress: Progress) -> dict[str, Any]:
    """It is stored gzipped, and the browser unpacks it."""
    model, what = get_model(job.arguments["model"]), job.arguments["what"]
    name, pieces = download(model, what, job.arguments["format"], progress)
    with _output(job) as file, gzip.open(file, "wb", compresslevel=1) as packed:
        packed.writelines(pieces)
    return {"model": model.key, "what": what, "download": name, "gzipped": True}


def _assign(job: Job, source: Source, progress: Progress) -> dict[str, Any]:
    assignment = Assignment(source, job.arguments, dry_run=False, progress=progress)
    with _output(job) as file:
        assignment.write(file, "xlsx" if source.is_workbook else "csv")
    return assignment.result() | {"download": assigned_name(job.arguments["name"], source)}
