"""An outcome with its decision's offer and customer, as the feed and the export give it."""

from collections.abc import Collection
from operator import itemgetter
from typing import Any

from pydantic_core import from_json
from typing_extensions import TypedDict

from models_app.core.accounting import DecisionState
from models_app.core.clock import iso_micros
from models_app.db import sql
from models_app.ledger.queries import read_decisions
from models_app.models.fields import MatchField

_OUTCOMES = f"""SELECT HEX(o.id), HEX(o.decision_id), received_at, happened_at, name, reward,
    conversion_value, worth, reason, {MatchField.SQL}, CAST(details AS text)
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


def read_outcomes(ids: Collection[str]) -> list[tuple[OutcomeRecord, DecisionState]]:
    """Those that are still there, oldest first."""
    rows = sorted(sql.select(_OUTCOMES, list(ids)), key=itemgetter(0)) if ids else []
    decisions = {decision.id: decision for decision in read_decisions({row[1] for row in rows})}
    return [(_record(row, decisions[row[1]]), decisions[row[1]]) for row in rows if row[1] in decisions]


def _record(row: sql.Row, decision: DecisionState) -> OutcomeRecord:
    id_, _, received_at, happened_at, name, reward, conversion_value, worth, reason, matched_by, details = row
    return {
        "interactionId": id_,
        "receivedAt": iso_micros(received_at),
        "timestamp": None if happened_at is None else iso_micros(happened_at),
        "recommendationId": decision.id,
        "decidedAt": iso_micros(decision.decided_at),
        "customerId": decision.customer_id,
        "offerId": decision.offer_id,
        "outcome": name or None,
        "reward": reward,
        "conversionValue": conversion_value,
        "worth": worth,
        "status": "ignored" if reason else "recorded",
        "reason": reason,
        "matchedBy": matched_by,
        "details": details and from_json(details),
    }
