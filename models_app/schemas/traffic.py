"""Requests to score and to respond."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from models_app.core.slots import MAX_SLOTS, is_list_id, slot_id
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
    whole,
)

Rank = Annotated[int, Field(ge=1, le=MAX_SLOTS), BeforeValidator(whole)]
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
_LIST_DETAILS = ("channel", "channel_id", "placement", "session_id", "context")


class DecisionRequest(Schema):
    """What score and recommend share."""

    customer_id: CustomerId | None = None
    offer_ids: Ids | None = Field(None, description="The offers eligible now. Default: every active arm.")
    attributes: FreeJson | None = None
    idempotency_key: Id | None = Field(None, description="A retry with the same key gets the same decision.")
    dry_run: bool = Field(False, description="Store nothing.")
    limit: int

    @property
    def slots(self) -> int | None:
        """The most that its list may have. None for a score, whose one decision has no rank."""
        return None

    @property
    def excluded(self) -> list[str]:
        return []

    def details(self) -> str | None:
        """What is only stored, as JSON."""
        return None


class ScoreRequest(DecisionRequest):
    limit: Count = Field(100, le=MAX_ARMS, description="How many explanations to return.")


class RecommendRequest(DecisionRequest):
    model_key: Name | None = Field(None, description="Default: the one active model.")
    limit: Rank = Field(5, description="How many slots to fill.")
    exclude_offers: Ids | None = Field(None, description="Offers to leave out. Unknown ones are ignored.")

    channel: Id | None = None
    channel_id: Id | None = None
    placement: Id | None = None
    session_id: Id | None = None
    context: FreeJson | None = None

    @property
    def slots(self) -> int:
        return self.limit

    @property
    def excluded(self) -> list[str]:
        return self.exclude_offers or []

    def details(self) -> str | None:
        given = {name for name in _LIST_DETAILS if getattr(self, name) is not None}
        return self.model_dump_json(include=given, by_alias=True) if given else None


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

    rank: Rank | None = Field(None, description="The slot, if recommendationId is a list's.")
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
        elif is_list_id(self.recommendation_id):
            if self.rank is None:
                raise ValueError(
                    Message("That {recommendationId} is a list's. Send a {rank} too, or the slot's own id.")
                )
            self.recommendation_id = slot_id(self.recommendation_id, self.rank)
        return self


class BulkOutcomeRequest(Schema):
    # Items are validated one by one, so that a bad one fails alone.
    outcomes: list[Annotated[Any, WithJsonSchema({"type": "object", "description": "As for respond."})]] = (
        Field(min_length=1, max_length=MAX_BULK_ITEMS)
    )


class Beacon(Schema):
    recommendation_id: Name
    outcome: OutcomeName
    rank: Rank | None = None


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
        named = _reference(data, "recommendationId")
        if named and is_list_id(named):  # its top slot tells which model should show the rejection
            named = slot_id(named, 1)
        return InvalidOutcome(error, named, _reference(data, "modelKey"), **_subject(data))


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
