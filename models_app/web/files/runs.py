"""An upload's preview, and the progress and result of a run on it."""

from itertools import islice
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode

from models_app.errors import KaireonError, NotFound
from models_app.forms.requests import actor, require
from models_app.jobs import read_file
from models_app.models import Job
from models_app.tables.source import Source
from models_app.tables.summaries import summarise
from models_app.tables.table import Choices, Table
from models_app.tables.wording import as_data, as_text, worded_result
from models_app.transfers import jobs as file_jobs
from models_app.transfers import operations
from models_app.web.access import page
from models_app.web.files.forms import LABELS, ReadingForm, field_label
from models_app.web.files.kinds import RUNS, Kind
from models_app.web.files.views import attachment
from models_app.web.jobs import own_job

#: A file up to this size is tried in full for its preview. A larger one would hold up the page.
PREVIEWED_BYTES = 256 * 1024
_SAMPLE_ROWS = 5


def _own(request: HttpRequest, job_id: UUID, *, is_run: bool) -> tuple[Job, Kind]:
    job = own_job(request, job_id)
    kind = RUNS.get(job.arguments.get("kind"))
    if kind is None or ("upload" in job.arguments) != is_run:
        raise NotFound("unknown_job", "That job belongs to another page.")
    require(request, kind.ability)
    return job, kind


@page("read")
def preview(request: HttpRequest, job_id: UUID) -> HttpResponse:
    upload, kind = _own(request, job_id, is_run=False)
    form = ReadingForm(request.POST or request.GET, upload.arguments)
    context: dict[str, Any] = {"kind": kind, "upload": upload, "form": form}
    action = request.POST.get("action")
    try:
        with file_jobs.uploaded(upload) as source:
            is_model = source.is_json and kind.name == "import"
            size = source.size if is_model else _show_table(source, form, context)
            if form.is_valid() and size <= PREVIEWED_BYTES:
                tried = operations.run(source, form.options(), upload.actor, dry_run=True)
                context["summary"] = summarise(kind.name, worded_result(tried, field_label))
    except KaireonError as error:
        context["refusal"] = as_text(as_data(error), field_label)
    if action in ("check", "confirm") and form.is_valid() and "refusal" not in context:
        dry_run = action == "check"
        job = file_jobs.start(actor=actor(request), options=form.options(), upload=upload, dry_run=dry_run)
        return redirect("files-result", job.pk)
    return render(request, "files/preview.html", context)


def _show_table(source: Source, form: ReadingForm, context: dict[str, Any]) -> int:
    """Gives the form the table's columns, and the page its first rows. Returns its size, unpacked."""
    roles = operations.roles_of(form.options())
    # The header depends on the chosen sheet and columns, and their fields depend on the header.
    columns = {role.name: form.data[role.name] for role in roles if form.data.get(role.name)}
    table = Table(source, roles, Choices(columns, form.data.get("sheet") or None))
    form.add_table(table)
    try:
        table.find_columns()
    finally:  # The rows help most when the columns are in doubt.
        found = {index: LABELS[role].removesuffix(" column") for role, index in table.columns.items()}
        order = sorted(range(len(table.header)), key=lambda index: index not in found)
        context["header"] = [(table.header[index], found.get(index)) for index in order]
        rows = islice(table.rows(), _SAMPLE_ROWS)
        context["rows"] = [[cells[index] for index in order] for _, cells in rows]
    return table.size


@page("read")
def result(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job, kind = _own(request, job_id, is_run=True)
    options = job.arguments
    context: dict[str, Any] = {"kind": kind, "job": job}
    if job.result and job.state == Job.State.FAILED:
        job.error = as_text(job.result["refusal"], field_label)
    elif job.result and job.state == Job.State.DONE:
        context["summary"] = summarise(kind.name, worded_result(job.result, field_label))
    if options["upload"] and (options["dryRun"] or job.state == Job.State.FAILED):
        chosen = options | options["columns"]
        told = {name: value for name, value in chosen.items() if name != "columns" and value}
        context["back"] = f"{reverse('files-preview', args=[options['upload']])}?{urlencode(told)}"
    return render(request, "files/result.html", context)


@page("read")
def download(request: HttpRequest, job_id: UUID) -> StreamingHttpResponse:
    job, _ = _own(request, job_id, is_run=True)
    made = job.result or {}
    if "download" not in made:
        raise NotFound("unknown_job", "That job has no file to download.")
    response = attachment(made["download"], read_file(job, file_jobs.OUTPUT))
    if made.get("gzipped"):
        response["Content-Encoding"] = "gzip"
    return response
