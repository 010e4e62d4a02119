"""What became of a model's latest outcomes, and of one customer's or recommendation's."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from models_app.ledger.search import find_decisions, with_outcomes
from models_app.models import AlgorithmModel, Decision, RefusedOutcome


@dataclass(frozen=True)
class ReceiptLine:
    at: datetime
    status: str
    name: str | None
    offer_id: str | None
    customer_id: str | None
    recommendation_id: str | None
    note: str | None  # why it was ignored or rejected


def latest_receipts(model: AlgorithmModel, limit: int, *, rejected_only: bool = False) -> list[ReceiptLine]:
    """Newest first."""
    if rejected_only:
        return _refused(model.refusals.filter(status="rejected"), limit)
    stored = model.outcomes.order_by("-id").values_list(
        "received_at", "name", "decision__arm__offer_id", "decision__customer_id", "decision_id", "reason"
    )
    lines = [
        ReceiptLine(at, "ignored" if reason else "recorded", name, offer, customer, decision.hex, reason)
        for at, name, offer, customer, decision, reason in stored[:limit]
    ]
    lines += _refused(model.refusals.all(), limit)
    return sorted(lines, key=lambda line: line.at, reverse=True)[:limit]


def search_ledger(model: AlgorithmModel, text: str, limit: int) -> tuple[list[Decision], list[ReceiptLine]]:
    """The decisions, and the duplicate or rejected outcomes, of this customer or recommendation."""
    ids = list(
        find_decisions(model, customer_ids=[text]).order_by("-id").values_list("id", flat=True)[:limit]
    )
    names = [text]
    with suppress(ValueError):
        ids.append(UUID(text))
        names.append(ids[-1].hex)
    decisions = with_outcomes(find_decisions(model).filter(id__in=ids).order_by("-id"))
    refusals = model.refusals.filter(Q(customer_id=text) | Q(recommendation_id__in=names))
    return list(decisions), _refused(refusals, limit)


def _refused(refusals: QuerySet[RefusedOutcome], limit: int) -> list[ReceiptLine]:
    columns = ("received_at", "status", "name", "offer_id", "customer_id", "recommendation_id", "message")
    return [ReceiptLine(*row) for row in refusals.order_by("-id").values_list(*columns)[:limit]]
