"""The settings `metrics` and `objective`."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from models_app.core.accounting import NOT_PRESENTED
from models_app.core.metrics import MAX_METRICS, Better, Kind, Metric
from models_app.errors import Message
from models_app.schemas.base import Schema
from models_app.schemas.types import Name, OutcomeName, Reward

_Outcomes = Annotated[list[OutcomeName], Field(min_length=1, max_length=32)]


class Guardrail(Schema):
    """An arm that is clearly past either is withheld."""

    max_worse: float | None = Field(None, ge=0, le=1000, description="A share of the baseline's mean.")
    limit: Reward | None = Field(None, description="A mean, in the metric's own unit.")

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.max_worse is None and self.limit is None:
            raise ValueError(Message("send {maxWorse}, {limit}, or both."))
        return self


class MetricBody(Schema):
    """A decision counts from when it is served, or with requireImpression from its first outcome.

    A measure leaves out the decisions without it. In an objective, an offer that never gets a value of the
    metric is only explored.
    """

    kind: Kind | None = Field(None, description="By default a rate, or an amount if the name ends in _value.")
    outcomes: _Outcomes | None = Field(None, description="For a rate or an amount. By default, its name.")
    among: _Outcomes | None = Field(None, description="Only decisions that have one of these count.")
    better: Better | None = Field(
        None, description="By default higher, but lower for a rate of unsubscribe, complaint or refund."
    )
    guardrail: Guardrail | None = None


def _stored_metrics(sent: dict[str, MetricBody]) -> dict[str, Any]:
    _check_distinct(sent)
    stored: dict[str, Any] = {
        name: body.model_dump(by_alias=True, exclude_none=True) for name, body in sent.items()
    }
    for name, setting in stored.items():
        metric = Metric.of(name, setting)
        if metric.kind == "measure" and "outcomes" in setting:
            raise ValueError(f"{name} is a measure, which is sent by its own name. Leave out its outcomes.")
        if NOT_PRESENTED in metric.outcomes:
            raise ValueError(f"{name} cannot use {NOT_PRESENTED}, since such a decision is in no metric.")
        if metric.kind == "rate" and not 0 <= (metric.limit or 0) <= 1:
            raise ValueError(f"{name} is a rate, so its limit is from 0 to 1: 0.02 is 2%.")
    return stored


def _stored_objective(sent: dict[str, float]) -> dict[str, float] | None:
    _check_distinct(sent)
    weights = {name: weight for name, weight in sent.items() if weight}
    if sent and not weights:
        raise ValueError("give a metric a weight other than 0, or send null to seek the reward.")
    return weights or None


def _check_distinct(named: dict[str, Any]) -> None:
    seen: dict[str, str] = {}
    for name in named:
        if (first := seen.setdefault(name.lower(), name)) != name:
            raise ValueError(f"{first} and {name} differ only in letter case, and are one metric.")


Metrics = Annotated[dict[Name, MetricBody], Field(max_length=MAX_METRICS), AfterValidator(_stored_metrics)]
Objective = Annotated[dict[Name, Reward], Field(max_length=MAX_METRICS), AfterValidator(_stored_objective)]
