"""The progress of a long job."""

from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from models_app.errors import NotFound
from models_app.forms.requests import actor
from models_app.health.heartbeats import worker_state
from models_app.lab.jobs import SIMULATIONS
from models_app.models import Job
from models_app.web.access import page


def own_jobs(request: HttpRequest) -> QuerySet[Job]:
    """The user's jobs, excluding those of an earlier account with the same name."""
    return Job.objects.filter(actor=actor(request), created_at__gte=request.user.date_joined)  # type: ignore[union-attr]


def own_job(request: HttpRequest, job_id: UUID) -> Job:
    """A job that the user may see: their own, or any simulation or finished evaluation."""
    shared = Q(handler__in=SIMULATIONS) | Q(
        arguments__kind="evaluate", arguments__dryRun=False, state=Job.State.DONE
    )
    job = (own_jobs(request) | Job.objects.filter(shared)).filter(pk=job_id).first()
    if job is None:
        raise NotFound("unknown_job", "You have no such job. Jobs and their files are deleted after a day.")
    return job


@page("read")
def progress(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job = own_job(request, job_id)
    if job.state not in (Job.State.QUEUED, Job.State.RUNNING):
        return HttpResponseClientRefresh()
    return render(
        request, "partials/job.html", {"job": job, "worker_stopped": not worker_state().runs("jobs")}
    )
