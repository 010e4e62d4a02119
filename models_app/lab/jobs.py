"""Simulations that run as jobs, and acting on the advisor's answer."""

from dataclasses import asdict
from functools import partial
from typing import Any

from django.db import transaction

from models_app.catalog.locks import lock
from models_app.catalog.model_queries import get_model
from models_app.catalog.models import update_model
from models_app.core.clock import iso
from models_app.core.progress import Progress
from models_app.core.simulation.advice import Advisor
from models_app.errors import Conflict, Invalid
from models_app.jobs import create_job, queue_job
from models_app.lab.plans import plan_advice, plan_comparison, restriction_notes, unreported_notes
from models_app.models import AlgorithmModel, Job
from models_app.schemas.models import ModelBody

# Limits that keep one user's simulations from holding up everyone else's jobs.
LONGEST_SECONDS = 300
MOST_WAITING = 3
#: The advisor's time grows with the arms, and hardly at all with the decisions.
MOST_ADVISED_ARMS = 1000
#: The handlers of the lab's jobs.
SIMULATIONS = ("comparison", "advice")


def start_comparison(*, request: dict[str, Any], query: str, actor: str) -> Job:
    """Queues a comparison. `request` holds `plan_comparison`'s arguments, and `query` the form's values."""
    seconds = plan_comparison(**request).seconds
    if seconds > LONGEST_SECONDS:
        raise Invalid(
            f"That would take about {seconds / 60:,.0f} minutes, and the lab allows {LONGEST_SECONDS // 60}. "
            "Use fewer runs or steps, or run it with kaireon simulate."
        )
    return _start("comparison", {"request": request, "query": query}, actor)


def run_comparison(job: Job) -> dict[str, Any]:
    return plan_comparison(**job.arguments["request"]).run(_progress(job))


def start_advice(*, model: AlgorithmModel, decisions: int, delay: int, actor: str) -> Job:
    _advisor(model, decisions, delay)  # refuses now what the job would refuse later
    return _start("advice", {"advice_for": model.uid, "decisions": decisions, "delay": delay}, actor)


def run_advice(job: Job) -> dict[str, Any]:
    model = get_model(job.arguments["advice_for"])
    advisor = _advisor(model, job.arguments["decisions"], job.arguments["delay"])
    advice = advisor.run(_progress(job))
    return {
        **asdict(advice),
        "notes": [*unreported_notes(model), *restriction_notes(model)],
        "model_updated_at": iso(model.updated_at),
    }


def why_no_advice(model: AlgorithmModel) -> str | None:
    """Why the advisor does not apply to a model with these settings, if it does not."""
    if model.settings.objective:
        return (
            f"The advisor does not apply to {model.key}, which has an objective. It compares policies by the "
            "reward, and that is not what this model seeks."
        )
    if model.settings.personalize_by:
        return (
            f"Model {model.key} is personalised. The advisor takes all visitors to be alike, so its answer "
            "would mislead."
        )
    return None


def _advisor(model: AlgorithmModel, decisions: int, delay: int) -> Advisor:
    if reason := why_no_advice(model):
        raise Invalid(reason)
    advisor = plan_advice(model, decisions=decisions, delay=delay)
    if (arms := len(advisor.stats.pulls)) > MOST_ADVISED_ARMS:
        raise Invalid(
            f"The advisor takes up to {MOST_ADVISED_ARMS:,} active arms, and {model.key} has {arms:,}. "
            "Use kaireon simulate --model, which has no such limit."
        )
    return advisor


def is_outdated(advice: dict[str, Any], model: AlgorithmModel) -> bool:
    """Whether an operator has changed the model since the advice was computed. Traffic does not count."""
    return bool(advice["model_updated_at"] != iso(model.updated_at))


@transaction.atomic
def apply_advice(*, model: AlgorithmModel, advice: dict[str, Any], actor: str, role: str) -> None:
    model = lock(model)
    if is_outdated(advice, model):
        raise Conflict(
            "advice_outdated", "The model has changed since this advice was worked out. Ask again."
        )
    option = advice["recommended"]
    body = ModelBody.parse({"modelType": option["model_type"], "config": option["changes"]})
    update_model(model=model, body=body, actor=actor, role=role)


@transaction.atomic
def _start(handler: str, arguments: dict[str, Any], actor: str) -> Job:
    unfinished = (Job.State.QUEUED, Job.State.RUNNING)
    waiting = Job.objects.filter(actor=actor, handler__in=SIMULATIONS, state__in=unfinished)
    if waiting.count() >= MOST_WAITING:
        raise Conflict(
            "too_many_jobs",
            f"You already have {MOST_WAITING} simulations waiting for the worker. Let one finish first.",
        )
    job = create_job(actor=actor, arguments=arguments)
    queue_job(job, handler)
    return job


def _progress(job: Job) -> Progress:
    return partial(setattr, job, "progress")
