"""Health and time series."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import AliasPath, BeforeValidator, Field
from typing_extensions import TypedDict

from models_app.api.auth import Caller
from models_app.api.bodies import Document, IsoTime
from models_app.api.endpoint import FROM_TEXT, ApiView, endpoint
from models_app.core.clock import iso
from models_app.core.inference.control import ControlLift
from models_app.core.inference.lift import Lift
from models_app.core.metrics import Better, Kind
from models_app.health.limits import LimitUse
from models_app.health.report import model_health
from models_app.health.timeseries import Series, find_metric, timeseries
from models_app.models import AlgorithmModel
from models_app.schemas.repairs import TimeRange
from models_app.schemas.types import Label


class LimitUseDocument(Document):
    of: str
    max: float
    seconds: float | None = None
    per_customer: bool = False
    used: float | None = Field(description="Within the window, if any. Null for a limit per customer.")


def _with_use(use: LimitUse) -> dict[str, Any]:
    return {**use.limit.setting, "per_customer": use.limit.meter.per_customer, "used": use.used}


class ArmHealthDocument(Document):
    offer_id: str
    status: str
    pulls: int
    total_reward: float
    mean: float | None
    interval: tuple[float, float] | None
    estimate: float | None = Field(description="Its reward now, for the same visitors as every other arm.")
    estimate_note: str = Field(description="Why the estimate is not the mean. Blank if they agree.")
    confidence: float
    probability: float
    probability_best: float
    awaiting: int
    limits: list[Annotated[LimitUseDocument, BeforeValidator(_with_use)]] = Field(
        description="Its own, and then the model's."
    )


class BestDocument(Document):
    offer_id: str
    expected_loss: float = Field(description="From shipping this offer, as a share of the best arm's reward.")


class SegmentValueDocument(Document):
    value: str = Field(validation_alias="name")
    kind: Literal["category", "range", "missing", "other", "pair"]
    share: float
    best_offer: str
    estimates: dict[str, float] = Field(description="By offer id.")


class SegmentsDocument(Document):
    attribute: str
    personalized: bool
    clear: bool = Field(description="Whether it clearly changes the best offer.")
    gain: float = Field(
        description="The relative gain from serving each value its best offer, over one offer for all."
    )
    values: list[SegmentValueDocument]


class VisitorsDocument(Document):
    attribute: str
    value: str = Field(description="As in `segments`.")


class FeatureValueDocument(Document):
    value: str | bool | int | float = Field(description="As the offers have it, or words for several values.")
    kind: Literal["category", "number", "range", "missing", "other"]
    effect: float = Field(description="As a share of the average offer's reward: 0.12 is 12% above it.")
    interval: tuple[float, float] = Field(description="95%, for a single look.")
    preferred_by: list[VisitorsDocument] = Field(description="Who clearly likes it more than others do.")
    active: bool = Field(description="Whether an active offer has it. The others come last.")


class FeatureDocument(Document):
    name: str
    values: list[FeatureValueDocument]


class RewardDelayDocument(Document):
    median: float = Field(description="Seconds from a decision until its reward is received.")
    p90: float


class RepairDocument(Document):
    action: str
    values: dict[str, Any]


class FindingDocument(Document):
    code: str
    severity: Literal["critical", "warning"]
    message: str
    offer_id: str | None
    repair: RepairDocument | None


class VerdictDocument(Document):
    state: Literal["undecided", "winner"]
    offer_id: str | None


class LiftDocument(Document):
    value: float
    interval: tuple[float, float]
    baseline: float
    relative: float | None
    decisions: int


class ControlLiftDocument(Document):
    value: float = Field(description="What the bandit earned over the control, per decision.")
    interval: tuple[float, float] = Field(description="95%, however often it is looked at.")
    relative: float | None


def _with_interval(lift: Lift | ControlLift) -> dict[str, Any]:
    return {**vars(lift), "interval": (lift.low, lift.high), "relative": lift.relative}


class ControlDocument(Document):
    offer_id: str | None = Field(description="Null if a challenger serves the held-out side.")
    policy: dict[str, Any] | None = Field(description="The challenger.")
    decisions: int = Field(description="The control group's decisions.")
    mean: float | None
    bandit_decisions: int
    bandit_mean: float | None
    capped: bool
    lift: Annotated[ControlLiftDocument, BeforeValidator(_with_interval)] | None


class DifferenceDocument(Document):
    value: float = Field(description="The offer's mean minus the baseline's, like for like.")
    relative: float | None = Field(description="As a share of the baseline's mean.")
    interval: tuple[float, float] = Field(description="95%, however often it is looked at.")


class ArmMetricDocument(Document):
    decisions: int
    mean: float | None
    interval: tuple[float, float] | None
    difference: DifferenceDocument | None


class MetricDocument(Document):
    name: str = Field(validation_alias=AliasPath("metric", "name"))
    kind: Kind = Field(validation_alias=AliasPath("metric", "kind"))
    better: Better = Field(validation_alias=AliasPath("metric", "better"))
    since: IsoTime | None = Field(description="Set if older decisions were pruned before it was added.")
    arms: dict[str, ArmMetricDocument] = Field(description="By offer id.")


class SlotDocument(Document):
    rank: int
    visibility: float = Field(description="What an offer earns here, against the top slot.")


class AmountDocument(Document):
    decisions: int
    outcomes: int
    bytes: int = Field(description="An estimate, with the indexes.")


class StorageDocument(Document):
    stored: AmountDocument
    last_day: AmountDocument = Field(description="What the last 24 hours added, before any pruning.")
    levels_off_at: int | None = Field(
        description="The bytes that `stored` settles at, at the rate of `lastDay`. Null without retention."
    )
    fingerprint_bytes: int = Field(description="An estimate of what is kept of pruned customers and keys.")
    pruned_decisions: int
    pruned_before: IsoTime | None


class HealthDocument(Document):
    effective_epsilon: float
    total_pulls: int
    leader: str | None
    best: BestDocument | None
    arms: list[ArmHealthDocument]
    still_counting: bool = Field(
        description="A long repair is under way, so the arms' counts have yet to take in all of it."
    )
    segments: list[SegmentsDocument]
    features: list[FeatureDocument] = Field(description="Empty until a fit describes the offers as they are.")
    reward_delay: RewardDelayDocument | None
    findings: list[FindingDocument]
    verdict: VerdictDocument
    verdict_note: str = Field(validation_alias=AliasPath("verdict", "note"))
    lift: Annotated[LiftDocument, BeforeValidator(_with_interval)] | None
    control: ControlDocument | None
    baseline: str | None
    metrics: list[MetricDocument]
    slots: list[SlotDocument]
    outcomes: dict[str, int]
    storage: StorageDocument
    diagnosed_at: IsoTime | None


class ArmPeriodDocument(TypedDict):
    pulls: int
    totalReward: float
    decisions: NotRequired[Annotated[int, Field(description="Those that have a value of `metric`.")]]
    total: NotRequired[Annotated[float, Field(description="The sum of those values.")]]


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
    metric: Label | None = Field(None, description="A metric's name, as in health, to get its sums too.")


def _arm_period(arm: Series, index: int, *, with_metric: bool) -> ArmPeriodDocument:
    document: ArmPeriodDocument = {"pulls": arm.pulls[index], "totalReward": arm.rewards[index]}
    if with_metric:
        document["decisions"], document["total"] = arm.decisions[index], arm.totals[index]
    return document


class HealthView(ApiView):
    @endpoint("getHealth", tag="Health", needs="read", returns=HealthDocument)
    def get(self, caller: Caller, model: AlgorithmModel) -> HealthDocument:
        """Says whether there is a winner, what the model has gained, and what is wrong."""
        return HealthDocument.model_validate(model_health(model, every_arm=True))


class TimeseriesView(ApiView):
    @endpoint("getTimeseries", tag="Health", needs="read", query=TimeseriesQuery, returns=TimeseriesDocument)
    def get(self, caller: Caller, model: AlgorithmModel, query: TimeseriesQuery) -> TimeseriesDocument:
        """Gives each arm's pulls, rewards and any one metric by period of decision time, oldest first."""
        charted = None if query.metric is None else find_metric(model, query.metric)
        series = timeseries(model, query.start, query.end, query.points, charted=charted)
        return {
            "data": [
                {
                    "start": iso(start),
                    "end": iso(end),
                    "arms": {
                        str(arm.offer_id): _arm_period(arm, index, with_metric=bool(charted))
                        for arm in series.arms
                        if arm.pulls[index] or arm.decisions[index]
                    },
                }
                for index, (start, end) in enumerate(zip(series.starts, series.ends, strict=True))
            ]
        }
