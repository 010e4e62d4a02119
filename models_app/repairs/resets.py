"""Resets and restores. Each is recorded, so that it can be undone."""

from typing import NamedTuple

from django.db import transaction

from models_app.catalog.arm_queries import get_arm
from models_app.catalog.arms import save_counts, set_prior, zero_arm, zero_arms
from models_app.catalog.corrections import corrected_stats
from models_app.catalog.locks import lock
from models_app.catalog.model_queries import get_model
from models_app.core.posteriors import Beta
from models_app.core.wording import named
from models_app.errors import Invalid, Message, NotFound
from models_app.models import AlgorithmModel, Arm, Snapshot
from models_app.repairs.recording import Recording
from models_app.repairs.restored import RestoredArm, restored_arms
from models_app.schemas.models import Prior
from models_app.schemas.repairs import ResetOffer
from models_app.schemas.types import MAX_COUNT, MIN_PSEUDO_COUNT


@transaction.atomic
def reset_offer(*, model: AlgorithmModel, body: ResetOffer, actor: str) -> AlgorithmModel:
    model = lock(model)
    arm = get_arm(model, body.offer_id)
    prior = body.prior if body.from_model is None else borrowed_prior(model, body.from_model, body.offer_id)
    recording = Recording(model, "reset-offer")
    zero_arm(arm)
    set_prior(arm, prior)
    save_counts(model, [arm])
    start = f", with the prior {prior.alpha:g}, {prior.beta:g}" if prior else ""
    recording.finish(actor, f"Reset {named(arm.offer_id)}{start}.")
    return model


@transaction.atomic
def reset_learning(*, model: AlgorithmModel, actor: str) -> AlgorithmModel:
    model = lock(model)
    recording = Recording(model, "reset-learning")
    zero_arms(model)
    recording.finish(actor, "Reset every arm.")
    return model


class RestorePlan(NamedTuple):
    source: Snapshot
    arms: dict[str, RestoredArm]


def plan_restore(model: AlgorithmModel, snapshot_id: str) -> RestorePlan:
    """It searches the ledger, so call it without the model's lock."""
    source = get_snapshot(model, snapshot_id)
    return RestorePlan(source, restored_arms(model, source))


def restore(*, model: AlgorithmModel, snapshot_id: str, actor: str) -> AlgorithmModel:
    return apply_restore(model=model, plan=plan_restore(model, snapshot_id), actor=actor)


def apply_restore(*, model: AlgorithmModel, plan: RestorePlan, actor: str) -> AlgorithmModel:
    source, restored = plan
    with transaction.atomic():
        model = lock(model)
        recording = Recording(model, "restore")
        arms = list(model.arms.all())
        for arm in arms:
            zero_arm(arm)
            if arm.offer_id in restored:
                _reopen(model, arm, restored[arm.offer_id])
        model.excess_pulls = source.total_pulls - sum(saved["pulls"] for saved in source.arms.values())
        model.opening_is_uneven = source.opening_is_uneven
        save_counts(model, arms)
        summary = f"Restored snapshot {source.pk} of {source.taken_at:%Y-%m-%d %H:%M:%S} UTC."
        recording.finish(actor, summary)
    return model


def get_snapshot(model: AlgorithmModel, snapshot_id: str) -> Snapshot:
    snapshot = model.snapshots.filter(pk=snapshot_id).first() if snapshot_id.isdecimal() else None
    if snapshot is None:
        raise NotFound(
            "unknown_snapshot", f"model {model.key} has no snapshot {snapshot_id!r}.", field="snapshotId"
        )
    return snapshot


def _reopen(model: AlgorithmModel, arm: Arm, restored: RestoredArm) -> None:
    """Gives a zeroed arm its saved counts. The limits on input do not apply: learning can outgrow them."""
    pulls, reward, squares = restored.balance
    if not model.continuous:
        if not 0 <= reward <= pulls:
            raise Invalid(
                Message(
                    "it holds amounts for {offer!r}. Make {rewardType} continuous first.", offer=arm.offer_id
                ),
                field="snapshotId",
            )
        squares = reward if squares is None else min(squares, reward)
    arm.pulls = arm.opening_pulls = pulls
    arm.total_reward = arm.opening_reward = reward
    arm.total_squares, arm.opening_squares = squares or 0.0, squares
    set_prior(arm, Prior.model_construct(None, **restored.prior) if restored.prior else None)


def borrowed_prior(model: AlgorithmModel, reference: str, offer_id: str) -> Prior:
    """An offer's Beta posterior in another model, as a prior for this one."""
    source = get_model(reference)
    if model.continuous or source.continuous:
        raise Invalid(
            "a Beta posterior needs binary rewards in both models. Send a prior instead.", field="fromModel"
        )
    belief = Beta.of(corrected_stats(source, [get_arm(source, offer_id)]))
    posterior = {"alpha": belief.alpha.item(), "beta": belief.beta.item()}
    return Prior.parse({name: min(max(n, MIN_PSEUDO_COUNT), MAX_COUNT) for name, n in posterior.items()})
