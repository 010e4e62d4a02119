"""Gathers a test's figures as it finishes, so that no later setting, repair or outcome changes its result."""

from typing import Any

from pydantic.alias_generators import to_camel

from models_app.core.inference.control import ControlLift
from models_app.core.inference.lift import Lift
from models_app.health.arms import arms_health
from models_app.health.assessments import Assessment
from models_app.health.control import policy_names, success_noun
from models_app.health.metric_table import metric_table, split_difference
from models_app.health.objective import on_the_objective
from models_app.schemas.base import Schema
from models_app.schemas.reports import MOST_ARMS, FinishReport, ReportedArm, ReportedControl, ReportedLift


def report_of(assessment: Assessment, shipped: str) -> FinishReport:
    model, insights, control = assessment.arms.model, assessment.insights, assessment.control
    if control and control.lift is None:  # a result cannot say that the comparison is still to come
        control = None
    arms = sorted(
        arms_health(assessment, is_final=True),
        key=lambda arm: (arm.offer_id != shipped, arm.estimate is None, -(arm.estimate or 0)),
    )
    arms, policies = on_the_objective(assessment, arms[:MOST_ARMS]), policy_names(model)
    segments = [
        {
            "attribute": found.attribute,
            "values": [
                {"value": each.name, "bestOffer": each.best_offer}
                for each in found.largest
                if each.kind in ("category", "range", "pair")
            ],
        }
        for found in insights.differences
        if found.personalized
    ]
    return FinishReport.parse(
        {
            "name": str(model),
            "startedAt": model.created_at,
            "arms": [
                _fields(ReportedArm, arm) | {"interval": arm.interval and list(arm.interval)} for arm in arms
            ],
            "armCount": assessment.arms.count,
            "lift": _lift(assessment.lift),
            "control": control and _fields(ReportedControl, control) | {"lift": _lift(control.lift)},
            "rewardNoun": success_noun(model),
            "ranked": len(insights.slot_visibility) > 1,
            "segments": segments,
            "table": metric_table(assessment, [arm.offer_id for arm in arms]),
            "difference": split_difference(assessment, shipped),
            "objective": model.settings.objective,
            "seeksAmounts": model.settings.seeks_amounts,
            "policies": policies and list(policies),
        }
    )


def _lift(lift: Lift | ControlLift | None) -> dict[str, Any] | None:
    return None if lift is None else _fields(ReportedLift, lift)


def _fields(schema: type[Schema], source: object) -> dict[str, Any]:
    return {to_camel(name): getattr(source, name) for name in schema.model_fields}
