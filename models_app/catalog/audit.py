"""The lock and the record that every operator's change starts with."""

from models_app.catalog.model_queries import unknown_model
from models_app.models import AlgorithmModel, AuditEntry, Snapshot


def lock(model: AlgorithmModel) -> AlgorithmModel:
    """The model as it is now, locked until the transaction ends. `ledger` describes the lock."""
    fresh = AlgorithmModel.objects.select_for_update(no_key=True).filter(pk=model.pk).first()
    if fresh is None:
        raise unknown_model(model.key)
    return fresh


def audit(
    model: AlgorithmModel | None, actor: str, action: str, summary: str, snapshot: Snapshot | None = None
) -> None:
    """Records a change. The summary must hold no customer id."""
    key = model.key if model else ""
    AuditEntry.objects.create(
        model=model, model_key=key, actor=actor, action=action, summary=summary, snapshot=snapshot
    )
