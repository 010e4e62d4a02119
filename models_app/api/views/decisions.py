"""Reading the ledger."""

from functools import partial
from typing import Annotated, Any

from pydantic import AliasPath, BeforeValidator, Field

from models_app.api.auth import Caller
from models_app.api.bodies import Document, IsoTime
from models_app.api.endpoint import ApiView, PageQuery, endpoint, page
from models_app.api.openapi import PageOf
from models_app.core.clock import iso
from models_app.core.heavy_visitors import address_name
from models_app.feed.events import DecisionFacts
from models_app.ledger.search import find_decisions, with_outcomes
from models_app.ledger.slots import attributes_of, drawn_among
from models_app.models import AlgorithmModel
from models_app.schemas.repairs import BrowserAddress, TimeRange
from models_app.schemas.types import Name

_EMPTY_AS_NULL = BeforeValidator(lambda text: text or None)


class DecisionQuery(PageQuery, TimeRange):
    customer_id: Name | None = None
    browser_address: BrowserAddress | None = None
    offer_id: Name | None = None


class OutcomeDocument(Document):
    interaction_id: str = Field(validation_alias=AliasPath("id", "hex"))
    outcome: Annotated[str | None, _EMPTY_AS_NULL] = Field(validation_alias="name")
    reward: float | None
    conversion_value: float | None
    measures: dict[str, float] | None
    status: str
    reason: str | None
    matched_by: str
    timestamp: IsoTime | None = Field(validation_alias="happened_at")
    received_at: IsoTime
    details: Annotated[dict[str, Any], BeforeValidator(lambda details: details or {})]


class DecisionDocument(DecisionFacts):
    browserAddress: str | None
    counted: bool
    excluded: str | None
    setAside: bool
    reward: float
    outcomeCount: int
    outcomes: list[OutcomeDocument]


def _decision(offers: dict[int, str], decision: Any) -> DecisionDocument:
    eligible, exclusion = drawn_among(decision), decision.exclusion
    if eligible and not offers.keys() >= set(eligible):
        offers.update(decision.model.arms.values_list("id", "offer_id"))
    return {
        "recommendationId": decision.id.hex,
        "decidedAt": iso(decision.decided_at),
        "offerId": decision.arm.offer_id,
        "customerId": decision.customer_id,
        "attributes": attributes_of(decision),
        "eligibleOfferIds": [offers[arm_id] for arm_id in eligible] if eligible else None,
        "propensity": decision.propensity,
        "explored": decision.explored,
        "listId": decision.list_id,
        "rank": decision.rank,
        "holdout": decision.holdout,
        "details": decision.details,
        "browserAddress": address_name(decision.browser_address),
        "counted": decision.has_result and exclusion is None,
        "excluded": exclusion,
        "setAside": decision.set_aside is not None,
        "reward": decision.reward,
        "outcomeCount": decision.outcome_count,
        "outcomes": [OutcomeDocument.model_validate(outcome) for outcome in decision.listed_outcomes],
    }


class DecisionsView(ApiView):
    @endpoint(
        "listDecisions", tag="Ledger", needs="read", query=DecisionQuery, returns=PageOf(DecisionDocument)
    )
    def get(self, caller: Caller, model: AlgorithmModel, query: DecisionQuery) -> dict[str, Any]:
        """Lists decisions with their first 100 outcomes, newest first."""
        decisions = find_decisions(
            model,
            start=query.start,
            end=query.end,
            customer_ids=[query.customer_id] if query.customer_id else None,
            browser_addresses=[query.browser_address] if query.browser_address else None,
            offer_ids=[query.offer_id] if query.offer_id else None,
        )
        return page(with_outcomes(decisions), query, partial(_decision, {}))
