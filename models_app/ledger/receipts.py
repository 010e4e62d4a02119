"""Lists outcomes with their status for the Receipts page: the latest, or those that a search finds."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Min, Q, QuerySet, Sum

from models_app.core.ids import tidy_id
from models_app.core.slots import decision_ids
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
    is_beacon: bool = False


class LostRefusals(NamedTuple):
    """How many rejected or duplicate outcomes were counted, but have since been trimmed or erased."""

    status: str
    number: int
    oldest_kept: datetime | None


def latest_receipts(model: AlgorithmModel, limit: int) -> list[ReceiptLine]:
    """A model's latest outcomes of every status, newest first. Refused beacons are left out."""
    stored = model.outcomes.newest_first().values_list(
        "received_at", "name", "decision__arm__offer_id", "decision__customer_id", "decision_id", "reason"
    )
    lines = [
        ReceiptLine(at, "ignored" if reason else "recorded", name, offer, customer, decision.hex, reason)
        for at, name, offer, customer, decision, reason in stored[:limit]
    ]
    lines += latest_refusals(model, "rejected", limit) + latest_refusals(model, "duplicate", limit)
    return _newest_first(lines)[:limit]


def latest_refusals(model: AlgorithmModel, status: str, limit: int) -> list[ReceiptLine]:
    return _refused(model.refusals.filter(status=status), limit)


def search_ledger(model: AlgorithmModel, text: str, limit: int) -> tuple[list[Decision], list[ReceiptLine]]:
    """Finds decisions and refused outcomes by customer id, recommendation id or list id."""
    theirs = find_decisions(model, customer_ids=[text]).order_by("-id")
    ids = list(theirs.values_list("id", flat=True)[:limit])
    with suppress(ValueError):
        ids += map(UUID, decision_ids(UUID(text).hex))
    decisions = with_outcomes(find_decisions(model).filter(id__in=ids).order_by("-id"))
    named = Q(customer_id=tidy_id(text)) | Q(recommendation_id__in=[text, *(id_.hex for id_ in ids)])
    lines = [
        line
        for status in RefusedOutcome.KEPT
        for line in _refused(model.refusals.filter(named, status=status), limit)
    ]
    return list(decisions), _newest_first(lines)


def refusals_gone(model: AlgorithmModel) -> list[LostRefusals]:
    """Counts the rejected and duplicate outcomes that are no longer kept, so no search can find them."""
    counted = model.tallies.aggregate(
        rejected=Sum("rejected", default=0), duplicate=Sum("duplicate", default=0)
    )
    # A duplicate beacon is counted as a duplicate, and kept as a beacon without a code.
    kinds = {"rejected": Q(status="rejected"), "duplicate": Q(code=None)}
    gone = []
    for status, kind in kinds.items():
        kept = model.refusals.filter(kind).aggregate(number=Count("*"), oldest=Min("received_at"))
        if counted[status] > kept["number"]:
            gone.append(LostRefusals(status, counted[status] - kept["number"], kept["oldest"]))
    return gone


def _newest_first(lines: list[ReceiptLine]) -> list[ReceiptLine]:
    return sorted(lines, key=attrgetter("at"), reverse=True)


def _refused(refusals: QuerySet[RefusedOutcome], limit: int) -> list[ReceiptLine]:
    return [
        ReceiptLine(
            at=row.received_at,
            status="rejected" if row.code else "duplicate",
            name=row.name,
            offer_id=row.offer_id,
            customer_id=row.customer_id,
            recommendation_id=row.recommendation_id,
            note=row.message,
            is_beacon=row.status == "beacon",
        )
        for row in refusals.order_by("-id")[:limit]
    ]
