"""The sweep that stores each model's health in a few columns, by which the overview sorts and filters."""

from django.conf import settings
from django.db import transaction

from models_app.catalog.locks import lock_models
from models_app.catalog.turns import Turn
from models_app.catalog.visits import visit_models
from models_app.core import clock
from models_app.core.inference.findings import CODES, urgency
from models_app.health.assessments import Assessment, assess
from models_app.models import AlgorithmModel, Summary

_LONGEST_REST = 30  # seconds


def summarise_models(*, seconds: float = 2.5) -> int:
    return visit_models(
        "overview",
        _visit,
        seconds=seconds,
        among=AlgorithmModel.objects.select_related("summary"),
        forgiving=True,
    )


def summary_of(assessment: Assessment) -> Summary:
    arms, findings = assessment.arms, assessment.findings
    is_mild, place = urgency(findings[0]) if findings else (False, 0)
    return Summary(
        model_id=arms.model.pk,
        severity=findings[0].severity if findings else "",
        urgency=(1 if is_mild else 2) * len(CODES) - place if findings else 0,
        pulls=arms.standing.total_pulls,
        last_outcome_at=clock.to_micros(arms.last_outcome_at) if arms.last_outcome_at else 0,
        made_at=clock.now(),
        model_updated_at=arms.model.updated_at,
    )


def _visit(model: AlgorithmModel, _deadline: float) -> Turn:
    """A model with traffic rests between visits, which leaves score the CPU. An edit shows at once."""
    last, rest = getattr(model, "summary", None), min(settings.SNAPSHOT_SECONDS, _LONGEST_REST) * clock.SECOND
    if last and last.model_updated_at == model.updated_at and 0 <= clock.now() - last.made_at < rest:
        return Turn(0, round(last.made_at + rest))
    (assessment,) = assess([model])
    with transaction.atomic():
        if lock_models(ids=[model.pk]):
            summary_of(assessment).save()
    return Turn(1, assessment.outdated_at)
