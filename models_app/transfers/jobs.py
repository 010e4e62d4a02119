"""Work on files that a page started. An upload is a draft job, and each run on it is a job of its own.

So a run that is refused can be tried with other columns, without uploading again.
"""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from models_app.catalog.model_queries import get_model
from models_app.errors import NotFound
from models_app.jobs import create_job, queue_job, read_file, write_file
from models_app.models import Job, JobChunk
from models_app.tables.columns import ColumnRole
from models_app.tables.history import history_roles
from models_app.tables.lists import CUSTOMER_ROLES, outcome_roles
from models_app.tables.logs import LOG_ROLES
from models_app.tables.source import BLOCK, Progress, Source
from models_app.tables.table import Choices
from models_app.tables.writing import assigned_name
from models_app.transfers.assign import Assignment
from models_app.transfers.evaluation import evaluate_log, evaluate_model
from models_app.transfers.exports import download
from models_app.transfers.imports import import_file, is_binary
from models_app.transfers.outcome_lists import respond_from_file

UPLOAD, OUTPUT = "upload", "output"
#: A run's arguments, as JSON: `kind`, `model`, the command's options, and those of `choices_of`.
Options = dict[str, Any]


def store_upload(*, actor: str, options: Options, name: str, size: int, pieces: Iterable[bytes]) -> Job:
    job = create_job(actor=actor, arguments=options | {"name": name, "size": size})
    write_file(job, UPLOAD, pieces)
    return job


def _upload_is_gone() -> NotFound:
    return NotFound(
        "unknown_job",
        "The upload was deleted, as happens after a day or when a customer is erased. Upload it again.",
    )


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


def choices_of(options: Options) -> Choices:
    told = (options.get(name) or None for name in ("sheet", "decimal", "dates", "timezone"))
    return Choices(options.get("columns", {}), *told)


def roles_of(options: Options) -> list[ColumnRole]:
    kind = options["kind"]
    if kind == "import":
        return history_roles(is_binary(options["model"], options.get("continuous", False)))
    if kind == "respond":
        return outcome_roles(options.get("outcome") or None, not get_model(options["model"]).continuous)
    return CUSTOMER_ROLES if kind == "assign" else LOG_ROLES


def start(*, actor: str, options: Options, upload: Job | None = None, dry_run: bool = False) -> Job:
    job = create_job(
        actor=actor, arguments=options | {"upload": upload and str(upload.pk), "dryRun": dry_run}
    )
    queue_job(job, "files")
    return job


def run_file_job(job: Job) -> dict[str, Any]:
    options, progress = job.arguments, partial(setattr, job, "progress")
    if options["kind"] == "export":
        return _export(job, progress)
    if options["upload"] is None:
        return evaluate_model(get_model(options["model"]), options["policy"], progress)
    upload = Job.objects.filter(pk=options["upload"]).first()
    if upload is None:
        raise _upload_is_gone()
    with uploaded(upload) as source:
        return run(
            source, options, actor=job.actor, job=None if options["dryRun"] else job, progress=progress
        )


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


def run(
    source: Source, options: Options, *, actor: str, job: Job | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Without a `job`, it is a dry run."""
    kind, choices = options["kind"], choices_of(options)
    if kind == "evaluate":
        return evaluate_log(source, options["policy"], choices, progress)
    common: dict[str, Any] = {"source": source, "choices": choices, "dry_run": not job, "progress": progress}
    if kind == "import":
        mode, continuous = options.get("mode") or None, options.get("continuous", False)
        return import_file(key=options["model"], actor=actor, mode=mode, continuous=continuous, **common)
    model = get_model(options["model"])
    if kind == "respond":
        repeats = options.get("repeats") or None
        return respond_from_file(model=model, outcome=options.get("outcome"), repeats=repeats, **common)
    assignment = Assignment(model=model, wave=options.get("wave", ""), **common)
    if job is None:
        assignment.rehearse()
        return assignment.result()
    with _output(job) as file:
        assignment.write(file, "xlsx" if source.is_workbook else "csv")
    return assignment.result() | {"download": assigned_name(options["name"], source)}
