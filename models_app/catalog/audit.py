"""The record of every operator's change."""

from models_app.catalog.changes import note_change
from models_app.models import AlgorithmModel, AuditEntry, Lane, Snapshot


def audit(
    model: AlgorithmModel | None, actor: str, action: str, summary: str, snapshot: Snapshot | None = None
) -> AuditEntry:
    """Records a change, and tells the sweeps of it. The summary must hold no customer id."""
    if model:
        # Models are created and archived by the thousand, and nobody waits for what follows from that.
        can_wait = action == "create" or model.status == "archived"
        note_change(model.pk, lane=Lane.BACKGROUND if can_wait else None)
    key = model.key if model else ""
    return AuditEntry.objects.create(
        model=model, model_key=key, actor=actor, action=action, summary=summary, snapshot=snapshot
    )
