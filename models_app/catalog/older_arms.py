"""A model's older retired arms, which pages and the worker add up in SQL and do not read one by one.

A model that retires offers daily gathers them without limit. Only its newest retired arms take part in its
fit, verdict and findings. An arm that is brought back takes part again, with all its counts.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Count, F, Q, QuerySet, Sum

from models_app.catalog.live import LiveModel, arms_by_id
from models_app.core import clock
from models_app.core.accounting import NO_WAIT_IMPRESSED
from models_app.core.arm_rows import ArmRow, decisions_made
from models_app.models import AlgorithmModel, Arm
from models_app.models.bandits import WaitCount

NEWEST_RETIRED = 100


class OlderArms(NamedTuple):
    """Their number and totals, and the condition that finds them among the model's arms."""

    arms: int = 0
    pulls: int = 0
    decisions: int = 0  # pulls that are not from an opening balance
    condition: Q = Q(pk__in=[])

    def of(self, model: AlgorithmModel) -> QuerySet[Arm]:
        return model.arms.filter(self.condition).order_by("-id")


def read_without_older_arms(model: AlgorithmModel) -> tuple[list[ArmRow], OlderArms]:
    retired = model.arms.filter(status="retired").order_by("-id").values_list("id", flat=True)
    newest = list(retired[:NEWEST_RETIRED])
    # An arm is read for as long as it has wait counts, so the stored pulls of the others are all they have.
    waiting = model.wait_counts.filter(due_at__lt=NO_WAIT_IMPRESSED).values_list("arm_id", flat=True)
    ids = {*newest, *model.arms.filter(status="active").values_list("id", flat=True), *waiting.distinct()}
    rows = arms_by_id(model.pk, ids)
    last = min(newest, default=0)
    read = [row.id for row in rows if row.status == "retired" and row.id < last]
    condition = Q(status="retired", id__lt=last) & ~Q(id__in=read)
    totals = model.arms.filter(condition).aggregate(
        arms=Count("id"),
        pulls=Sum("stored_pulls", default=0),
        decisions=Sum(F("stored_pulls") - F("opening_pulls"), default=0),
    )
    return rows, OlderArms(totals["arms"], int(totals["pulls"]), int(totals["decisions"]), condition)


def other_decisions(model: LiveModel, arms: Sequence[ArmRow]) -> int:
    """The decisions of the retired arms that a score has not read, if its policy plans for a known length."""
    if not (model.policy.reads_belief and "decisions" in (model.config.finish_when or {})):
        return 0
    retired = [arm for arm in arms if arm.status == "retired"]
    expiry = len(arms) - len(retired), clock.now() // clock.SECOND
    return _retired_decisions(model.uid, expiry) - decisions_made(retired)


@lru_cache(maxsize=1024)
def _retired_decisions(uid: str, _expiry: tuple[int, int]) -> int:
    """`_expiry` is in the cache key, and changes each second and with the number of active arms."""
    arms = Arm.objects.filter(model__uid=uid, status="retired")
    waits = WaitCount.objects.filter(
        model__uid=uid, arm__status="retired", epoch=F("arm__epoch"), due_at__lt=NO_WAIT_IMPRESSED
    )
    stored = arms.aggregate(all=Sum(F("stored_pulls") - F("opening_pulls"), default=0))["all"]
    return int(stored + waits.aggregate(all=Sum("decisions", default=0))["all"])
