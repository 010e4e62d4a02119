"""The arguments, results and errors of the client's calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict

Json = dict[str, Any]


class ApiError(Exception):
    """A call that failed. `code` is for programs, and `message` names the cause."""

    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        super().__init__(code, message, status)
        self.code, self.message, self.status = code, message, status

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Unavailable(ApiError):
    """The service gave no answer in time, or failed. The request may or may not have taken effect."""


@dataclass(frozen=True)
class Decision:
    """The offer to show. A fallback or a dry run has no `recommendation_id`: nothing was decided."""

    offer_id: str
    recommendation_id: str | None = None
    propensity: float | None = None
    score: float | None = None
    explored: bool = False
    epsilon: float | None = None
    explanations: list[Json] = field(default_factory=list, hash=False, repr=False)
    fallback: bool = False
    label: str = ""
    payload: Any = field(default=None, hash=False)
    holdout: bool = False
    rank: int | None = None  # in its list
    #: For a dry run: why each other offer was not eligible.
    excluded: dict[str, str] = field(default_factory=dict, hash=False, repr=False)
    #: For a fallback: the code of the error that it stands in for.
    fallback_reason: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class RankedList:
    """The offers to show, from the top. Report on a slot's own decision, or on this id with a `rank`."""

    decisions: tuple[Decision, ...]
    recommendation_id: str | None = None
    holdout: bool = False
    fallback: bool = False


@dataclass(frozen=True)
class Receipt:
    status: Literal["recorded", "duplicate", "ignored"]
    reason: str | None
    matched_by: str
    interaction_id: str
    recommendation_id: str
    model_key: str
    offer_id: str
    reward: float


@dataclass(frozen=True)
class EventPage:
    """One page of the feed, as the API's JSON. Store `cursor` in the same transaction as the events."""

    events: list[Json]
    cursor: str
    has_more: bool


class ScoreRequest(TypedDict, total=False):
    customer_id: str | int | None
    offer_ids: Sequence[str | int] | None
    attributes: Json | None
    idempotency_key: str | None
    dry_run: bool
    limit: int


class RecommendRequest(ScoreRequest, total=False):
    """`limit` is the number of slots."""

    exclude_offers: Sequence[str | int] | None
    channel: str | None
    channel_id: str | None
    placement: str | None
    session_id: str | None
    context: Json | None


class OutcomeFields(TypedDict, total=False):
    rank: int | None
    reward: float | None
    conversion_value: float | None
    measures: dict[str, float | None] | None
    timestamp: datetime | str | None
    idempotency_key: str | None
    customer_id: str | int | None
    offer_id: str | int | None
    model_key: str | None
    channel_id: str | None
    placement_id: str | None
    creative_id: str | None
    direction: str | None
    context: Json | None
    outcome_details: Json | None
    attributes: Json | None


class Outcome(OutcomeFields, total=False):
    """An item of `respond_bulk`. Leave `decision` out to name it by customer."""

    decision: Decision | RankedList | str | None
    outcome: str | None


class ArmFields(TypedDict, total=False):
    """An arm's optional fields. In `change_arm`, None clears a field."""

    label: str | None
    payload: Any
    features: Mapping[str, str | bool | float | None] | None
    audience: Json | None
    limits: Sequence[Json] | None  # as the API spells them: of, max, seconds and perCustomer
    starts_at: datetime | str | None
    ends_at: datetime | str | None
    weight: float | None


class RetireFields(TypedDict, total=False):
    offer_ids: Sequence[str | int] | None
    keep: Sequence[str | int] | None
    max_pulls: int | None
    dry_run: bool


class RetractFields(TypedDict, total=False):
    start: datetime | str | None
    end: datetime | str | None
    customer_ids: list[str] | None
    browser_addresses: list[str] | None
    offer_ids: list[str] | None
    recommendation_ids: list[str] | None
    dry_run: bool
