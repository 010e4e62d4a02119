"""Requests to score and to respond."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from models_app.core.ids import PLACEHOLDER_IDS
from models_app.core.metrics import MAX_METRICS
from models_app.core.slots import MAX_SLOTS, is_list_id, slot_id
from models_app.errors import KaireonError, Message
from models_app.schemas.base import LightSchema, Schema
from models_app.schemas.types import (
    KEY_PATTERN,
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
_DETAILS = (
    "rank",
    "channel_id",
    "placement_id",
    "creative_id",
    "direction",
    "context",
    "outcome_details",
    "attributes",
)
_details_of, _NO_DETAILS = attrgetter(*_DETAILS), (None,) * len(_DETAILS)
_camel = cache(to_camel)
_LIST_DETAILS = ("channel", "channel_id", "placement", "session_id", "context")


def _as_stored(request: LightSchema, names: tuple[str, ...]) -> str | None:
    given = {_camel(name): value for name in names if (value := getattr(request, name)) is not None}
    return to_json(given).decode() if given else None


def _measures_sent(measures: Any) -> Any:
    """Drops the nulls, and counts the rest before pydantic goes through them."""
    if type(measures) is not dict:
        return measures
    if None in measures.values():
        measures = {name: value for name, value in measures.items() if value is not None}
    if len(measures) > MAX_METRICS:
        raise ValueError(f"send at most {MAX_METRICS} measures.")
    return measures


_Measures = Annotated[
    dict[Name, Reward] | None,
    BeforeValidator(_measures_sent, json_schema_input_type=dict[Name, Reward | None] | None),
    Field(
        description=f"Up to {MAX_METRICS} numbers, by the names of the model's measures. "
        "A decision takes each once. A null is as if not sent."
    ),
]


class DecisionRequest(LightSchema):
    """What score and recommend share."""

    customer_id: CustomerId | None = None
    offer_ids: Annotated[
        Ids | None, Field(description="The offers eligible now. Default: every active arm.")
    ] = None
    attributes: FreeJson | None = None
    idempotency_key: Annotated[
        Id | None, Field(description="A retry with the same key gets the same decision.")
    ] = None
    dry_run: Annotated[bool, Field(description="Store nothing.")] = False
    limit: int = 0  # each kind of request has its own meaning and default

    #: The number of slots in a ranked list. None for a score, whose one decision has no rank.
    slots: ClassVar[int | None] = None
    excluded: ClassVar[list[str]] = []

    def details(self) -> str | None:
        """The fields that are stored but never affect the choice, as JSON."""
        return None


class ScoreRequest(DecisionRequest):
    limit: Annotated[Count, Field(description="How many explanations to return.")] = 100


class RecommendRequest(DecisionRequest):
    model_key: Annotated[Name | None, Field(description="Default: the one active model.")] = None
    limit: Annotated[Rank, Field(description="How many slots to fill.")] = 5
    exclude_offers: Annotated[
        Ids | None, Field(description="Offers to leave out. Unknown ones are ignored.")
    ] = None

    channel: Id | None = None
    channel_id: Id | None = None
    placement: Id | None = None
    session_id: Id | None = None
    context: FreeJson | None = None

    @property
    def slots(self) -> int:  # type: ignore[override]
        return self.limit

    @property
    def excluded(self) -> list[str]:  # type: ignore[override]
        return self.exclude_offers or []

    def details(self) -> str | None:
        return _as_stored(self, _LIST_DETAILS)


class BulkScoreRequest(Schema):
    requests: list[ScoreRequest] = Field(min_length=1, max_length=MAX_BULK_ITEMS, fail_fast=True)


class OutcomeRequest(LightSchema):
    """An outcome. It names its decision by recommendationId, or by customerId, offerId and idempotencyKey."""

    recommendation_id: Name | None = None
    customer_id: CustomerId | None = None
    offer_id: Id | None = None
    model_key: Name | None = None
    idempotency_key: Id | None = None
    outcome: OutcomeName | None = None
    interaction_type: Annotated[OutcomeName | None, Field(description="Another name for outcome.")] = None
    reward: Reward | None = None
    conversion_value: Reward | None = None
    measures: _Measures = None
    timestamp: Moment | None = None

    rank: Annotated[Rank | None, Field(description="The slot, if recommendationId is a list's.")] = None
    channel_id: Id | None = None
    placement_id: Id | None = None
    creative_id: Id | None = None
    direction: Label | None = None
    context: FreeJson | None = None
    outcome_details: FreeJson | None = None
    attributes: FreeJson | None = None

    def __post_init__(self) -> None:
        if self.interaction_type is not None:
            if self.outcome not in (None, self.interaction_type):
                raise ValueError("interactionType is another name for outcome, so send only one of them.")
            self.outcome = self.interaction_type
        if self.outcome is None and self.reward is None:
            self._check_measures_alone()
        if self.recommendation_id is None:
            if self.customer_id is None:
                raise ValueError("Send recommendationId, or else customerId, offerId and idempotencyKey.")
            if self.offer_id is None and self.model_key is None:
                raise ValueError("Send offerId, or modelKey to use that customer's newest decision.")
            if self.idempotency_key is None:
                raise ValueError(
                    "Without recommendationId, send an idempotencyKey so that a retry counts once."
                )
            if self.offer_id is None and self.customer_id in PLACEHOLDER_IDS:
                raise ValueError(
                    f"{self.customer_id} is no customer's id. Send theirs, or the recommendationId."
                )
        elif is_list_id(self.recommendation_id):
            if self.rank is None:
                raise ValueError(
                    Message("That {recommendationId} is a list's. Send a {rank} too, or the slot's own id.")
                )
            self.recommendation_id = slot_id(self.recommendation_id, self.rank)
        if self.customer_id in PLACEHOLDER_IDS:
            self.customer_id = None

    def _check_measures_alone(self) -> None:
        if not self.measures:
            raise ValueError(Message("Send {outcome} (such as click), {reward} or {measures}."))
        if self.conversion_value is not None:
            raise ValueError(Message("Send {conversionValue} with an {outcome}, such as convert."))

    def details(self) -> str | None:
        """The fields that are stored only for the record, as JSON."""
        return None if _details_of(self) == _NO_DETAILS else _as_stored(self, _DETAILS)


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
    """An outcome that failed validation, with any usable ids, so its model's page can list the rejection."""

    error: KaireonError
    recommendation_id: str | None = None
    model_key: str | None = None
    customer_id: str | None = None
    offer_id: str | None = None
    outcome: str | None = None


class _Outcomes(Schema):
    outcomes: list[OutcomeRequest] = Field(fail_fast=True)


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
        return InvalidOutcome(error.detached(), named, _reference(data, "modelKey"), **_subject(data))


def read_outcomes(items: list[Any]) -> Sequence[OutcomeRequest | InvalidOutcome]:
    try:
        return _Outcomes.parse({"outcomes": items}).outcomes
    except KaireonError:
        return list(map(read_outcome, items))


def _subject(data: Any) -> dict[str, str]:
    """Whichever of `customerId`, `offerId` and `outcome` are valid in an otherwise invalid outcome."""
    valid: dict[str, str] = {}
    for name in ("customerId", "offerId", "outcome") if isinstance(data, dict) else ():
        with suppress(KaireonError):
            valid |= _Subject.parse({name: data.get(name)}).model_dump(exclude_none=True)
    return valid


def _reference(data: Any, field: str) -> str | None:
    value = data.get(field) if isinstance(data, dict) else None
    return value if isinstance(value, str) and KEY_PATTERN.fullmatch(value) else None
