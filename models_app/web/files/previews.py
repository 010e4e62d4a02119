"""An upload's preview. It is a dry run by the worker, because this process also answers score."""

import hashlib
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone

from models_app.forms.requests import role_of
from models_app.health.heartbeats import worker_state
from models_app.models import Job
from models_app.tables.features import ROLE
from models_app.tables.table import Options
from models_app.tables.wording import as_text
from models_app.transfers.jobs import start
from models_app.web.access import page
from models_app.web.files.forms import LABELS, ReadingForm, field_label
from models_app.web.files.runs import outcome_of, own, preview_url

#: A preview older than this is run again, since the model's counts may have changed.
_FRESH = timedelta(seconds=60)
_UNFINISHED = (Job.State.QUEUED, Job.State.RUNNING)


@page("read")
def preview(request: HttpRequest, job_id: UUID) -> HttpResponse:
    upload, kind = own(request, job_id, is_run=False)
    runs = list(Job.objects.filter(arguments__upload=str(upload.pk)).order_by("-created_at")[:20])
    data = (request.POST or request.GET).copy()
    form = _form(data, upload, runs, role_of(request))
    options = form.options()
    if request.POST.get("action") == "confirm" and form.is_valid():
        _drop_unfinished_previews(runs)
        return redirect("files-result", start(actor=upload.actor, options=options, upload=upload).pk)
    if request.method == "POST" and form.is_valid():
        return redirect(preview_url(upload.pk, options))
    job = _preview_job(upload, options, runs, is_poll=request.headers.get("HX-Trigger") == "understood")
    context = outcome_of(job) | _columns(job.result or {})
    form.mentioned = " ".join([job.error, *(context["summary"].notes if "summary" in context else [])])
    # Replace the form only when its fields change, so that a refresh never closes an open dropdown.
    fields = [(field.name, getattr(field.field.widget, "choices", None)) for field in form.usual()]
    shape = hashlib.sha256(
        repr((fields, form.asked, form.events(), form.features(), _table_of(options))).encode()
    ).hexdigest()[:12]
    context |= {
        "kind": kind,
        "upload": upload,
        "form": form,
        "table": _table_of(options),
        "shape": shape,
        "replaces_form": "HX-Request" in request.headers and (data.get("shape") != shape or form.errors),
        "again": preview_url(upload.pk, options, shape=shape) if job.state in _UNFINISHED else None,
        "worker_stopped": job.state == Job.State.QUEUED and not worker_state().runs("jobs"),
    }
    return render(request, "files/preview.html", context)


def _table_of(options: Options | QueryDict) -> str:
    """A key for the chosen sheet and encoding. When it changes, the column choices no longer apply."""
    return f"{options.get('sheet', '')}/{options.get('encoding', '')}"


def _form(data: QueryDict, upload: Job, runs: list[Job], user_role: str) -> ReadingForm:
    outline: dict[str, Any] = next(
        (run.result["outline"] for run in runs if run.result and "outline" in run.result), {}
    )
    # A question stays on the page once it is answered, so that the answer can be changed.
    previews = Job.objects.filter(arguments__upload=str(upload.pk)).order_by("created_at")
    asked: dict[tuple[str, str], dict[str, Any]] = {}
    for questions in previews.values_list("result__questions", flat=True):
        for question in questions or ():
            asked.setdefault((question["option"], question["column"]), question)
    form = ReadingForm(data, upload.arguments, outline, list(asked.values()), user_role)
    if data.get("table", _table_of(data)) != _table_of(data):
        for name in ("only", "map", "feature", *(role.name for role in form.roles)):
            data.pop(name, None)
    return form


def _preview_job(upload: Job, options: Options, runs: list[Job], *, is_poll: bool) -> Job:
    """Reuses a fresh preview job with these options, or starts a new one.

    A poll never cancels other previews, or two tabs would cancel each other's for ever.
    """
    for job in runs if is_poll else runs[:1]:
        if job.arguments == options | {"upload": str(upload.pk), "dryRun": True} and _is_current(job):
            return job
    if not is_poll:
        _drop_unfinished_previews(runs)
    return start(actor=upload.actor, options=options, upload=upload, dry_run=True)


def _is_current(job: Job) -> bool:
    if job.state in _UNFINISHED:
        return True
    is_erased = job.state == Job.State.DONE and not job.result
    return job.alive_at is not None and job.alive_at > timezone.now() - _FRESH and not is_erased


def _drop_unfinished_previews(runs: list[Job]) -> None:
    previews = [run.pk for run in runs if run.arguments["dryRun"]]
    Job.objects.filter(pk__in=previews, state__in=_UNFINISHED).delete()


def _columns(made: dict[str, Any]) -> dict[str, Any]:
    """Every column with a few values and what it is read as: those read first, then those in question."""
    outline, questions = made.get("outline", {}), made.get("questions", ())
    open_roles = {question["option"] for question in questions}
    uses: dict[int, tuple[str, str]] = {}
    for role, index in outline.get("found", {}).items():
        name = "Feature" if role.startswith(ROLE) else LABELS.get(role, role).removesuffix(" column")
        uses[index] = (f"{name}?", "warning") if role in open_roles else (name, "good")
    for index in outline.get("filters", ()):
        uses.setdefault(index, ("Picks the rows", "good"))
    for question in questions:
        if question["column"]:
            uses.setdefault(outline["header"].index(question["column"]), ("In question", "warning"))
    columns = list(enumerate(zip(outline.get("header", ()), outline.get("values", ()), strict=False)))
    columns.sort(key=lambda column: column[0] not in uses)
    return {
        "columns": [(name, values[:4], *uses.get(index, ("", ""))) for index, (name, values) in columns],
        "open": [question["column"] or LABELS[question["option"]] for question in questions],
        "also": as_text(made["refusal"][len(questions) :], field_label) if questions else "",
    }
