"""The record of every operator's change."""

from models_app.models import AlgorithmModel, AuditEntry, Snapshot


def audit(
    model: AlgorithmModel | None, actor: str, action: str, summary: str, snapshot: Snapshot | None = None
) -> AuditEntry:
    """Records a change. The summary must hold no customer id."""
    key = model.key if model else ""
    return AuditEntry.objects.create(
        model=model, model_key=key, actor=actor, action=action, summary=summary, snapshot=snapshot
    )
