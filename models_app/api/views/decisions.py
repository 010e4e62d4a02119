"""Reading the ledger."""

from functools import partial
from typing import Any

from typing_extensions import TypedDict

from models_app.api.endpoint import ApiView, PageQuery, endpoint, page
from models_app.api.openapi import PageOf
from models_app.core.clock import iso, optional_iso
from models_app.ledger.search import find_decisions, with_outcomes
from models_app.models import AlgorithmModel, Decision, Outcome
from models_app.schemas.repairs import TimeRange
from models_app.schemas.types import Name


class DecisionQuery(PageQuery, TimeRange):
    customer_id: Name | None = None
    offer_id: Name | None = None


class OutcomeDocument(TypedDict):
    interactionId: str
    outcome: str | None
    reward: float | None
    conversionValue: float | None
    status: str
    reason: str | None
    matchedBy: str
    timestamp: str | None
    receivedAt: str
    details: dict[str, Any]


class DecisionDocument(TypedDict):
    recommendationId: str
    decidedAt: str
    offerId: str
    customerId: str | None
    attributes: dict[str, Any] | None
    eligibleOfferIds: list[str] | None
    propensity: float | None
    explored: bool | None
    counted: bool
    excluded: str | None
    reward: float
    outcomes: list[OutcomeDocument]


def _outcome(outcome: Outcome) -> OutcomeDocument:
    return {
        "interactionId": outcome.id.hex,
        "outcome": outcome.name or None,
        "reward": outcome.reward,
        "conversionValue": outcome.conversion_value,
        "status": outcome.status,
        "reason": outcome.reason,
        "matchedBy": outcome.matched_by,
        "timestamp": optional_iso(outcome.happened_at),
        "receivedAt": iso(outcome.received_at),
        "details": outcome.details or {},
    }


def _decision(offers: dict[int, str], decision: Decision) -> DecisionDocument:
    eligible, exclusion = decision.eligible_set, decision.exclusion
    if eligible and not offers.keys() >= set(eligible.arm_ids):
        offers.update(decision.model.arms.values_list("id", "offer_id"))
    return {
        "recommendationId": decision.id.hex,
        "decidedAt": iso(decision.decided_at),
        "offerId": decision.arm.offer_id,
        "customerId": decision.customer_id,
        "attributes": decision.attributes,
        "eligibleOfferIds": [offers[arm_id] for arm_id in eligible.arm_ids] if eligible else None,
        "propensity": decision.propensity,
        "explored": decision.explored,
        "counted": decision.settled and exclusion is None,
        "excluded": exclusion,
        "reward": decision.reward,
        "outcomes": [_outcome(outcome) for outcome in decision.outcomes.all()],
    }


class Decisions(ApiView):
    @endpoint(
        "listDecisions", tag="Ledger", needs="read", query=DecisionQuery, returns=PageOf(DecisionDocument)
    )
    def get(self, model: AlgorithmModel, query: DecisionQuery) -> dict[str, Any]:
        """Lists decisions with their outcomes, newest first."""
        decisions = find_decisions(
            model,
            start=query.start,
            end=query.end,
            customer_ids=[query.customer_id] if query.customer_id else None,
            offer_ids=[query.offer_id] if query.offer_id else None,
        )
        return page(with_outcomes(decisions), query, partial(_decision, {}))
