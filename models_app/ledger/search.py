"""ORM queries for a model's decisions, filtered by time, customer, browser address, offer or id."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.db.models import Count, OuterRef, Prefetch, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from models_app.catalog.arm_queries import unknown_offer
from models_app.catalog.spellings import Spellings
from models_app.core.attribute_paths import leaves
from models_app.core.clock import lowest_id, to_micros
from models_app.core.ids import folded, is_address, tidy_id
from models_app.models import AlgorithmModel, Decision, Outcome

OUTCOMES_LISTED = 100
_LATEST_OUTCOMES = 2_000


def find_decisions(
    model: AlgorithmModel,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    customer_ids: Collection[str] | None = None,
    browser_addresses: Collection[str] | None = None,
    offer_ids: Collection[str] | None = None,
    ids: Collection[str] | None = None,
) -> QuerySet[Decision]:
    """A model's decisions, unordered. Both times are inclusive, and None is no filter."""
    decisions = Decision.objects.filter(model=model)
    # Filter by id, since ids sort by time.
    if start is not None:
        decisions = decisions.filter(id__gte=lowest_id(to_micros(start)))
    if end is not None:
        decisions = decisions.filter(id__lt=lowest_id(to_micros(end) + 1))
    if ids is not None:
        decisions = decisions.filter(id__in=ids)
    if customer_ids is not None:
        decisions = decisions.filter(customer_id__in=set(map(tidy_id, customer_ids)))
    if browser_addresses is not None:
        decisions = decisions.filter(browser_address__in={int(name, 16) for name in browser_addresses})
    if offer_ids is not None:
        arms = dict(model.arms.values_list("offer_id", "id"))
        offer_ids = list(map(Spellings(arms).of, offer_ids))
        for offer_id in offer_ids:
            if offer_id not in arms:
                raise unknown_offer(model.key, offer_id)
        decisions = decisions.filter(arm_id__in=[arms[offer_id] for offer_id in offer_ids])
    return decisions


def in_any_case(model: AlgorithmModel, customer_id: str) -> QuerySet[Decision]:
    """A customer's decisions. An e-mail address's rarer spellings have no index, and so are a last resort."""
    usual = find_decisions(model, customer_ids=[customer_id, folded(customer_id)])
    if not is_address(customer_id) or usual.exists():
        return usual
    return find_decisions(model).filter(customer_id__iexact=tidy_id(customer_id))


def latest_outcome_names(model: AlgorithmModel) -> list[str]:
    """The names of the newest outcomes, the commonest first."""
    latest = model.outcomes.newest_first().values_list("name", flat=True)[:_LATEST_OUTCOMES]
    return [name for name, _ in Counter(latest).most_common()]


def first_outcomes() -> Prefetch:
    """Prefetches each decision's first OUTCOMES_LISTED outcomes into `listed_outcomes`."""
    return Prefetch("outcomes", Outcome.objects.order_by("id")[:OUTCOMES_LISTED], to_attr="listed_outcomes")


def with_outcomes(decisions: QuerySet[Decision]) -> QuerySet[Decision]:
    """Adds `listed_outcomes` and `outcome_count` to each decision, and prefetches its arm and set."""
    own = Outcome.objects.filter(decision=OuterRef("pk")).values("decision").annotate(count=Count("*"))
    counted = decisions.annotate(outcome_count=Coalesce(Subquery(own.values("count")), 0))
    return counted.prefetch_related("arm", "eligible_set", first_outcomes())


def latest_attributes(model: AlgorithmModel, count: int) -> list[Any]:
    """The attributes of the newest visits, newest first, with each nested value also under its path."""
    sent = latest_visits(model).values_list("attributes", flat=True)[:count]
    return [dict(leaves(each)) | each if isinstance(each, dict) else each for each in sent]


def latest_visits(model: AlgorithmModel) -> QuerySet[Decision]:
    """The model's decisions, newest first. A ranked list is one visit, and its top slot stands for it."""
    return model.decisions.filter(Q(rank=None) | Q(rank=1)).order_by("-id")
