"""The decisions that a repair changed, which can be too many for its event to hold."""

import re

from models_app.catalog.repair_events import RepairedDecision, counting_state
from models_app.core.scope import Scope
from models_app.errors import NotFound
from models_app.ledger.queries import read_decisions
from models_app.models import AlgorithmModel, RepairEvent


def repaired_decisions(event_id: str, after: int, scope: Scope) -> tuple[list[RepairedDecision], int | None]:
    """One page of a repair's decisions, in their present state, and the next page's `after` or None."""
    event = (
        RepairEvent.objects.filter(id=event_id).first() if re.fullmatch("[0-9a-f]{32}", event_id) else None
    )
    model = event and AlgorithmModel.objects.filter(pk=event.model_id).first()
    if event is None or not scope.covers(model.key if model else event.model_key):
        raise NotFound("unknown_event", f"The feed has no repair {event_id[:40]!r}, or has it no longer.")
    batches = event.batches.order_by("id")
    batch = batches.filter(id__gt=after).first()
    if batch is None:
        return [], None
    documents: list[RepairedDecision] = batch.decisions
    present = {each.id: each for each in read_decisions([each["recommendationId"] for each in documents])}
    for document in documents:
        if decision := present.get(document["recommendationId"]):
            document["state"] = counting_state(decision)
        else:  # it was pruned, and the stored copy may predate a reset of its arm
            document["state"]["reset"] = document["state"]["epoch"] = None
    return documents, batch.pk if batches.filter(id__gt=batch.pk).exists() else None
