"""A model's past as its charts show it: ε from the snapshots, and what operators changed."""

from datetime import datetime

from django.db.models import Count, F, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from models_app.models import AlgorithmModel, AuditEntry, Retraction, Snapshot

_POINTS = 200


def epsilon_history(model: AlgorithmModel, start: datetime | None) -> list[tuple[datetime, float]]:
    """ε over time, oldest first, from about 200 evenly spread scheduled snapshots and all the others."""
    snapshots = model.snapshots.filter(taken_at__gte=start) if start else model.snapshots.all()
    spread = snapshots.annotate(
        position=Window(RowNumber(), order_by="taken_at"), total=Window(Count("id"))
    ).annotate(offset=(F("position") - 1) % (F("total") / _POINTS + 1))
    kept = spread.filter(Q(offset=0) | ~Q(reason=Snapshot.SCHEDULED))
    return list(kept.order_by("taken_at").values_list("taken_at", "epsilon"))


def audit_trail(model: AlgorithmModel) -> QuerySet[AuditEntry]:
    return (
        model.audit_entries.select_related("repair").defer("repair__arms", "repair__returned").order_by("-id")
    )


def retractions(model: AlgorithmModel) -> QuerySet[Retraction]:
    return model.retractions.defer("arms").order_by("-id")
