"""Every model in a line, worst first."""

from dataclasses import dataclass
from datetime import datetime

from models_app.core import clock
from models_app.core.inference.findings import CODES, Finding, urgency
from models_app.core.inference.lift import Lift
from models_app.core.inference.verdict import Verdict
from models_app.health.assessments import assess
from models_app.health.control import ControlHealth
from models_app.health.period_queries import first_id_at
from models_app.health.worker import WorkerState, worker_state
from models_app.models import AlgorithmModel, Level, Period


@dataclass(frozen=True)
class Spark:
    """One hour of decisions."""

    start: datetime
    pulls: int
    reward: float


@dataclass(frozen=True)
class ModelSummary:
    model: AlgorithmModel
    total_pulls: int
    arm_count: int
    leader: str | None
    findings: list[Finding]
    verdict: Verdict
    lift: Lift | None
    control: ControlHealth | None
    sparkline: list[Spark]
    last_outcome_at: datetime | None


@dataclass(frozen=True)
class Overview:
    worker: WorkerState
    models: list[ModelSummary]


def overview() -> Overview:
    models = list(AlgorithmModel.objects.order_by("key"))
    hours = [Level.HOUR.floor(clock.now()) - ago * Level.HOUR.span for ago in reversed(range(24))]
    periods = Period.objects.filter(model__in=models, level=Level.HOUR, first_id__gte=first_id_at(hours[0]))
    traffic = {row[:2]: row[2:] for row in periods.values_list("model_id", "start", "pulls", "reward")}
    starts = {hour: clock.to_datetime(hour) for hour in hours}
    summaries = [
        ModelSummary(
            model=model,
            total_pulls=assessment.arms.standing.total_pulls,
            arm_count=len(assessment.arms.rows),
            leader=assessment.arms.leader,
            findings=assessment.findings,
            verdict=assessment.verdict,
            lift=assessment.lift,
            control=assessment.control,
            sparkline=[Spark(starts[hour], *traffic.get((model.pk, hour), (0, 0.0))) for hour in hours],
            last_outcome_at=assessment.arms.last_outcome_at,
        )
        for model, assessment in zip(models, assess(models), strict=True)
    ]
    return Overview(worker_state(), sorted(summaries, key=_worst_first))


def _worst_first(summary: ModelSummary) -> tuple[object, ...]:
    worst = urgency(summary.findings[0]) if summary.findings else (True, len(CODES))
    return summary.model.status == "archived", worst, -len(summary.findings)
