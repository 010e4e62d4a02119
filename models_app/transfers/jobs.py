"""Background jobs for the file pages. An upload is a draft job, and each run on it is a separate job.

So a run that is refused can be tried with other columns, without uploading again.
"""

import gzip
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress
from models_app.errors import KaireonError, NotFound
from models_app.jobs import create_job, queue_job, read_file, write_file
from models_app.models import Job, JobChunk, Role, User
from models_app.tables.logs import log_offers
from models_app.tables.questions import Unanswered
from models_app.tables.row_choice import MOST_STATES
from models_app.tables.source import BLOCK, Source
from models_app.tables.table import Options, Table
from models_app.tables.wording import as_data
from models_app.tables.writing import assigned_name
from models_app.transfers.assign import Output
from models_app.transfers.evaluation import evaluate_model
from models_app.transfers.exports import download
from models_app.transfers.list_undo import undo_list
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
def uploaded(upload: Job, encoding: str | None = None) -> Iterator[Source]:
    """Opens an upload as a `Source`, through an anonymous temporary file that cannot outlive the process."""
    with tempfile.TemporaryFile() as file:
        with suppress(JobChunk.DoesNotExist):
            file.writelines(read_file(upload, UPLOAD))
        # Uploads are deleted chunk by chunk, and a partly deleted one could pass for a whole table.
        if file.tell() != upload.arguments["size"]:
            raise _upload_is_gone()
        file.flush()
        yield Source(file, encoding)


def start(*, actor: str, options: Options, upload: Job | None = None, dry_run: bool = False) -> Job:
    arguments = options | {"upload": upload and str(upload.pk), "dryRun": dry_run}
    job = create_job(actor=actor, arguments=arguments)
    queue_job(job, "files")
    return job


def run_file_job(job: Job) -> dict[str, Any]:
    job.result = {}
    try:
        return _run(job) | job.result
    except KaireonError as error:  # Stored as data too, so that the page can use its own field names.
        asked = error.questions if isinstance(error, Unanswered) else ()
        questions = [each._replace(guess=())._asdict() | {"text": as_data(each.text)} for each in asked]
        job.result |= {"refusal": as_data(error), "code": error.code, "questions": questions}
        Job.objects.filter(pk=job.pk, attempts=job.attempts).update(result=job.result)
        raise


def _while_wanted(job: Job) -> Progress:
    """A progress callback that stops the job once its row is deleted, as a superseded preview's is."""
    asked_at = time.monotonic()

    def progress(share: float) -> None:
        nonlocal asked_at
        job.progress = share
        if time.monotonic() - asked_at > 1:
            asked_at = time.monotonic()
            if not Job.objects.filter(pk=job.pk).exists():
                raise NotFound("unknown_job", "A newer preview took its place.")

    return progress


def _run(job: Job) -> dict[str, Any]:
    options, progress = job.arguments, _while_wanted(job)
    if options["kind"] == "export":
        return _export(job, progress)
    if options["kind"] == "undo":
        return undo_list(get_model(options["model"]), options["list"], job.actor, options["dryRun"], progress)
    if options["upload"] is None:
        return evaluate_model(get_model(options["model"]), options["policy"], progress, options.get("rank"))
    upload = Job.objects.filter(pk=options["upload"]).first()
    if upload is None:
        raise _upload_is_gone()
    with uploaded(upload, options.get("encoding")) as source:
        tables: list[Table] = []
        output = Output(partial(_output, job), "xlsx" if source.is_workbook else "csv")
        try:
            result = run(
                source, options, job.actor, _role_of(job), options["dryRun"], progress, output, tables.append
            )
        finally:
            if tables and options["dryRun"]:
                job.result = {"outline": _outline(tables[0], options["kind"])}
        if options["kind"] == "assign" and not options["dryRun"]:
            result["download"] = assigned_name(options["name"], source)
        return result


def _outline(table: Table, kind: str) -> dict[str, Any]:
    """The columns, with their roles and a few of their values, from which a page builds its form."""
    outline: dict[str, Any] = {"header": table.header, "found": table.columns, "sheets": table.sheets}
    outline |= {"filters": list(table.kept.limits), "values": [], "offers": []}
    with suppress(KaireonError):  # The run has said what is wrong with the rows.
        for column in table.contents:
            values = dict.fromkeys(cell[:60].replace("\0", "") for cell in column.cells)
            outline["values"].append(list(values)[:MOST_STATES])
        if kind == "evaluate" and "offer" in table.columns:
            outline["offers"] = sorted(log_offers(table))
    return outline


def _role_of(job: Job) -> str:
    """The role that the job's owner has now, which may be less than when they started it."""
    owner = User.objects.filter(username=job.actor, is_active=True).first()
    return owner.role if owner else Role.VIEWER


@contextmanager
def _output(job: Job) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        write_file(job, OUTPUT, iter(partial(file.read, BLOCK), b""))


def _export(job: Job, progress: Progress) -> dict[str, Any]:
    """Writes an export to the job's output, gzipped. The browser decompresses it."""
    model, what = get_model(job.arguments["model"]), job.arguments["what"]
    name, pieces = download(model, what, job.arguments["format"], progress)
    with _output(job) as file, gzip.open(file, "wb", compresslevel=1) as packed:
        packed.writelines(pieces)
    return {"model": model.key, "what": what, "download": name, "gzipped": True}
