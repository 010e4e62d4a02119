"""The two forms in which models are listed. Each takes a fixed number of queries."""

from django.db.models import prefetch_related_objects
from typing_extensions import TypedDict

from models_app.api.views.health import FindingDocument, VerdictDocument
from models_app.catalog.corrections import read_corrections
from models_app.catalog.model_queries import ModelDocument, model_document
from models_app.catalog.payloads import read_payloads
from models_app.core.clock import iso, optional_iso
from models_app.core.finishing import Result
from models_app.health.assessments import Assessment, assess_safely
from models_app.health.heartbeats import WorkerState, worker_state
from models_app.models import AlgorithmModel


class _Health(TypedDict):
    verdict: VerdictDocument
    worstFinding: FindingDocument | None


class ListedModel(ModelDocument, _Health):
    pass


class ModelSummary(_Health):
    """A model without its settings and arms, so that its size does not depend on them."""

    id: str
    key: str
    name: str
    modelType: str
    status: str
    shippedOffer: str | None
    shippedBySegment: bool
    result: Result | None
    armCount: int
    activeArmCount: int
    totalPulls: int
    lastLearnedAt: str | None
    createdAt: str
    updatedAt: str


def in_full(models: list[AlgorithmModel]) -> list[ListedModel]:
    prefetch_related_objects(models, "arms")
    arms = [arm for model in models for arm in model.arms.all()]
    worker, payloads, corrections = worker_state(), read_payloads(arms), read_corrections(arms)
    return [
        {**model_document(model, payloads, corrections), **_health(assessment, worker)}
        for model, assessment in zip(models, assess_safely(models), strict=True)
    ]


def summaries(models: list[AlgorithmModel]) -> list[ModelSummary]:
    worker = worker_state()
    return [
        {
            "id": model.uid,
            "key": model.key,
            "name": model.name,
            "modelType": model.model_type,
            "status": model.status,
            "shippedOffer": model.shipped_offer,
            "shippedBySegment": model.ships_by_segment,
            "result": model.result,
            "armCount": assessment.arms.count,
            "activeArmCount": int(assessment.arms.standing.active.sum()),
            "totalPulls": assessment.arms.total_pulls,
            "lastLearnedAt": optional_iso(assessment.arms.last_outcome_at),
            "createdAt": iso(model.created_at),
            "updatedAt": iso(model.updated_at),
            **_health(assessment, worker),
        }
        for model, assessment in zip(models, assess_safely(models), strict=True)
    ]


def _health(assessment: Assessment, worker: WorkerState) -> _Health:
    findings = assessment.all_findings(worker)
    return {
        "verdict": VerdictDocument.model_validate(assessment.verdict),
        "worstFinding": FindingDocument.model_validate(findings[0]) if findings else None,
    }
