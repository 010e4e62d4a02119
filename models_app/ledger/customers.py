"""Finds all that a model's ledger holds about some customers. Nothing here takes a lock.

Customers are given as `folded` ids, so an e-mail address stands for itself in any letter case.
"""

from collections.abc import Iterator, Set
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from models_app.core.ids import folded, is_address
from models_app.core.slots import MAX_SLOTS, list_id, random_bits, slot_ids
from models_app.db import batches, sql
from models_app.models import AlgorithmModel, Decision, Outcome

#: How many addresses one statement reads.
PAGE = 20_000
_SLOTS = "SELECT HEX(d.id), d.customer_id FROM models_app_decision d WHERE d.id AMONG $uuid"


class Visits(NamedTuple):
    """The ids of the decisions in some visits. A ranked list is one visit, whoever claimed which slot."""

    own: list[str]  # they have one of the customers, or nobody
    of_others: list[str]  # slots that a different customer claimed

    @property
    def all(self) -> list[str]:
        return self.own + self.of_others


def likely_to_have(models: QuerySet[AlgorithmModel], customers: Set[str]) -> QuerySet[AlgorithmModel]:
    """Leaves out the models that cannot have a decision of these customers, in any spelling."""
    theirs = Q(customer_id__in=customers)
    if any(map(is_address, customers)):
        theirs |= Q(customer_id__contains="@")
    decisions = Decision.objects.filter(theirs, model=OuterRef("pk"), customer_id__isnull=False)
    return models.filter(Exists(decisions))


def stored_spellings(model_id: int, customers: Set[str]) -> set[str]:
    """These ids, and each other spelling of their addresses that the model's decisions have."""
    spellings = set(customers)
    if any(map(is_address, customers)):
        # Folded here, since the databases' own LOWER does not know the same letters as Python's.
        rows = Decision.objects.filter(model=model_id, customer_id__contains="@").order_by("customer_id")
        addresses, last = rows.values_list("customer_id", flat=True).distinct(), ""
        while page := list(map(str, addresses.filter(customer_id__gt=last)[:PAGE])):
            spellings.update(each for each in page if each.lower() in customers and is_address(each))
            last = page[-1]
    return spellings


def find_visits(model_id: int, spellings: Set[str]) -> Iterator[Visits]:
    """The visits of customers who are stored under these ids, in batches that split no list."""
    decisions = Decision.objects.filter(model=model_id, customer_id__in=spellings)
    scores, lists = [], set()
    for id_, rank in decisions.values_list("id", "rank"):
        if rank:
            lists.add(list_id(id_.hex, rank))
        else:
            scores.append(id_.hex)
    for batch in batches.in_batches(scores):
        yield Visits(batch, [])
    for batch in batches.in_batches(sorted(lists), max(batches.SIZE // MAX_SLOTS, 1)):
        slots = sql.select(_SLOTS, [id_ for each in batch for id_ in slot_ids(each, MAX_SLOTS)])
        visits = Visits([], [])
        for id_, customer in slots:
            (visits.own if customer is None or customer in spellings else visits.of_others).append(id_)
        yield visits


def find_orphans(model_id: int, customers: Set[str]) -> list[Outcome]:
    """The outcomes that outlived these customers' decisions, after those of their lists' anonymous slots."""
    orphans = Outcome.objects.orphans().filter(model=model_id).only("decision_id", "pruned_decision")
    own = [each for each in orphans.iterator() if folded(_customer_of(each)) in customers]
    if not (visits := {random_bits(each.decision_id.hex) for each in own}):
        return []
    anonymous = (each for each in orphans.iterator() if not _customer_of(each))
    return [each for each in anonymous if random_bits(each.decision_id.hex) in visits] + own


def _customer_of(orphan: Outcome) -> str:
    return (orphan.pruned_decision or {})["customerId"] or ""
