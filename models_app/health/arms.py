"""What Model Health says about each arm."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from models_app.core.arm_rows import ArmRow, arm_stats
from models_app.core.inference.intervals import mean_intervals
from models_app.health.assessments import Assessment
from models_app.health.limits import LimitUse, limit_uses
from models_app.health.reasons import reasons
from models_app.learning.standings import ModelArms
from models_app.ledger.wait_counts import count_without_a_wait
from models_app.models import Arm


@dataclass(frozen=True)
class ArmHealth:
    offer_id: str
    label: str
    status: str
    state: str  # the status in words
    pulls: int
    total_reward: float
    mean: float | None
    interval: tuple[float, float] | None
    confidence: float
    awaiting: int
    competes: bool
    audience: dict[str, Any]
    limits: list[LimitUse]
    estimate: float | None = None
    estimate_note: str = ""  # why the estimate differs from the mean
    probability: float = 0.0
    probability_best: float = 0.0


def arms_health(assessment: Assessment, *, is_final: bool = False) -> list[ArmHealth]:
    """The arms that are not older retired ones: the active ones first, by mean.

    Figures that are final count waiting decisions as pulls. Otherwise they would lack those misses for good.
    """
    arms, insights, rows = assessment.arms, assessment.insights, assessment.arms.rows
    if is_final:
        rows = [structs.replace(row, pulls=row.pulls + row.waiting, waiting=0) for row in rows]
    chances = assessment.serving.chances
    traffic = [chances.get(row.offer_id, 0.0) for row in arms.rows]
    figures = np.array([insights.estimates, traffic, insights.probability_best]).T.tolist()
    known = arms.learned.known(np.ones(len(arms.rows), dtype=bool)) | arms.standing.described
    found = [
        replace(
            arm,
            estimate=estimate if is_known else None,
            estimate_note=note,
            probability=probability,
            probability_best=chance_of_best,
        )
        for is_known, arm, note, (estimate, probability, chance_of_best) in zip(
            known, _from_counts(arms, rows), reasons(insights), figures, strict=True
        )
    ]
    return sorted(found, key=lambda arm: (not arm.competes, arm.mean is None, -(arm.mean or 0)))


def older_arms_health(arms: ModelArms, older: Iterable[Arm]) -> list[ArmHealth]:
    """These of a model's older retired arms. They are not in its fit, and so have no estimate."""
    return _from_counts(
        arms,
        [
            structs.replace(arm.counts, label=arm.label, audience=arm.audience, limits=arm.limits)
            for arm in older
        ],
    )


def _from_counts(arms: ModelArms, rows: list[ArmRow]) -> list[ArmHealth]:
    if not rows:
        return []
    without_a_wait, stats = count_without_a_wait(arms.model), arm_stats(rows)
    awaiting = [row.waiting + without_a_wait.get(row.id, 0) for row in rows]
    squares = np.array([np.nan if row.opening_squares is None else row.total_squares for row in rows])
    lows, highs = mean_intervals(
        stats.pulls, stats.total_reward, squares, np.array(awaiting, float), continuous=arms.model.continuous
    )
    uses = limit_uses(arms.model, rows)
    most = max([1, *(row.pulls for row in arms.rows)])
    return [
        ArmHealth(
            offer_id=row.offer_id,
            label=row.label,
            status=row.status,
            state=row.state,
            pulls=row.pulls,
            total_reward=row.total_reward,
            mean=row.total_reward / row.pulls if row.pulls else None,
            interval=(low, high) if row.pulls and not math.isnan(low) else None,
            confidence=math.sqrt(min(row.pulls / most, 1)),
            awaiting=waiting,
            competes=row.competes,
            audience=json.loads(row.audience or "{}"),
            limits=uses[row.id],
        )
        for row, low, high, waiting in zip(rows, lows.tolist(), highs.tolist(), awaiting, strict=True)
    ]
