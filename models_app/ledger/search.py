"""Searching the ledger."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Prefetch, QuerySet

from models_app.catalog.arm_queries import unknown_offer
from models_app.core.clock import lowest_id, to_micros
from models_app.models import AlgorithmModel, Decision, Outcome


def find_decisions(
    model: AlgorithmModel,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    customer_ids: Collection[str] | None = None,
    offer_ids: Collection[str] | None = None,
    ids: Collection[str] | None = None,
) -> QuerySet[Decision]:
    """A model's decisions, unordered. Both times are inclusive, and None is no filter."""
    decisions = Decision.objects.filter(model=model)
    # Ids sort by time, and are what the indexes hold.
    if start is not None:
        decisions = decisions.filter(id__gte=lowest_id(to_micros(start)))
    if end is not None:
        decisions = decisions.filter(id__lt=lowest_id(to_micros(end) + 1))
    if ids is not None:
        decisions = decisions.filter(id__in=ids)
    if customer_ids is not None:
        decisions = decisions.filter(customer_id__in=customer_ids)
    if offer_ids is not None:
        arms = dict(model.arms.values_list("offer_id", "id"))
        for offer_id in offer_ids:
            if offer_id not in arms:
                raise unknown_offer(model.key, offer_id)
        decisions = decisions.filter(arm_id__in=[arms[offer_id] for offer_id in offer_ids])
    return decisions


def with_outcomes(decisions: QuerySet[Decision]) -> QuerySet[Decision]:
    outcomes = Prefetch("outcomes", Outcome.objects.order_by("id"))
    return decisions.prefetch_related("arm", "eligible_set", outcomes)
