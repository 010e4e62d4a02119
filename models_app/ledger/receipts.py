"""Lists outcomes with their status for the Receipts page: the latest, or those that a search finds."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.db.models import BooleanField, Count, ExpressionWrapper, F, Min, Q, QuerySet, Sum

from models_app.core.ids import tidy_id
from models_app.core.slots import decision_ids
from models_app.ledger.search import find_decisions, with_outcomes
from models_app.ledger.unplaced import unplaced_for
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
    is_unplaced: bool = False
    is_reset: bool = False  # it was recorded, and its arm has been reset since
    is_retracted: bool = False
    measures: dict[str, float] | None = None


class LostRefusals(NamedTuple):
    """How many rejected or duplicate outcomes were counted, but have since been trimmed or erased."""

    status: str
    number: int
    oldest_kept: datetime | None


def latest_receipts(model: AlgorithmModel, limit: int) -> list[ReceiptLine]:
    """A model's latest outcomes of every status, newest first. If it has none, the unplaced ones."""
    stored = model.outcomes.newest_first().values_list(
        "received_at", "name", "decision__arm__offer_id", "decision__customer_id", "decision_id", "reason",
        ExpressionWrapper(Q(reason=None, decision__epoch__lt=F("decision__arm__epoch")), BooleanField()),
        "decision__retractions", "measures",
    )  # fmt: skip
    lines = [
        ReceiptLine(
            at,
            "ignored" if why else "recorded",
            name,
            offer,
            who,
            id_.hex,
            why,
            is_reset=is_reset,
            is_retracted=bool(out),
            measures=measures,
        )
        for at, name, offer, who, id_, why, is_reset, out, measures in stored[:limit]
    ]
    for status in RefusedOutcome.KEPT:
        lines += latest_refusals(model, status, limit)
    return _newest_first(lines)[:limit] or latest_unplaced(model, limit)[:limit]


def latest_refusals(model: AlgorithmModel, status: str, limit: int) -> list[ReceiptLine]:
    return _refused(model.refusals.filter(status=status), limit)


def latest_rejections(model: AlgorithmModel, limit: int) -> list[ReceiptLine]:
    """Up to `limit` from servers and as many from pages, so that junk beacons hide nothing."""
    from_pages = _refused(model.refusals.filter(status="beacon").exclude(code=None), limit)
    return _newest_first(latest_refusals(model, "rejected", limit) + from_pages)


def latest_unplaced(model: AlgorithmModel, limit: int) -> list[ReceiptLine]:
    """Likewise, the rejections that have no model and may have been meant for this one."""
    rows = unplaced_for(model)
    kinds = (_refused(rows.filter(status=status), limit) for status in RefusedOutcome.KEPT_UNPLACED)
    return _newest_first(list(chain(*kinds)))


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
    return list(decisions), _newest_first(lines + _refused(unplaced_for(model).filter(named), limit))


def refusals_gone(model: AlgorithmModel) -> list[LostRefusals]:
    """Counts the rejected and duplicate outcomes that are no longer kept, so no search can find them."""
    counted = model.tallies.aggregate(
        rejected=Sum("rejected", default=0), duplicate=Sum("duplicate", default=0)
    )
    # By code, since a beacon of either kind is kept under the status "beacon".
    kinds = {"rejected": ~Q(code=None), "duplicate": Q(code=None)}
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
            is_unplaced=row.model_id is None,
        )
        for row in refusals.order_by("-id")[:limit]
    ]
