"""Counts each model's receipts of the last day, and the good outcomes since its rejected or late ones."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet, Sum

from models_app.core import clock
from models_app.core.inference.findings.receipts import (
    MANY_RECEIPTS,
    MOST_TO_CLEAR,
    ReceiptCounts,
    SinceFault,
)
from models_app.models import AlgorithmModel, Outcome, RefusedOutcome, Tally

_COUNTS = ("recorded", "duplicate", "ignored", "rejected", "late")
#: The newest few rejected or late outcomes are ignored, so that a stray one does not reopen a finding.
_STRAYS = 2
_Rows = list[tuple[datetime, str | None]]


def receipt_counts(models: Sequence[AlgorithmModel]) -> dict[int, ReceiptCounts]:
    tallies = Tally.objects.filter(model__in=models, start__gte=clock.utcnow() - timedelta(days=1))
    sums = tallies.values_list("model_id").annotate(*map(Sum, _COUNTS))
    counts = {model_id: ReceiptCounts(*row) for model_id, *row in sums}
    troubled = [model_id for model_id in counts if has_many_faults(counts[model_id])]
    outcomes = _latest(Outcome.objects.newest_first(), troubled, 2 * MOST_TO_CLEAR, "reason")
    rejected = RefusedOutcome.objects.filter(status="rejected").order_by("-id")
    rejections = _latest(rejected, troubled, _STRAYS + 1, "status")
    return counts | {id_: _with_recovery(counts[id_], outcomes[id_], rejections[id_]) for id_ in troubled}


def has_many_faults(counts: ReceiptCounts) -> bool:
    """Whether enough outcomes were rejected or late for a finding to be possible."""
    return max(counts.rejected, counts.late) >= MANY_RECEIPTS


def _latest(rows: QuerySet[Any], model_ids: list[int], count: int, column: str) -> dict[int, _Rows]:
    """The time and `column` of each model's newest `count` rows, in one query. Pass `rows` newest first."""
    found: dict[int, _Rows] = {model_id: [] for model_id in model_ids}
    parts = [
        rows.model.objects.filter(id__in=rows.filter(model_id=model_id).values("id")[:count]).values_list(
            "received_at", "model_id", column
        )
        for model_id in model_ids
    ]
    if parts:
        for at, model_id, value in sorted(
            parts[0].union(*parts[1:], all=True), key=itemgetter(0), reverse=True
        ):
            found[model_id].append((at, value))
    return found


def _with_recovery(counts: ReceiptCounts, latest: _Rows, rejections: _Rows) -> ReceiptCounts:
    def since(faults: list[datetime]) -> SinceFault:
        """`faults` has the times of the rejected or late outcomes, newest first."""
        fault = faults[_STRAYS] if len(faults) > _STRAYS else clock.utcnow() - timedelta(days=1)
        good = sum(at > fault and reason is None for at, reason in latest)
        return SinceFault((clock.utcnow() - fault).total_seconds(), good)

    return counts._replace(
        since_rejected=since([at for at, _ in rejections]),
        since_late=since([at for at, reason in latest if reason == "late"]),
    )
