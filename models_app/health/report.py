"""Everything that Model Health says about one model."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from django.db.models import Sum

from models_app.catalog.arm_queries import total_pulls
from models_app.core.arms import Floats
from models_app.core.deciding import PAUSED, ServingState, traffic_shares
from models_app.core.eligibility import eligible_offers
from models_app.core.inference.findings import Finding
from models_app.core.inference.lift import Lift
from models_app.core.inference.verdict import Verdict
from models_app.core.wording import duration
from models_app.health.assessments import Assessment, assess
from models_app.health.control import ControlHealth
from models_app.health.heartbeats import worker_state
from models_app.health.insights import Best
from models_app.health.reasons import reasons
from models_app.health.storage import Storage, model_storage
from models_app.learning.segments import Segments
from models_app.learning.standings import ModelArms
from models_app.ledger.search import latest_attributes
from models_app.ledger.wait_counts import count_without_a_wait
from models_app.models import AlgorithmModel

_RECEIPTS = ("recorded", "duplicate", "ignored", "rejected")
_SAMPLED_VISITORS, _SAMPLED_CELLS = 500, 50_000


@dataclass(frozen=True)
class ArmHealth:
    offer_id: str
    label: str
    status: str
    pulls: int
    total_reward: float
    mean: float | None
    interval: tuple[float, float] | None
    estimate: float | None
    estimate_note: str  # why the estimate differs from the mean, or blank
    confidence: float
    probability: float
    probability_best: float
    awaiting: int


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
    effective_epsilon: float
    total_pulls: int
    leader: str | None
    best: Best | None
    segments: list[Segments]
    reward_delay: RewardDelay | None
    arms: list[ArmHealth]
    still_counting: bool  # a long repair is changing the arms' counts
    findings: list[Finding]
    verdict: Verdict
    lift: Lift | None
    control: ControlHealth | None
    slots: list[SlotHealth]  # empty without ranked lists
    outcomes: dict[str, int]
    storage: Storage
    last_outcome_at: datetime | None
    diagnosed_at: datetime | None


def model_health(model: AlgorithmModel) -> Health:
    (assessment,) = assess([model], forecast=True)
    arms, without_a_wait = assessment.arms, count_without_a_wait(model)
    awaiting = np.array([row.waiting + without_a_wait.get(row.id, 0) for row in arms.rows], dtype=float)
    receipts = model.tallies.aggregate(**{f"all_{name}": Sum(name, default=0) for name in _RECEIPTS})
    insights = assessment.insights
    median, p90 = insights.delays.within(0.5), insights.delays.within(0.9)
    return Health(
        model=model,
        effective_epsilon=arms.standing.epsilon,
        total_pulls=total_pulls(arms.rows, model.excess_pulls),
        leader=arms.leader,
        best=insights.best,
        segments=insights.segments,
        reward_delay=None if median is None or p90 is None else RewardDelay(median, p90),
        arms=_arms(assessment, awaiting),
        still_counting=model.repair_runs.exists(),
        findings=assessment.all_findings(worker_state()),
        verdict=assessment.verdict,
        lift=assessment.lift,
        control=assessment.control,
        slots=_slots(insights.slot_visibility),
        outcomes={name: int(receipts[f"all_{name}"]) for name in _RECEIPTS},
        storage=model_storage(model),
        last_outcome_at=arms.last_outcome_at,
        diagnosed_at=assessment.diagnosis.diagnosed_at,
    )


def _slots(visibilities: list[float]) -> list[SlotHealth]:
    if len(visibilities) < 2:
        return []
    return [
        SlotHealth(rank, each, f"{each / max(visibilities):.1%}") for rank, each in enumerate(visibilities, 1)
    ]


def _arms(assessment: Assessment, awaiting: Floats) -> list[ArmHealth]:
    standing, rows = assessment.arms.standing, assessment.arms.rows
    labels = dict(assessment.arms.model.arms.exclude(label="").values_list("id", "label"))
    insights = assessment.insights
    best, estimates, notes = insights.probability_best, insights.estimates.tolist(), reasons(insights)
    most = max((row.pulls for row in rows), default=0)
    figures = np.array([*standing.intervals(awaiting), _traffic(assessment.arms), best, awaiting]).T.tolist()
    arms = [
        ArmHealth(
            offer_id=row.offer_id,
            label=labels.get(row.id, ""),
            status=row.status,
            pulls=row.pulls,
            total_reward=row.total_reward,
            mean=row.total_reward / row.pulls if row.pulls else None,
            interval=(low, high) if row.pulls and not math.isnan(low) else None,
            estimate=estimate if row.pulls or row.prior_alpha else None,
            estimate_note=note,
            confidence=math.sqrt(row.pulls / most) if most else 0.0,
            probability=probability,
            probability_best=chance_of_best,
            awaiting=int(waiting),
        )
        for row, estimate, note, (low, high, probability, chance_of_best, waiting) in zip(
            rows, estimates, notes, figures, strict=True
        )
    ]
    return sorted(arms, key=lambda arm: (arm.status != "active", arm.mean is None, -(arm.mean or 0)))


def _traffic(arms: ModelArms) -> Floats:
    """Each arm's chance of being served next, by a score that names no offers or in a top slot.

    In a personalised model, that is the mean over the latest visitors.
    """
    model, shares = arms.model, np.zeros(len(arms.rows))
    offers = set(eligible_offers({row.offer_id: row.status for row in arms.rows}).offers)
    if offers:
        read = np.flatnonzero([row.status != "retired" for row in arms.rows])  # as score reads them
        learned, count = arms.learned.among(read), min(_SAMPLED_VISITORS, _SAMPLED_CELLS // len(read) + 1)
        state = ServingState(
            learned, model.uid, model.status in PAUSED, model.shipped_offer, model.ships_by_segment
        )
        visitors = latest_attributes(model, count) if learned.personalized_by else None
        eligible = np.array([row.offer_id in offers for row in learned.arms])
        shares[read] = traffic_shares(state, eligible, visitors or None)
    return shares
