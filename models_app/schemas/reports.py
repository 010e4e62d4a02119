"""The figures of a finished test, as they are stored with its model and held by its export."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from models_app.core import limit_wording
from models_app.core.metrics import Better, Kind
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

    @property
    def is_clear(self) -> bool:
        return not self.low <= 0 <= self.high


class ReportedDifference(ReportedLift):
    offer_id: Label
    baseline: Label


class ReportedOffer(Schema):
    offer_id: Label
    label: Label
    status: Label
    withheld_by: Text = Field(description="The metric whose guardrail withheld it, or blank.")
    comes_back: bool = Field(False, description="It is exhausted only until a limit's window moves on.")

    @property
    def state(self) -> str:
        return limit_wording.state(self.status, self.comes_back)


class ReportedCell(Schema):
    decisions: Total
    mean: Figure | None
    interval: list[Figure] | None = Field(min_length=2, max_length=2)
    difference: ReportedLift | None = Field(description="From the baseline.")
    judgement: Literal["better", "worse"] | None


class ReportedMetric(Schema):
    name: Text
    kind: Kind
    better: Better | None = Field(description="Null if nothing says that it is good or bad.")
    weight: Figure | None = Field(description="In the objective.")
    max_worse: Figure | None
    limit: Figure | None
    since: Moment | None
    covers_every_decision: bool
    arms: dict[Label, ReportedCell] = Field(description="By offer id.")


class MetricTable(Schema):
    baseline: Label | None
    offers: list[ReportedOffer] = Field(min_length=1)
    metrics: list[ReportedMetric] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        offers = sorted(offer.offer_id for offer in self.offers)
        if any(sorted(metric.arms) != offers for metric in self.metrics):
            raise ValueError("each metric's arms must be the table's offers.")
        return self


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
    capped: bool = Field(False, description="Its offer has a limit for each customer, so there is no lift.")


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
    table: MetricTable | None = Field(None, description="The baseline and the reported arms, by metric.")
    difference: ReportedDifference | None = Field(None, description="A fixed split's, in reward.")
    objective: dict[Text, Figure] | None = Field(
        None, description="If it is set, the arms' means and the control's figures are the objective's."
    )
    seeks_amounts: bool | None = Field(None, description="Whether those are amounts, and not rates.")
    policies: list[Text] | None = Field(
        None, min_length=2, max_length=2, description="In words, the model's policy and its challenger."
    )
