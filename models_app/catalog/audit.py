"""Writes the audit trail: who changed what."""

from models_app.catalog.due import note_change
from models_app.models import AlgorithmModel, AuditEntry, Snapshot


def audit(
    model: AlgorithmModel | None, actor: str, action: str, summary: str, snapshot: Snapshot | None = None
) -> AuditEntry:
    """Records a change, and has the worker refresh the model. The summary must hold no customer id."""
    if model:
        note_change(model.pk)
    key = model.key if model else ""
    return AuditEntry.objects.create(
        model=model, model_key=key, actor=actor, action=action, summary=summary, snapshot=snapshot
    )
