"""Health and time series."""

from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from models_app.api.endpoint import FROM_TEXT, ApiView, endpoint
from models_app.core.clock import iso, optional_iso
from models_app.core.inference.findings import Finding
from models_app.core.inference.lift import Lift
from models_app.health.report import ArmHealth, model_health
from models_app.health.timeseries import timeseries
from models_app.models import AlgorithmModel
from models_app.schemas.repairs import TimeRange


class ArmHealthDocument(TypedDict):
    offerId: str
    status: str
    pulls: int
    totalReward: float
    mean: float | None
    interval: tuple[float, float] | None
    confidence: float
    probability: float
    probabilityBest: float
    awaiting: int


class RepairDocument(TypedDict):
    action: str
    values: dict[str, Any]


class FindingDocument(TypedDict):
    code: str
    severity: Literal["critical", "warning"]
    message: str
    offerId: str | None
    repair: RepairDocument | None


class VerdictDocument(TypedDict):
    state: Literal["undecided", "winner"]
    offerId: str | None


class LiftDocument(TypedDict):
    value: float
    interval: tuple[float, float]
    baseline: float
    relative: float | None
    decisions: int


class HealthDocument(TypedDict):
    effectiveEpsilon: float
    totalPulls: int
    leader: str | None
    arms: list[ArmHealthDocument]
    findings: list[FindingDocument]
    verdict: VerdictDocument
    verdictNote: str
    lift: LiftDocument | None
    outcomes: dict[str, int]
    diagnosedAt: str | None


class ArmPeriodDocument(TypedDict):
    pulls: int
    totalReward: float


class PeriodDocument(TypedDict):
    start: str
    end: str
    arms: dict[str, ArmPeriodDocument]


class TimeseriesDocument(TypedDict):
    data: list[PeriodDocument]


class TimeseriesQuery(TimeRange):
    points: Annotated[int, Field(ge=1, le=1000), FROM_TEXT] = Field(
        200, description="The most periods to return."
    )


def _arm(arm: ArmHealth) -> ArmHealthDocument:
    return {
        "offerId": arm.offer_id,
        "status": arm.status,
        "pulls": arm.pulls,
        "totalReward": arm.total_reward,
        "mean": arm.mean,
        "interval": arm.interval,
        "confidence": arm.confidence,
        "probability": arm.probability,
        "probabilityBest": arm.probability_best,
        "awaiting": arm.awaiting,
    }


def _finding(finding: Finding) -> FindingDocument:
    repair = finding.repair
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "offerId": finding.offer_id,
        "repair": {"action": repair.action, "values": repair.values} if repair else None,
    }


def _lift(lift: Lift) -> LiftDocument:
    return {
        "value": lift.value,
        "interval": (lift.low, lift.high),
        "baseline": lift.baseline,
        "relative": lift.relative,
        "decisions": lift.decisions,
    }


class Health(ApiView):
    @endpoint("getHealth", tag="Health", needs="read", returns=HealthDocument)
    def get(self, model: AlgorithmModel) -> HealthDocument:
        """Says whether there is a winner, what the model has gained, and what is wrong."""
        health = model_health(model)
        return {
            "effectiveEpsilon": health.effective_epsilon,
            "totalPulls": health.total_pulls,
            "leader": health.leader,
            "arms": [_arm(arm) for arm in health.arms],
            "findings": [_finding(finding) for finding in health.findings],
            "verdict": {"state": health.verdict.state, "offerId": health.verdict.offer_id},
            "verdictNote": health.verdict.note,
            "lift": _lift(health.lift) if health.lift else None,
            "outcomes": health.outcomes,
            "diagnosedAt": optional_iso(health.diagnosed_at),
        }


class Timeseries(ApiView):
    @endpoint("getTimeseries", tag="Health", needs="read", query=TimeseriesQuery, returns=TimeseriesDocument)
    def get(self, model: AlgorithmModel, query: TimeseriesQuery) -> TimeseriesDocument:
        """Gives each arm's pulls and rewards by period of decision time, oldest first."""
        series = timeseries(model, query.start, query.end, query.points)
        return {
            "data": [
                {
                    "start": iso(start),
                    "end": iso(end),
                    "arms": {
                        str(arm.offer_id): {"pulls": arm.pulls[index], "totalReward": arm.rewards[index]}
                        for arm in series.arms
                        if arm.pulls[index]
                    },
                }
                for index, (start, end) in enumerate(zip(series.starts, series.ends, strict=True))
            ]
        }


#: Paths under a model, and their views.
ROUTES: dict[str, type[ApiView]] = {"health": Health, "timeseries": Timeseries}
