"""Work on files that a page started. An upload is a draft job, and each run on it is a job of its own.

So a run that is refused can be tried with other columns, without uploading again.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from models_app.errors import NotFound
from models_app.files.columns import Role
from models_app.files.history import history_roles
from models_app.files.lists import CUSTOMER_ROLES, outcome_roles
from models_app.files.logs import LOG_ROLES
from models_app.files.source import BLOCK, Progress, Source
from models_app.files.table import Choices
from models_app.files.writing import assigned_name
from models_app.models import Job
from models_app.selectors.evaluation import evaluate_log, evaluate_model
from models_app.selectors.models import get_model
from models_app.services.campaigns import Assignment
from models_app.services.imports import import_file, is_binary
from models_app.services.jobs import create_job, queue_job, read_file, write_file
from models_app.services.responses import respond_from_file

UPLOAD, OUTPUT = "upload", "output"
#: A run's arguments, as JSON: `kind`, `model`, the command's options, and those of `choices_of`.
Options = dict[str, Any]


def store_upload(*, actor: str, options: Options, name: str, pieces: Iterable[bytes]) -> Job:
    job = create_job(actor=actor, arguments=options | {"name": name})
    write_file(job, UPLOAD, pieces)
    return job


@contextmanager
def uploaded(upload: Job) -> Iterator[Source]:
    with tempfile.NamedTemporaryFile(prefix="kaireon-") as file:
        file.writelines(read_file(upload, UPLOAD))
        file.flush()
        yield Source(file.name)


def choices_of(options: Options) -> Choices:
    told = (options.get(name) or None for name in ("sheet", "decimal", "dates", "timezone"))
    return Choices(options.get("columns", {}), *told)


def roles_of(options: Options) -> list[Role]:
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
    queue_job(job, run_job)
    return job


def run_job(job: Job) -> dict[str, Any]:
    options, progress = job.arguments, partial(setattr, job, "progress")
    if options["upload"] is None:
        return evaluate_model(get_model(options["model"]), options["policy"], progress)
    upload = Job.objects.filter(pk=options["upload"]).first()
    if upload is None:
        raise NotFound("unknown_job", "The upload was deleted after a day. Upload the file again.")
    with uploaded(upload) as source:
        return run(
            source, options, actor=job.actor, job=None if options["dryRun"] else job, progress=progress
        )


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
    with tempfile.TemporaryFile() as file:
        assignment.write(file, "xlsx" if source.is_workbook else "csv")
        file.seek(0)
        write_file(job, OUTPUT, iter(partial(file.read, BLOCK), b""))
    return assignment.result() | {"download": assigned_name(options["name"], source)}
