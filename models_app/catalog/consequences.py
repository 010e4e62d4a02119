"""What a change of settings means for the decisions and repairs that came before it."""

from uuid import UUID

from models_app.catalog.repair_events import COUNT_SILENCE
from models_app.core import clock
from models_app.core.settings import Settings
from models_app.core.wording import named
from models_app.models import AlgorithmModel, BalanceRepair


def follow_settings(model: AlgorithmModel, old: Settings, *, wait_was_chosen: bool) -> list[str]:
    """Applies the side effects of changed settings. The model is locked, and already has the new ones.

    Returns notes for the audit trail.
    """
    new, notes = model.settings, []
    if wait_was_chosen:
        model.silence_check_at = None
        model.save(update_fields=["silence_check_at"])
    covers_more_decisions = old.reward_wait_seconds is None or (
        old.require_impression and not new.require_impression
    )
    if new.reward_wait_seconds is not None and covers_more_decisions:
        count_earlier_silence(model, after=UUID(int=0))
    if new.control != old.control:  # the comparison with the control group restarts
        model.control_changed_at = clock.utcnow()
    if new.guarded.keys() != old.guarded.keys():
        freed = model.arms.exclude(withheld_by__in=["", *new.guarded])
        notes = [
            f"released {named(arm.offer_id)}, since the guardrail on {arm.withheld_by} is gone"
            for arm in freed
        ]
        freed.update(withheld_by="")
    if new.reward_type != old.reward_type:
        model.repairs.filter(state=BalanceRepair.State.APPLIED).update(
            obstacle="the reward type has changed since, and rewards of the two types cannot be added"
        )
    return notes


def count_earlier_silence(model: AlgorithmModel, *, after: UUID) -> None:
    """Queues a repair that starts the wait of unanswered decisions after this id. Hold the model's lock."""
    model.repair_runs.filter(action=COUNT_SILENCE).delete()
    model.repair_runs.create(action=COUNT_SILENCE, cursor=after)
