"""The progress and the result of a run."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from models_app.errors import NotFound
from models_app.forms.requests import require
from models_app.jobs import read_file
from models_app.models import Job, UploadedList
from models_app.tables.summaries import summarise
from models_app.tables.table import Options
from models_app.tables.wording import as_text, worded_result
from models_app.transfers import jobs as file_jobs
from models_app.web.access import page
from models_app.web.files.forms import field_label
from models_app.web.files.kinds import RUNS, Kind
from models_app.web.files.views import attachment
from models_app.web.jobs import own_job, own_jobs

_NOT_CHOICES = ("columns", "kind", "model", "name", "size", "upload", "dryRun")


def own(request: HttpRequest, job_id: UUID, *, is_run: bool) -> tuple[Job, Kind]:
    job = own_job(request, job_id)
    kind = RUNS.get(job.arguments.get("kind"))
    if kind is None or ("upload" in job.arguments) != is_run:
        raise NotFound("unknown_job", "That job belongs to another page.")
    require(request, kind.ability)
    return job, kind


def preview_url(upload_id: UUID | str, options: Options, **more: str) -> str:
    chosen = options | options["columns"] | more
    told = {name: value for name, value in chosen.items() if name not in _NOT_CHOICES and value}
    return f"{reverse('files-preview', args=[upload_id])}?{urlencode(told, doseq=True)}"


def outcome_of(job: Job) -> dict[str, Any]:
    """What a page shows of a job: its summary or its error, and a new wave if it is a replay."""
    made, options = job.result or {}, job.arguments
    context: dict[str, Any] = {"job": job}
    if "refusal" in made:
        job.error = as_text(made["refusal"], field_label)
    elif made and job.state == Job.State.DONE:
        context["summary"] = summarise(options["kind"], worded_result(made, field_label))
    if made.get("replayed") or made.get("code") == "replay_cannot_count":
        context["new_wave"] = preview_url(
            options["upload"], options, wave=f"{timezone.now():%Y-%m-%d %H:%M:%S}"
        )
    return context


@page("read")
def result(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job, kind = own(request, job_id, is_run=True)
    is_own = own_jobs(request).filter(pk=job.pk).exists()
    if job.result and not is_own:  # A colleague sees an evaluation, and none of its file's rows.
        job.result |= {"skipped": [], "only": []}
    options, context = job.arguments, outcome_of(job) | {"kind": kind}
    if is_own and options["upload"] and (options["dryRun"] or job.state == Job.State.FAILED):
        context["back"] = preview_url(options["upload"], options)
    if list_id := (job.result or {}).get("listId"):
        context["list"] = UploadedList.objects.filter(pk=list_id).first()
    return render(request, "files/result.html", context)


@page("read")
def download(request: HttpRequest, job_id: UUID) -> StreamingHttpResponse:
    job, _ = own(request, job_id, is_run=True)
    made = job.result or {}
    if "download" not in made:
        raise NotFound("unknown_job", "That job has no file to download.")
    response = attachment(made["download"], read_file(job, file_jobs.OUTPUT))
    if made.get("gzipped"):
        response["Content-Encoding"] = "gzip"
    return response
