"""Each model's receipts of the last day, and whether its outcomes have come right since they went wrong."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Sum

from models_app.core import clock
from models_app.core.inference.findings.base import ReceiptCounts, Respite
from models_app.core.inference.findings.receipts import LONGEST_RESPITE, MANY_RECEIPTS
from models_app.models import AlgorithmModel, Outcome, RefusedOutcome, Tally

_COUNTS = ("recorded", "duplicate", "ignored", "rejected", "late")
#: This many faults among good outcomes do not mean that the trouble is back.
_STRAYS = 2


def receipt_counts(models: Sequence[AlgorithmModel]) -> dict[int, ReceiptCounts]:
    tallies = Tally.objects.filter(model__in=models, start__gte=clock.utcnow() - timedelta(days=1))
    sums = tallies.values_list("model_id").annotate(*map(Sum, _COUNTS))
    return {model_id: _receipts(model_id, *map(int, counts)) for model_id, *counts in sums}


def _receipts(
    model_id: int, recorded: int, duplicate: int, ignored: int, rejected: int, late: int
) -> ReceiptCounts:
    counts = ReceiptCounts(recorded, duplicate, ignored, rejected, late)
    if max(rejected, late) < MANY_RECEIPTS:
        return counts
    outcomes = Outcome.objects.filter(model_id=model_id).order_by("-id")
    latest = list(outcomes.values_list("received_at", "reason")[: 2 * LONGEST_RESPITE])
    rejections = RefusedOutcome.objects.filter(model_id=model_id, status="rejected").order_by("-id")

    def since(faults: list[datetime]) -> Respite:
        """The faults come newest first."""
        fault = faults[_STRAYS] if len(faults) > _STRAYS else clock.utcnow() - timedelta(days=1)
        good = sum(at > fault and reason is None for at, reason in latest)
        return Respite((clock.utcnow() - fault).total_seconds(), good)

    return counts._replace(
        since_rejected=since(list(rejections.values_list("received_at", flat=True)[: _STRAYS + 1])),
        since_late=since([at for at, reason in latest if reason == "late"]),
    )
