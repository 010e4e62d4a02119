"""Requests to score and to respond."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, WithJsonSchema, model_validator

from models_app.errors import KaireonError, Message
from models_app.schemas.base import Schema
from models_app.schemas.types import (
    KEY_PATTERN,
    MAX_ARMS,
    MAX_BULK_ITEMS,
    Count,
    CustomerId,
    FreeJson,
    Id,
    Ids,
    Label,
    Moment,
    Name,
    OutcomeName,
    Reward,
)

DETAILS = frozenset(
    (
        "rank",
        "channel_id",
        "placement_id",
        "creative_id",
        "direction",
        "context",
        "outcome_details",
        "attributes",
    )
)


class ScoreRequest(Schema):
    customer_id: CustomerId | None = None
    offer_ids: Ids | None = Field(None, description="The offers eligible now. Default: every active arm.")
    attributes: FreeJson | None = None
    idempotency_key: Id | None = Field(None, description="A retry with the same key gets the same decision.")
    dry_run: bool = Field(False, description="Store nothing.")
    limit: Count = Field(100, le=MAX_ARMS, description="How many explanations to return.")


class BulkScoreRequest(Schema):
    requests: list[ScoreRequest] = Field(min_length=1, max_length=MAX_BULK_ITEMS, fail_fast=True)


class OutcomeRequest(Schema):
    """An outcome. It names its decision by recommendationId, or by customerId, offerId and idempotencyKey."""

    recommendation_id: Name | None = None
    customer_id: CustomerId | None = None
    offer_id: Id | None = None
    model_key: Name | None = None
    idempotency_key: Id | None = None
    outcome: OutcomeName | None = None
    interaction_type: OutcomeName | None = Field(None, description="Another name for outcome.")
    reward: Reward | None = None
    conversion_value: Reward | None = None
    timestamp: Moment | None = None

    rank: Count | None = Field(None, ge=1, le=1)
    channel_id: Id | None = None
    placement_id: Id | None = None
    creative_id: Id | None = None
    direction: Label | None = None
    context: FreeJson | None = None
    outcome_details: FreeJson | None = None
    attributes: FreeJson | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.interaction_type is not None:
            if self.outcome not in (None, self.interaction_type):
                raise ValueError("interactionType is another name for outcome, so send only one of them.")
            self.outcome = self.interaction_type
        if self.outcome is None and self.reward is None:
            raise ValueError(Message("Send {outcome} (such as click), {reward}, or both."))
        if self.recommendation_id is None:
            if self.customer_id is None:
                raise ValueError("Send recommendationId, or else customerId, offerId and idempotencyKey.")
            if self.offer_id is None and self.model_key is None:
                raise ValueError("Send offerId, or modelKey to use that customer's newest decision.")
            if self.idempotency_key is None:
                raise ValueError(
                    "Without recommendationId, send an idempotencyKey so that a retry counts once."
                )
        return self


class BulkOutcomeRequest(Schema):
    # Items are validated one by one, so that a bad one fails alone.
    outcomes: list[Annotated[Any, WithJsonSchema({"type": "object", "description": "As for respond."})]] = (
        Field(min_length=1, max_length=MAX_BULK_ITEMS)
    )


class Beacon(Schema):
    recommendation_id: Name
    outcome: OutcomeName


class KeylessOutcome(OutcomeRequest):
    """A beacon's outcome, which counts only if the model lists its name in beaconOutcomes."""


@dataclass(frozen=True)
class InvalidOutcome:
    """An outcome that failed validation, with what it says about its model so that the model can show it."""

    error: KaireonError
    recommendation_id: str | None = None
    model_key: str | None = None
    customer_id: str | None = None
    offer_id: str | None = None
    outcome: str | None = None


class _Subject(Schema):
    customer_id: CustomerId | None = None
    offer_id: Id | None = None
    outcome: OutcomeName | None = None


def with_header_key(data: Any, header_key: str | None) -> Any:
    """A body with the Idempotency-Key header as its key, unless it has its own."""
    if header_key and isinstance(data, dict) and data.get("idempotencyKey") is None:
        return {**data, "idempotencyKey": header_key}
    return data


def read_outcome(data: Any, header_key: str | None = None) -> OutcomeRequest | InvalidOutcome:
    try:
        return OutcomeRequest.parse(with_header_key(data, header_key))
    except KaireonError as error:
        return InvalidOutcome(
            error, _reference(data, "recommendationId"), _reference(data, "modelKey"), **_subject(data)
        )


def _subject(data: Any) -> dict[str, str]:
    """Those of the fields that say whose outcome it is that are valid by themselves."""
    valid: dict[str, str] = {}
    for name in ("customerId", "offerId", "outcome") if isinstance(data, dict) else ():
        with suppress(KaireonError):
            valid |= _Subject.parse({name: data.get(name)}).model_dump(exclude_none=True)
    return valid


def _reference(data: Any, field: str) -> str | None:
    value = data.get(field) if isinstance(data, dict) else None
    return value if isinstance(value, str) and KEY_PATTERN.fullmatch(value) else None
