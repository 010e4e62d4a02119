"""The sweep that stores each model's health in a few columns, by which the overview sorts and filters."""

from django.conf import settings

from models_app.catalog.turns import Turn
from models_app.catalog.visits import visit_models
from models_app.core import clock
from models_app.core.inference.findings import CODES, urgency
from models_app.health.assessments import Assessment, assess
from models_app.models import AlgorithmModel, Summary

_LONGEST_REST = 30  # seconds
_COLUMNS = [field.name for field in Summary._meta.concrete_fields if not field.primary_key]


def summarise_models(*, seconds: float = 2.5) -> int:
    turns: dict[int, Turn] = {}

    def summarise(models: list[AlgorithmModel]) -> None:
        turns.update(_summarise(models))

    def visit(model: AlgorithmModel, _deadline: float) -> Turn:
        if model.pk not in turns:  # its batch failed, perhaps because of another model
            summarise([model])
        return turns[model.pk]

    models = AlgorithmModel.objects.select_related("summary")
    return visit_models("overview", visit, seconds=seconds, among=models, prepare=summarise, forgiving=True)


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


def _summarise(models: list[AlgorithmModel]) -> dict[int, Turn]:
    turns = {model.pk: Turn(0, until) for model in models if (until := _rests_until(model))}
    if due := [model for model in models if model.pk not in turns]:
        assessments = assess(due)
        Summary.objects.bulk_create(
            map(summary_of, assessments),
            update_conflicts=True,
            unique_fields=["model"],
            update_fields=_COLUMNS,
        )
        turns |= {each.arms.model.pk: Turn(1, each.outdated_at) for each in assessments}
    return turns


def _rests_until(model: AlgorithmModel) -> int | None:
    """A model with traffic rests between summaries, which leaves score the CPU. An edit shows at once."""
    last, rest = getattr(model, "summary", None), min(settings.SNAPSHOT_SECONDS, _LONGEST_REST) * clock.SECOND
    if last and last.model_updated_at == model.updated_at and 0 <= clock.now() - last.made_at < rest:
        return round(last.made_at + rest)
    return None
