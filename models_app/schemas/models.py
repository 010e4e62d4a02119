"""Requests that create or change models and arms."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from models_app.core.balances import Balance, Corrections
from models_app.core.finishing import Reason
from models_app.core.settings import MAX_REWARD, Goal
from models_app.errors import Message
from models_app.schemas.base import Schema
from models_app.schemas.config import Config, setting_type
from models_app.schemas.features import Factors, Features
from models_app.schemas.limits import AudienceBody, Limits
from models_app.schemas.reports import FinishReport
from models_app.schemas.types import (
    MAX_COUNT,
    MIN_PSEUDO_COUNT,
    Count,
    Id,
    Ids,
    Key,
    Label,
    ModelType,
    Moment,
    Name,
    PayloadJson,
    Text,
)

ModelStatus = Literal["active", "draft", "paused", "finished", "archived"]
ArmStatus = Literal["active", "retired"]
PseudoCount = Annotated[float, Field(ge=MIN_PSEUDO_COUNT, le=MAX_COUNT)]
MAX_WEIGHT = 1e9
_MAX_TOTAL = MAX_COUNT * MAX_REWARD


class Prior(Schema):
    """Beta pseudo-counts: alpha successes and beta failures."""

    alpha: PseudoCount
    beta: PseudoCount


class ArmContent(Schema):
    """What an offer shows, and when. Null removes a field's value.

    Outside its dates, it keeps its counts and still takes outcomes.
    """

    label: Label | None = None
    payload: PayloadJson = Field(None, description="Any JSON, up to 16 KB. Score returns it.")
    features: Features | None = Field(
        None, description="What it is like: up to 16 names, each with a text, boolean or number."
    )
    audience: AudienceBody | None = Field(
        None, description="Who may get it: for each attribute, a list of values or a range with min and max."
    )
    limits: Limits | None = Field(None, description="Caps, stock and budgets, beside those in config.")
    starts_at: Moment | None = Field(None, description="It is not eligible before this.")
    ends_at: Moment | None = Field(None, description="It is not eligible from this on.")
    weight: float | None = Field(
        None, ge=0, le=MAX_WEIGHT, description="Its part of a fixed split, against the others'. Null is 1."
    )


class ArmChange(ArmContent):
    status: ArmStatus | None = Field(None, description="Sent alone, active also releases a withheld arm.")


class NewArm(ArmContent):
    offer_id: Id
    prior: Prior | None = None


class RetireArms(Schema):
    """Retires the active arms that meet every filter."""

    offer_ids: Ids | None = Field(None, min_length=1, description="Only these.")
    keep: Ids | None = Field(None, min_length=1, description="All but these.")
    max_pulls: Count | None = Field(None, description="Only those with at most this many pulls.")
    dry_run: bool = False

    @model_validator(mode="after")
    def _has_a_filter(self) -> Self:
        if self.offer_ids is None and self.keep is None and self.max_pulls is None:
            raise ValueError(Message("Send at least one of {offerIds}, {keep} and {maxPulls}."))
        return self


class ArmState(ArmChange):
    """An arm with its counts. Those set aside lag behind a flood: for an exact copy, retract it first."""

    pulls: Count | None = None
    waiting: Count = Field(0, description="An opening balance counts these as more pulls, with no reward.")
    total_reward: float | None = Field(None, ge=-_MAX_TOTAL, le=_MAX_TOTAL)
    total_squared_reward: float | None = Field(
        None, ge=0, le=_MAX_TOTAL * MAX_REWARD, description="Gives continuous rewards their spread."
    )
    set_aside_pulls: Count = Field(
        0, description="Heavy visitors' part, which an opening balance leaves out."
    )
    set_aside_reward: float = Field(0, ge=-_MAX_TOTAL, le=_MAX_TOTAL)
    set_aside_squared_reward: float = Field(0, ge=0, le=_MAX_TOTAL * MAX_REWARD)
    prior: Prior | None = None
    alpha: float | None = Field(None, description="With beta and no pulls, another way to give the prior.")
    beta: float | None = None
    withheld_by: Name | None = Field(None, description="A guardrail's metric. It counts for a new arm only.")
    retired_by_factors: bool = Field(False, description="It left the layout, and comes back with its values.")

    def without(self, *names: str) -> Self:
        """As if these fields, whose default is None, had not been sent."""
        copy = self.model_copy(update=dict.fromkeys(names))
        copy.model_fields_set.difference_update(names)
        return copy

    def opening(self, continuous: bool) -> Balance:
        counts = Balance(self.pulls or 0, self.total_reward or 0.0, self.total_squared_reward)
        set_aside = self.set_aside_pulls, self.set_aside_reward, self.set_aside_squared_reward
        return Corrections(self.waiting, *set_aside).applied_to(counts, continuous)

    @model_validator(mode="after")
    def _alpha_and_beta_are_a_prior(self) -> Self:
        if self.pulls is None and (self.alpha is not None or self.beta is not None):
            if self.prior is not None:
                raise ValueError("send either prior, or alpha and beta.")
            alpha, beta = (1.0 if value is None else value for value in (self.alpha, self.beta))
            if not all(MIN_PSEUDO_COUNT <= value <= MAX_COUNT for value in (alpha, beta)):
                raise ValueError("send alpha and beta from 1e-9 to 1e15.")
            self.prior = Prior(alpha=alpha, beta=beta)
        return self


class ModelState(Schema):
    arms: dict[Name, ArmState] = Field(default_factory=dict)
    epsilon: setting_type("epsilon") | None = None  # type: ignore[valid-type]
    decay_rate: setting_type("decayRate") | None = None  # type: ignore[valid-type]
    total_pulls: Count | None = None
    opening_is_uneven: bool = Field(
        False, description="The counts sent with it are not like for like, and will name no winner."
    )


class Finish(Schema):
    offer_id: Id | None = Field(None, description="Left out, the best is shipped.")


class Result(Schema):
    finished_at: Moment
    reason: Reason
    proven: bool
    was_best: bool
    expected_loss: float | None = Field(ge=0, le=1)
    decisions: Count


class ModelBody(Schema):
    """A new model, or a partial change to one. What GET returned can be sent back.

    Without `updatedAt`, changing the counts of an arm that has pulls is a 409. `epsilon` and `decayRate` are
    in both `config` and `modelState`: change either, since two different changes are a 400. `totalPulls` is
    the sum of the arms' pulls, plus any excess given on create. `lastLearnedAt` is the time of the last
    recorded outcome.

    A combination's features and payload come from `factors`, and sending others is a 400. If its values come
    back, so does it, unless you retired it yourself or a guardrail withholds it. An import into an existing
    model leaves its factors as they are.
    """

    key: Key | None = None
    name: Label | None = None
    description: Text | None = None
    model_type: ModelType | None = Field(
        None, description="A new model is auto, unless the body names epsilon, decayRate or initialValue."
    )
    goal: Goal | None = Field(None, description="On create only. Fills in settings that the body leaves out.")
    status: ModelStatus | None = None
    config: Config | None = None
    model_state: ModelState | None = None
    factors: Factors | None = Field(
        None,
        description="A layout's parts, each with its values. Every combination is an arm, up to 1,000. "
        "In a change, a factor that is not named stays, and null drops one.",
    )
    updated_at: Label | None = Field(None, description="If present, existing arms' counts are ignored.")

    # A finished model's export holds these. They count on create only.
    shipped_offer: Id | None = None
    shipped_by_segment: bool | None = None
    result: Result | None = None
    report: FinishReport | None = None

    # Accepted, and without effect.
    id: Label | None = None
    created_at: Label | None = None
    last_learned_at: Label | None = None
    last_trained_at: Label | None = None
    verdict: Any = None
    worst_finding: Any = None
    auto_learn: bool | None = None
    learn_mode: Label | None = None
    learn_schedule: Label | dict[str, Any] | None = None
    version: Any = None
    metrics: Any = None
    metrics_history: Any = None
    training_samples: Any = None
    registry_status: Any = None
    predictors: Any = None
    learning_config: Any = None
    outcome_weights: Any = None
    target_field: Any = None
    target_schema_key: Any = None
