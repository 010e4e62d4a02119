"""What each repair would change. Nothing here changes a count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from django.db.models import Count, Sum

from models_app.catalog.arm_queries import get_arm
from models_app.models import AlgorithmModel, Arm, Decision, Retraction
from models_app.models.counting import SINCE_RESET, having_result, not_excluded
from models_app.repairs.resets import RestorePlan, borrowed_prior
from models_app.repairs.retractions import check_undoable
from models_app.schemas.repairs import ResetOffer


class ArmCounts(NamedTuple):
    pulls: int = 0
    reward: float = 0.0
    prior: dict[str, float] | None = None

    @classmethod
    def of(cls, arm: Arm) -> Self:
        return cls(arm.pulls, arm.total_reward, arm.prior)

    @classmethod
    def stored(cls, saved: dict[str, Any]) -> Self:
        """Reads an arm's counts from the JSON in a retraction or a snapshot."""
        return cls(saved["pulls"], saved["totalReward"], saved.get("prior"))

    @property
    def mean(self) -> float | None:
        return self.reward / self.pulls if self.pulls else None


class ArmPreview(NamedTuple):
    offer_id: str
    before: ArmCounts
    after: ArmCounts


@dataclass(frozen=True)
class ChangePreview:
    """Each affected arm before and after a repair. For a retraction or its undo, also its decisions."""

    arms: Sequence[ArmPreview] = ()
    decisions: int | None = None
    awaiting: int = 0  # covered decisions that are not pulls yet, but could become pulls
    retired: Sequence[str] = ()
    set_aside: int = 0  # heavy visitors' decisions that a restore leaves out

    @property
    def pulls(self) -> int:
        """How many pulls the repair adds to the counts or takes from them."""
        return sum(abs(arm.after.pulls - arm.before.pulls) for arm in self.arms)

    @property
    def unaffected(self) -> int:
        """How many covered decisions are left out of the counts both before and after the repair."""
        return (self.decisions or 0) - self.pulls - self.awaiting


def preview_reset_offer(model: AlgorithmModel, body: ResetOffer) -> ChangePreview:
    arm = get_arm(model, body.offer_id)
    prior = body.prior if body.from_model is None else borrowed_prior(model, body.from_model, body.offer_id)
    return _replacing([arm], {arm.offer_id: ArmCounts(prior=prior.model_dump() if prior else None)})


def preview_reset_learning(model: AlgorithmModel) -> ChangePreview:
    return _replacing(list(model.arms.all()), {})


def preview_restore(model: AlgorithmModel, plan: RestorePlan) -> ChangePreview:
    restored = plan.arms
    after = {offer: ArmCounts(*arm.balance[:2], arm.prior) for offer, arm in restored.items()}
    return replace(
        _replacing(list(model.arms.all()), after),
        awaiting=sum(arm.corrections.waiting for arm in restored.values()),
        set_aside=sum(arm.corrections.set_aside_pulls for arm in restored.values()),
    )


def preview_retraction(retraction: Retraction) -> ChangePreview:
    """What a dry run would take out, or what a real retraction took."""
    arms = [
        ArmPreview(offer_id, ArmCounts.stored(arm["before"]), ArmCounts.stored(arm["after"]))
        for offer_id, arm in retraction.arms.items()
        if arm["before"] != arm["after"]
    ]
    return ChangePreview(arms, retraction.decisions, awaiting=retraction.awaiting)


def preview_undo(retraction: Retraction) -> ChangePreview:
    check_undoable(retraction)
    released = Decision.objects.filter(
        SINCE_RESET,
        not_excluded("retracted"),
        id__in=retraction.covered.values("decision_id"),
        retractions=1,
    )
    totals = (
        released.filter(having_result())
        .values_list("arm_id")
        .annotate(Count("id"), Sum("reward"))
        .order_by("arm_id")
    )
    arms, previews = retraction.model.arms.in_bulk(), []
    for arm_id, pulls, reward in totals:
        arm = arms[arm_id]
        after = ArmCounts(arm.pulls + pulls, arm.total_reward + reward, arm.prior)
        previews.append(ArmPreview(arm.offer_id, ArmCounts.of(arm), after))
    return ChangePreview(
        previews, retraction.decisions - retraction.pruned, awaiting=released.exclude(having_result()).count()
    )


def _replacing(arms: list[Arm], after: dict[str, ArmCounts]) -> ChangePreview:
    """Previews giving these arms the counts in `after`. An arm that is not in it goes to zero."""
    return ChangePreview(
        [ArmPreview(arm.offer_id, ArmCounts.of(arm), after.get(arm.offer_id, ArmCounts())) for arm in arms]
    )
