"""Reads outcomes together with their decision's offer and customer, for the feed and the export."""

from collections.abc import Collection
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic_core import from_json
from typing_extensions import TypedDict

from models_app.catalog.repair_events import CountingState, counting_state
from models_app.core.accounting import DecisionState
from models_app.core.clock import iso_micros
from models_app.db import sql
from models_app.ledger.queries import read_decisions
from models_app.models.fields import MatchField

_OUTCOMES = f"""SELECT HEX(o.id), HEX(o.decision_id), received_at, happened_at, name, reward,
    conversion_value, worth, reason, {MatchField.SQL}, CAST(details AS text), CAST(measures AS text),
    model_id, CAST(pruned_decision AS text)
    FROM models_app_outcome o WHERE o.id AMONG $uuid"""


class OutcomeRecord(TypedDict):
    interactionId: str
    receivedAt: str
    timestamp: str | None
    recommendationId: str
    decidedAt: str
    customerId: str | None
    offerId: str
    outcome: str | None
    reward: float | None
    conversionValue: float | None
    worth: float | None
    status: str
    reason: str | None
    matchedBy: str
    details: dict[str, Any] | None
    measures: dict[str, float] | None


class AboutDecision(TypedDict):
    """What an outcome's record and event say about its decision. Pruning copies this into the outcome."""

    decidedAt: str
    customerId: str | None
    offerId: str
    state: CountingState


class StoredOutcome(NamedTuple):
    model_id: int
    record: OutcomeRecord
    state: CountingState


def about_decision(decision: DecisionState) -> AboutDecision:
    return {
        "decidedAt": iso_micros(decision.decided_at),
        "customerId": decision.customer_id,
        "offerId": decision.offer_id,
        "state": counting_state(decision),
    }


def read_outcomes(ids: Collection[str]) -> list[StoredOutcome]:
    """The outcomes with these ids that are still stored, oldest first."""
    rows = _rows(ids)
    facts = {decision.id: about_decision(decision) for decision in read_decisions({row[1] for row in rows})}
    # Read again, in case a decision was pruned between the two queries above.
    for row in _rows([row[0] for row in rows if row[1] not in facts]):
        if row[-1]:
            facts[row[1]] = from_json(row[-1])
    return [
        StoredOutcome(row[-2], _record(row[:-2], of), of["state"])
        for row in rows
        if (of := facts.get(row[1]))
    ]


def _rows(ids: Collection[str]) -> list[sql.Row]:
    return sorted(sql.select(_OUTCOMES, list(ids)), key=itemgetter(0)) if ids else []


def _record(row: sql.Row, decision: AboutDecision) -> OutcomeRecord:
    id_, decision_id, received_at, happened_at, name, reward, value, worth, reason, matched_by, *texts = row
    details, measures = (text and from_json(text) for text in texts)
    return {
        "interactionId": id_,
        "receivedAt": iso_micros(received_at),
        "timestamp": None if happened_at is None else iso_micros(happened_at),
        "recommendationId": decision_id,
        "decidedAt": decision["decidedAt"],
        "customerId": decision["customerId"],
        "offerId": decision["offerId"],
        "outcome": name or None,
        "reward": reward,
        "conversionValue": value,
        "worth": worth,
        "status": "ignored" if reason else "recorded",
        "reason": reason,
        "matchedBy": matched_by,
        "details": details,
        "measures": measures,
    }
