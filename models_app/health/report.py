"""Everything that Model Health says about one model."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Sum

from models_app.core.inference.findings import Finding
from models_app.core.inference.lift import Lift
from models_app.core.inference.verdict import Verdict
from models_app.core.wording import duration
from models_app.health.arms import ArmHealth, arms_health, older_arms_health
from models_app.health.assessments import Assessment, assess_safely
from models_app.health.control import ControlHealth
from models_app.health.features import FeatureHealth
from models_app.health.heartbeats import worker_state
from models_app.health.insights import Best
from models_app.health.metrics import MetricHealth
from models_app.health.storage import Storage, model_storage
from models_app.learning.segments import Segments
from models_app.models import AlgorithmModel

_RECEIPTS = ("recorded", "duplicate", "ignored", "rejected")


class SlotHealth(NamedTuple):
    rank: int
    visibility: float  # what an offer earns here, against the top slot
    bar: str  # the width of its bar on the page, as a CSS percentage


class RewardDelay(NamedTuple):
    """The seconds within which half of the rewards are received, and nine in ten."""

    median: float
    p90: float

    def __str__(self) -> str:
        if duration(self.median) == duration(self.p90):
            return f"Nine in ten rewards arrive within {duration(self.p90)} of their decision."
        return (
            f"Half of the rewards arrive within {duration(self.median)} of their decision, and nine in ten "
            f"within {duration(self.p90)}."
        )


@dataclass(frozen=True)
class Health:
    model: AlgorithmModel
    assessment: Assessment
    effective_epsilon: float
    total_pulls: int
    leader: str | None
    best: Best | None
    segments: list[Segments]
    features: list[FeatureHealth]
    reward_delay: RewardDelay | None
    arms: list[ArmHealth]
    still_counting: bool  # a long repair is changing the arms' counts
    findings: list[Finding]
    verdict: Verdict
    lift: Lift | None
    control: ControlHealth | None
    baseline: str | None
    metrics: list[MetricHealth]
    slots: list[SlotHealth]  # empty without ranked lists
    outcomes: dict[str, int]
    storage: Storage
    last_outcome_at: datetime | None
    diagnosed_at: datetime | None


def model_health(model: AlgorithmModel, *, every_arm: bool = False) -> Health:
    """`every_arm` adds the older retired arms to `arms`."""
    (assessment,) = assess_safely([model], forecast=True)
    arms = assessment.arms
    older = older_arms_health(arms, arms.older.of(model).iterator()) if every_arm else []
    insights = assessment.insights
    median, p90 = insights.delays.within(0.5), insights.delays.within(0.9)
    is_comparable = assessment.is_whole and all(each.code != "only_successes" for each in assessment.findings)
    return Health(
        model=model,
        assessment=assessment,
        effective_epsilon=arms.standing.epsilon,
        total_pulls=arms.total_pulls,
        leader=assessment.leader,
        best=insights.best,
        segments=insights.segments,
        features=insights.features if is_comparable else [],
        reward_delay=None if median is None or p90 is None else RewardDelay(median, p90),
        arms=arms_health(assessment) + older,
        still_counting=model.repair_runs.exists(),
        findings=assessment.all_findings(worker_state()),
        verdict=assessment.verdict,
        lift=assessment.lift,
        control=assessment.control,
        baseline=assessment.baseline,
        metrics=assessment.metrics,
        slots=_slots(insights.slot_visibility),
        outcomes=receipt_totals(model),
        storage=model_storage(model),
        last_outcome_at=arms.last_outcome_at,
        diagnosed_at=assessment.diagnosis.diagnosed_at,
    )


def receipt_totals(model: AlgorithmModel) -> dict[str, int]:
    sums = model.tallies.aggregate(**{f"all_{name}": Sum(name, default=0) for name in _RECEIPTS})
    return {name: int(sums[f"all_{name}"]) for name in _RECEIPTS}


def _slots(visibilities: list[float]) -> list[SlotHealth]:
    if len(visibilities) < 2:
        return []
    return [
        SlotHealth(rank, each, f"{each / max(visibilities):.1%}") for rank, each in enumerate(visibilities, 1)
    ]
