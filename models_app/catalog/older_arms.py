"""A model's older retired arms, which pages and the worker add up in SQL and do not read one by one.

A model that retires offers daily gathers them without limit. Only its newest retired arms take part in its
verdict and findings, and the others in its fit only to teach what features are worth. An arm that is brought
back takes part again, with all its counts.
"""

from typing import NamedTuple

from django.db.models import Count, F, Q, QuerySet, Sum

from models_app.catalog.live import arms_by_id
from models_app.core.accounting import NO_WAIT_IMPRESSED
from models_app.core.arm_rows import ArmRow
from models_app.core.eligibility import with_one_to_serve
from models_app.models import AlgorithmModel, Arm

_NEWEST_RETIRED = 100


class OlderArms(NamedTuple):
    """Their number and totals, and the condition that finds them among the model's arms."""

    arms: int = 0
    pulls: int = 0
    decisions: int = 0  # pulls that are not from an opening balance
    condition: Q = Q(pk__in=[])

    def of(self, model: AlgorithmModel) -> QuerySet[Arm]:
        return model.arms.filter(self.condition).order_by("-id")


def newest_retired(model: AlgorithmModel) -> QuerySet[Arm]:
    return model.arms.filter(status="retired").order_by("-id")[:_NEWEST_RETIRED]


def has_older_arms(retired: int) -> bool:
    """Whether a model with this many retired arms has any beyond its `newest_retired`."""
    return retired > _NEWEST_RETIRED


def read_without_older_arms(model: AlgorithmModel) -> tuple[list[ArmRow], OlderArms]:
    newest = list(newest_retired(model).values_list("id", flat=True))
    # An arm is read for as long as it has wait counts, so the stored pulls of the others are all they have.
    waiting = model.wait_counts.filter(due_at__lt=NO_WAIT_IMPRESSED).values_list("arm_id", flat=True)
    ids = {*newest, *model.arms.filter(status="active").values_list("id", flat=True), *waiting.distinct()}
    rows = with_one_to_serve(arms_by_id(model.pk, ids))
    last = min(newest, default=0)
    read = [row.id for row in rows if row.status == "retired" and row.id < last]
    condition = Q(status="retired", id__lt=last) & ~Q(id__in=read)
    totals = model.arms.filter(condition).aggregate(
        arms=Count("id"),
        pulls=Sum("stored_pulls", default=0),
        decisions=Sum(F("stored_pulls") - F("opening_pulls"), default=0),
    )
    return rows, OlderArms(totals["arms"], int(totals["pulls"]), int(totals["decisions"]), condition)
