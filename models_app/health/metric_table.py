"""The table of offers by metrics, in the one form that the page shows and a finished model stores."""

import math
from collections.abc import Sequence
from typing import Any

from models_app.health.assessments import Assessment
from models_app.health.metrics import ArmDifference, MetricHealth
from models_app.schemas.reports import MetricTable, ReportedDifference


def metric_table(assessment: Assessment, offers: Sequence[str]) -> MetricTable | None:
    """The baseline, and then these offers. None while the model has no metric."""
    baseline, rows = assessment.baseline, {row.offer_id: row for row in assessment.arms.rows}
    listed = [rows[offer] for offer in dict.fromkeys([baseline, *offers]) if offer in rows]
    if not (listed and assessment.metrics):
        return None
    weights = {metric.name: weight for metric, weight in assessment.arms.learned.config.objective_metrics}
    return MetricTable.parse(
        {
            "baseline": baseline,
            "offers": [
                {
                    "offerId": row.offer_id,
                    "label": row.label,
                    "status": row.status,
                    "withheldBy": row.withheld_by,
                    "comesBack": row.comes_back,
                }
                for row in listed
            ],
            "metrics": [
                {
                    "name": found.metric.name,
                    "kind": found.metric.kind,
                    "better": found.metric.better if found.has_direction else None,
                    "weight": weights.get(found.metric.name),
                    "maxWorse": found.metric.max_worse,
                    "limit": found.metric.limit,
                    "since": found.since,
                    "coversEveryDecision": found.metric.covers_every_decision,
                    "arms": {row.offer_id: _cell(found, row.offer_id) for row in listed},
                }
                for found in assessment.metrics
            ],
        }
    )


def split_difference(assessment: Assessment, wanted: str | None = None) -> ReportedDifference | None:
    """A fixed split's answer: one offer's reward against the baseline's. None while there is too little data.

    The offer is `wanted` or else the winner, if that has a difference. Otherwise it is the active one that
    looks best: one that is clearly better, then one that may be, and last one that is clearly worse.
    """
    standing, wanted = assessment.arms.standing, wanted or assessment.verdict.offer_id
    if not standing.policy.keeps_customers or (reward := assessment.reward) is None:
        return None
    known = {offer: arm.difference for offer, arm in reward.arms.items() if arm.difference}
    ranks = {
        offer: (found.interval[0] > 0, found.interval[1] >= 0, found.value)
        for offer, is_active in zip(standing.offers, standing.active, strict=True)
        if is_active and (found := known.get(offer))
    }
    offer = wanted if wanted in known else max(ranks, key=ranks.__getitem__, default=None)
    if offer is None:
        return None
    return ReportedDifference.parse(
        {"offerId": offer, "baseline": assessment.baseline, **_difference(known[offer])}
    )


def _cell(found: MetricHealth, offer_id: str) -> dict[str, Any]:
    arm = found.arms[offer_id]
    return {
        "decisions": arm.decisions,
        "mean": arm.mean,
        "interval": arm.interval and list(arm.interval),
        "difference": arm.difference and _difference(arm.difference),
        "judgement": found.judgement(offer_id),
    }


def _difference(found: ArmDifference) -> dict[str, Any]:
    low, high = found.interval
    relative = found.relative if found.relative is not None and math.isfinite(found.relative) else None
    return {"value": found.value, "low": low, "high": high, "relative": relative}
