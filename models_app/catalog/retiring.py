"""Retiring many arms at once."""

from typing import NamedTuple

from django.db import transaction

from models_app.catalog.arm_queries import unknown_offer
from models_app.catalog.audit import audit
from models_app.catalog.live import read_arms
from models_app.catalog.locks import lock
from models_app.catalog.spellings import Spellings
from models_app.core.wording import counted
from models_app.db.batches import in_batches
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.models import RetireArms

_NAMED_IN_AUDIT = 20


class Retirement(NamedTuple):
    offer_ids: list[str]
    arm_ids: list[int]
    still_active: int


def plan_retirement(model: AlgorithmModel, body: RetireArms) -> Retirement:
    """Selects the arms to retire: those that meet every filter, including scheduled and ended ones."""
    arms = read_arms([model.pk])[model.pk]
    known = {arm.offer_id for arm in arms}
    spellings = Spellings(arm.offer_id for arm in arms)
    only, keep = (set(map(spellings.of, offer_ids or ())) for offer_ids in (body.offer_ids, body.keep))
    # A typing error in `keep` would retire the very arm that it was to spare.
    if unknown := (only | keep) - known:
        raise unknown_offer(model.key, min(unknown))
    allowed = (only or known) - keep
    active = [arm for arm in arms if arm.status != "retired"]
    chosen = [
        arm
        for arm in active
        if arm.offer_id in allowed and (body.max_pulls is None or arm.pulls <= body.max_pulls)
    ]
    return Retirement([arm.offer_id for arm in chosen], [arm.id for arm in chosen], len(active) - len(chosen))


@transaction.atomic
def retire_arms(*, model: AlgorithmModel, body: RetireArms, actor: str) -> Retirement:
    model = lock(model)
    plan = plan_retirement(model, body)
    if count := len(plan.arm_ids):
        for ids in in_batches(plan.arm_ids):
            Arm.objects.filter(id__in=ids).update(status="retired")
        model.save(update_fields=["updated_at"])
        more = f" and {count - _NAMED_IN_AUDIT:,} more" if count > _NAMED_IN_AUDIT else ""
        names = ", ".join(plan.offer_ids[:_NAMED_IN_AUDIT])
        audit(model, actor, "change-arm", f"Retired {counted(count, 'arm')}: {names}{more}.")
    return plan
