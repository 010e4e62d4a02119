"""What a change of settings means for the decisions and repairs that came before it."""

from models_app.core import clock
from models_app.core.settings import Settings
from models_app.models import AlgorithmModel, BalanceRepair, SilenceBacklog, SilenceWatch


def follow_settings(model: AlgorithmModel, old: Settings, *, wait_was_chosen: bool) -> None:
    """Call it with the model locked, and holding its new settings."""
    new = model.settings
    if wait_was_chosen:
        SilenceWatch.objects.filter(model=model).delete()
    reaches_more = old.reward_wait_seconds is None or (old.require_impression and not new.require_impression)
    if new.reward_wait_seconds is not None and reaches_more:
        count_waiting_decisions(model, from_id=clock.lowest_id(0))
    if new.control != old.control:  # the two sides are compared from here on
        model.control_changed_at = clock.utcnow()
    if new.reward_type != old.reward_type:
        model.repairs.filter(state=BalanceRepair.State.APPLIED).update(
            obstacle="the reward type has changed since, and rewards of the two types cannot be added"
        )


def count_waiting_decisions(model: AlgorithmModel, *, from_id: str) -> None:
    """Has the worker count the silence of the decisions already made, from this id on."""
    SilenceBacklog.objects.update_or_create(
        model=model, defaults={"started_at": clock.now(), "from_id": from_id}
    )
