"""The figures of a finished test, as they are stored with its model and held by its export."""

from typing import Annotated

from pydantic import Field

from models_app.schemas.base import Schema
from models_app.schemas.types import FreeJson, Label, Moment, Text

MOST_ARMS = 10
Figure = Annotated[float, Field(ge=-1e100, le=1e100)]
Total = Annotated[int, Field(ge=0, le=10**19)]


class ReportedArm(Schema):
    offer_id: Label
    label: Label
    pulls: Total
    total_reward: Figure
    mean: Figure | None
    interval: list[Figure] | None = Field(min_length=2, max_length=2)
    probability_best: Figure


class ReportedLift(Schema):
    value: Figure
    low: Figure
    high: Figure
    relative: float | None


class ReportedControl(Schema):
    offer_id: Label | None
    policy: FreeJson | None = Field(None, description="The challenger, in place of an offer.")
    share: Figure
    since: Moment | None
    decisions: Total
    mean: Figure | None
    bandit_decisions: Total
    bandit_mean: Figure | None
    lift: ReportedLift | None


class ReportedValue(Schema):
    value: Text
    best_offer: Label


class ReportedSegments(Schema):
    attribute: Text
    values: list[ReportedValue]


class FinishReport(Schema):
    name: Label
    started_at: Moment
    arms: list[ReportedArm] = Field(
        max_length=MOST_ARMS, description="The shipped offer, then the best others."
    )
    arm_count: Total
    lift: ReportedLift | None = Field(description="Over an even split.")
    control: ReportedControl | None
    reward_noun: Label = Field(description="Such as clicks. Blank for amounts.")
    ranked: bool = Field(description="Whether the model served ranked lists.")
    segments: list[ReportedSegments] = Field(
        description="The personalised attributes that changed the best offer."
    )
